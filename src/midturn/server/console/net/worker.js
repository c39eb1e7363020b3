// One event stream for all the tabs that share a token, which is this worker's name.
//
// Over HTTP/1.1 a browser opens six connections to a host. With a stream for each tab, six tabs
// would leave none for Halt.

import { parse } from "../model/json.js";
import { SILENCE_MS } from "../model/status.js";
import { Failure, credentials, url } from "./gateway.js";

const RETRY_MS = 1000;
/** The gateway's limit. A desk beyond it is read again whenever its card on the floor changes. */
const MAX_WATCHED = 50;
/**
 * A tab answers each heartbeat. One that has crashed or is frozen is dropped until it speaks again.
 */
const FORGET_MS = 60_000;

/** @typedef {Pick<MessagePort, "postMessage" | "onmessage">} Port */
/** @type {Map<Port, { desks: string[], heardAt: number }>} */
const tabs = new Map();
/** @type {FloorView | undefined} */
let floor;
let stream = new AbortController();

/** @param {Port} port It sends the desks that its tab follows, or null as the tab leaves. */
function serve(port) {
  port.onmessage = (/** @type {MessageEvent<string[] | null>} */ { data: desks }) => {
    const before = tabs.get(port)?.desks;
    if (desks) tabs.set(port, { desks, heardAt: Date.now() });
    else tabs.delete(port);
    if (desks && !before && floor) port.postMessage({ type: "floor", floor });
    // A new stream also repeats the text that is being written, for the tab that has just come.
    const joins = desks && (!before || desks.some((desk) => !before.includes(desk)));
    if (!joins && tabs.size) return;
    stream.abort();
    stream = new AbortController();
    if (tabs.size) follow(stream.signal, wanted());
  };
}

const wanted = () =>
  [...new Set([...tabs.values()].flatMap((tab) => tab.desks))].slice(0, MAX_WATCHED);

/** @param {News} news @param {string} [desk] Only the tabs that follow it are told. */
function tell(news, desk) {
  for (const [port, tab] of tabs) {
    if (Date.now() - tab.heardAt > FORGET_MS) tabs.delete(port);
    else if (desk === undefined || tab.desks.includes(desk)) port.postMessage(news);
  }
}

/**
 * Whatever goes wrong, it tries again.
 * @param {AbortSignal} stopped
 * @param {string[]} desks
 */
async function follow(stopped, desks) {
  while (!stopped.aborted) {
    const failure = await listen(stopped, desks).then(
      () => new Failure("The gateway closed the connection."),
      Failure.of,
    );
    if (stopped.aborted) return;
    floor = undefined;
    tell({ type: "lost", status: failure.status, message: failure.message });
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** @param {AbortSignal} stopped @param {string[]} desks */
async function listen(stopped, desks) {
  const address = url`events?floor=true&heartbeat=true&only_watched=true`;
  for (const desk of desks) address.searchParams.append("watch", desk);
  /** @type {Map<string, DeskCard>} */
  const cards = new Map();
  let leastDelay = Infinity;
  for await (const { name, data } of frames(address, stopped)) {
    if (name === "message") tell({ type: "event", event: data }, data.desk);
    else if (name === "delta") tell({ type: "delta", delta: data }, data.desk);
    else if (name === "floor") {
      for (const card of data.desks) cards.set(card.desk, card);
      tell({ type: "floor", floor: (floor = { ...data, desks: [...cards.values()] }) });
    } else if (name === "heartbeat") {
      const delay = Date.now() - Date.parse(data.time);
      if (delay - leastDelay > SILENCE_MS) throw new Failure("The connection has fallen behind.");
      if (leastDelay === Infinity) tell({ type: "opened" });
      leastDelay = Math.min(leastDelay, delay);
      tell({ type: "heartbeat", time: data.time });
    }
  }
}

/**
 * The gateway's server-sent events, until it is silent for too long. `EventSource` cannot send a
 * token, hides the status of a refusal, and gives up after one.
 * @param {URL} address
 * @param {AbortSignal} stopped
 */
async function* frames(address, stopped) {
  const over = new AbortController();
  const watch = () => setTimeout(() => over.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const signal = AbortSignal.any([stopped, over.signal]);
    const response = await fetch(address, {
      headers: credentials(self.name),
      signal,
      cache: "no-store",
    });
    if (!response.ok || !response.body) throw await Failure.from(response);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(watchdog);
      watchdog = watch();
      const whole = (rest + chunk.value).split("\n\n");
      rest = whole.pop() ?? "";
      for (const frame of whole) {
        const data = /^data: (.*)/m.exec(frame)?.[1];
        if (data) yield { name: /^event: (.*)/m.exec(frame)?.[1] ?? "message", data: parse(data) };
      }
    }
  } finally {
    clearTimeout(watchdog);
    over.abort();
  }
}

if ("onconnect" in self)
  self.onconnect = (/** @type {MessageEvent} */ event) => event.ports.forEach(serve);
else serve(/** @type {Port} */ (/** @type {unknown} */ (self)));
