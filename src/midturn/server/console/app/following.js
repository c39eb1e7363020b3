// Keeping the state up to date. The stream brings events; whatever it missed comes from the history.

import {
  emptyLog,
  lastSeq,
  trimmed,
  withDelta,
  withEarlier,
  withEvent,
  withNewest,
} from "../model/log.js";
import { Failure, url } from "../net/gateway.js";
import { Link } from "../net/link.js";
import { ask, checkAttempts, wantToken } from "./asking.js";
import { savedToken } from "./saved.js";
import { checkOutbox } from "./sending.js";
import { addressOf, cardOf, changed, sleep, state } from "./state.js";

/** How many events a desk opens with, and how many more are loaded at a time. */
const FIRST_PAGE = 100;
const PAGE = 300;
/** However fast events come, a desk's overview is asked for no more often than this. */
const SYNC_MS = 200;

/** @type {Link | undefined} */
let link;
/**
 * The desks that are being synced, and whether each must be once more.
 * @type {Map<Desk, boolean>}
 */
const syncing = new Map();
/** Those whose log has been compared with the history since the stream was last lost. */
const checked = new WeakSet();

/** The desk on the screen, and those where a message may yet turn up. */
const followed = () =>
  [...state.desks.values()].filter(
    (desk) => desk === state.shown || desk.outbox.some(({ phase }) => phase !== "refused"),
  );

export function connect() {
  disconnect();
  state.link = { ...state.link, startedAt: Date.now(), heardAt: undefined, problem: undefined };
  link = new Link(savedToken(), hear);
  follow();
}

export function disconnect() {
  link?.close();
  link = undefined;
}

/** Call it when another desk is shown. */
export function follow() {
  watch();
  followed().forEach(sync);
}

/** A name that the gateway refuses must not end the stream that other tabs share. */
const watch = () => link?.follow(followed().flatMap((desk) => (desk.overview ? [desk.name] : [])));

/** @param {News} news */
function hear(news) {
  switch (news.type) {
    case "opened":
      followed()
        .filter((desk) => !desk.overview || !checked.has(desk))
        .forEach(sync);
      break;
    case "heartbeat":
      Object.assign(state.link, {
        heardAt: Date.now(),
        skew: Date.parse(news.time) - Date.now(),
        problem: undefined,
      });
      if (!state.me || state.signIn) identify();
      followed()
        .filter((desk) => desk.failure)
        .forEach(sync);
      break;
    case "lost":
      state.link.problem = news.message;
      for (const desk of state.desks.values()) checked.delete(desk);
      if (news.status === 401) wantToken();
      break;
    case "floor":
      state.floor = news.floor;
      followed().filter(isBehind).forEach(sync);
      break;
    case "event":
    case "delta":
      take(news);
  }
  changed();
}

/**
 * Whether a desk's card knows more than its overview. A runner's death, for one, has no event.
 * @param {Desk} desk
 */
function isBehind(desk) {
  const [card, { overview }] = [cardOf(desk.name), desk];
  if (!card || (document.hidden && !desk.outbox.length)) return false;
  return (
    !overview ||
    card.seq > overview.seq ||
    (card.seq === overview.seq && card.reason !== overview.reason)
  );
}

/** @param {News & { type: "event" | "delta" }} news */
function take(news) {
  const desk = state.desks.get((news.type === "event" ? news.event : news.delta).desk);
  if (!desk) return;
  if (news.type === "delta") desk.log = withDelta(desk.log, news.delta);
  else {
    desk.log = withEvent(desk.leftAt === undefined ? trimmed(desk.log) : desk.log, news.event);
    checkOutbox(desk);
    checkAttempts();
    if (!document.hidden || desk.outbox.length) sync(desk);
  }
}

/** The stream stands, so these credentials are good. */
async function identify() {
  const me = await ask("GET", url`me`).catch(() => undefined);
  if (me && link) Object.assign(state, { me, signIn: undefined });
  changed();
}

/** @param {Desk} desk */
export async function sync(desk) {
  const running = syncing.has(desk);
  syncing.set(desk, true);
  if (running) return;
  while (syncing.get(desk)) {
    syncing.set(desk, false);
    desk.failure = await load(desk).then(() => undefined, Failure.of);
    changed();
    await sleep(SYNC_MS);
  }
  syncing.delete(desk);
}

/** @param {Desk} desk */
async function load(desk) {
  const get = (/** @type {URL} */ address) => ask("GET", address);
  const newest = (/** @type {number} */ limit) =>
    get(url`desks/${desk.name}/history?limit=${limit}`);
  const known = lastSeq(desk.log);
  if (!desk.limits) learn(desk);
  /** @type {[Overview, HistoryPage | undefined]} */
  const [overview, first] = await Promise.all([
    get(url`desks/${desk.name}`),
    known && checked.has(desk) ? undefined : newest(known ? PAGE : FIRST_PAGE),
  ]);
  if (overview.desk !== desk.name)
    return desk === state.shown && location.replace(addressOf(overview.desk));
  if (overview.seq < known) desk.log = emptyLog(); // the store was restored, or is another
  if (first) desk.log = withNewest(desk.log, first);
  if (first && !state.link.problem) checked.add(desk);
  if (desk.overview && JSON.stringify(overview.settings) !== JSON.stringify(desk.overview.settings))
    learn(desk);
  desk.overview = overview;
  watch();
  const missed = Math.max(overview.seq, desk.log.ahead.at(-1)?.seq ?? 0) - lastSeq(desk.log);
  if (missed > 0) {
    const page = await newest(Math.min(PAGE, missed + 50));
    desk.log = withNewest(desk.log, page);
  }
  checkOutbox(desk);
  checkAttempts();
}

/**
 * What the caller may do on a desk, and send to it. The gateway enforces both in any case.
 * @param {Desk} desk
 */
async function learn(desk) {
  const get = (/** @type {URL} */ address) => ask("GET", address).catch(() => undefined);
  const [me, limits] = await Promise.all([
    get(url`me?desk=${desk.name}`),
    get(url`desks/${desk.name}/limits`),
  ]);
  Object.assign(desk, { rights: me?.rights ?? desk.rights, limits: limits ?? desk.limits });
  changed();
}

/** @param {Desk} desk */
export async function loadEarlier(desk) {
  desk.leftAt ??= lastSeq(desk.log);
  const page = await ask(
    "GET",
    url`desks/${desk.name}/history?limit=${PAGE}&before=${desk.log.events[0]?.seq ?? 0}`,
  );
  desk.log = withEarlier(desk.log, page);
}
