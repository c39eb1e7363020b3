// Connects the page to the gateway. The log is the only state: a reload just reads it again.

import { Timeline, element } from "./timeline.js";

const RECENT_EVENTS = 2000;
const SILENCE_MS = 40_000; // the gateway pings every 15 s

const $ = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const place = new URLSearchParams(location.hash.slice(1));
const main = document.querySelector("main");

let desk, timeline, overview, connected = false;
let draft = { files: [] }; // also: the idempotency `key` of a send in doubt, or the message in `editing`

async function api(path, { method = "GET", body, headers, signal } = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(token && { Authorization: `Bearer ${token}` }),
      ...headers,
    },
  });
  if (response.ok) return response;
  if (response.status === 401) $("login").hidden = false;
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(problem.detail), { status: response.status });
}

const onDesk = (path, options) => api(`desks/${encodeURIComponent(desk)}${path}`, options);

function complain(text) {
  Object.assign($("problem"), { textContent: text, hidden: !text });
}

/** Ask the gateway for a change, and say so if it was not made. */
async function act(what, method, path, body, headers) {
  try {
    if (!desk) throw Object.assign(new Error("Choose a desk first."), { status: 404 });
    await onDesk(path, { method, body, headers });
    complain("");
    return true;
  } catch (error) {
    complain(`${what} ${error.status ? `failed. ${error.message}` : "is not confirmed: no answer from the gateway. Try again."}`);
    return false;
  }
}

const actions = {
  retract: (message) => act("Retracting", "DELETE", `/messages/${message.trigger_id}`),
  approve: (call) => act("Approving", "POST", `/calls/${call.call_id}/approve`),
  reject: (call) => act("Rejecting", "POST", `/calls/${call.call_id}/reject`),
  edit: (message) => setDraft({ files: [], editing: message.trigger_id }, message.text),
  image(file) {
    const image = element("img", { alt: "Attached image" });
    onDesk(`/attachments/${file.sha256}`)
      .then((response) => response.blob())
      .then((blob) => (image.src = URL.createObjectURL(blob)), () => {});
    return image;
  },
};

// Following the desk

function showHealth() {
  let [text, tone] = [overview?.turn ? "Runner alive · working" : "Runner alive · idle", "good"];
  if (!connected) [text, tone] = ["Not connected · retrying", "bad"];
  else if (overview.unknown.length) [text, tone] = ["Outcome unknown · orders blocked", "bad"];
  else if (overview.paused) [text, tone] = [`Paused · ${overview.runner ? "runner alive" : "no runner"}`, "warn"];
  else if (!overview.runner) [text, tone] = ["No runner alive", "warn"];
  if ($("health").textContent !== text) Object.assign($("health"), { textContent: text, className: `pill ${tone}` });
  $("resume").hidden = !(overview?.paused || overview?.unknown.length);
}

async function refresh() {
  overview = await (await onDesk("")).json();
  timeline?.setDesk(overview);
  showHealth();
}

/** EventSource cannot send a token, so this reads the stream itself. */
async function* eventsAfter(seq) {
  const signal = new AbortController();
  const response = await onDesk("/events", { headers: { "Last-Event-ID": seq }, signal: signal.signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  yield [];
  for (let rest = ""; ; ) {
    const watchdog = setTimeout(() => signal.abort(), SILENCE_MS);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}

async function follow() {
  for (let seq; ; await pause(500)) {
    try {
      await refresh();
      if (!timeline || overview.seq < seq) {
        const oldestUnread = Math.min(...overview.pending.map((message) => message.seq - 1));
        seq = place.has("all") ? 0 : Math.max(0, Math.min(overview.seq - RECENT_EVENTS, oldestUnread));
        $("earlier").hidden = !seq;
        timeline = new Timeline($("timeline"), actions, overview.settings.timezone ?? undefined);
        timeline.setDesk(overview);
      }
      for await (const events of eventsAfter(seq)) {
        const atBottom = main.scrollHeight - main.scrollTop - main.clientHeight < 80;
        events.forEach((event) => timeline.add(event));
        seq = events.at(-1)?.seq ?? seq;
        if (atBottom) main.scrollTop = main.scrollHeight;
        connected = true;
        if (events.some(({ kind }) => /^(turn_|paused|resumed|claimed|released|reconciled)/.test(kind))) await refresh();
        showHealth();
      }
    } catch (error) {
      if (error.status === 401) return;
      if (error.status < 500) return complain(error.message);
    }
    connected = false;
    showHealth();
  }
}

// Writing

function setDraft(next, text = $("text").value) {
  draft = next;
  $("text").value = text;
  $("send").textContent = draft.editing ? "Save" : "Send";
  const chip = (label, onclick) => element("button", { type: "button", onclick }, `${label} ✕`);
  $("draft-notes").replaceChildren(
    ...(draft.editing ? [chip("Editing", () => setDraft({ files: [] }, ""))] : []),
    ...draft.files.map((file) => chip(file.name, () => setDraft({ files: draft.files.filter((f) => f !== file) }))),
  );
  $("text").focus();
}

function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve({ media_type: file.type, data: reader.result.split(",").at(-1) });
    reader.readAsDataURL(file);
  });
}

async function submit(event) {
  event.preventDefault();
  const [sent, text, mode] = [draft, $("text").value, $("mode").value];
  if (!text.trim() && !sent.files.length) return;
  // One key for one content, so that a double press or a retry is stored once.
  if (sent.content !== mode + text) sent.key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  sent.content = mode + text;
  const headers = { "Idempotency-Key": sent.key };
  const done = sent.editing
    ? await act("Editing", "PATCH", `/messages/${sent.editing}`, { text })
    : await act("Sending", "POST", "/messages", { text, mode, attachments: await Promise.all(sent.files.map(encode)) }, headers);
  if (done && draft === sent) {
    const typedSince = $("text").value;
    setDraft({ files: [] }, typedSince.startsWith(text) ? typedSince.slice(text.length) : typedSince);
    main.scrollTop = main.scrollHeight;
  }
}

const attach = (files) => files.length && !draft.editing && setDraft({ files: [...draft.files, ...files] });

function go(changes) {
  location.hash = new URLSearchParams(changes);
}

$("composer").onsubmit = submit;
$("text").onpaste = (event) => attach(event.clipboardData.files);
$("text").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
  if (event.key === "Escape" && draft.editing) setDraft({ files: [] }, "");
};
$("attach").onclick = () => $("files").click();
$("files").onchange = () => {
  attach($("files").files);
  $("files").value = "";
};
$("halt").onclick = () => act("Halt", "POST", "/halt");
$("resume").onclick = () => act("Resume", "POST", "/resume");
$("earlier").onclick = () => go({ desk, all: 1 });
$("choose").onsubmit = $("desk").onchange = (event) => {
  event.preventDefault();
  go({ desk: $("desk").value });
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  location.reload();
};
window.onhashchange = () => location.reload();

// Starting

if (place.has("token")) { // out of the address bar, and so out of the history
  sessionStorage.setItem("token", place.get("token"));
  place.delete("token");
  history.replaceState(null, "", `#${place}`);
}
const desks = await api("desks").then((response) => response.json(), () => []);
$("desks").replaceChildren(...desks.map((value) => element("option", { value })));
desk = $("desk").value = place.get("desk") || desks[0] || "";
if (desk && $("login").hidden) {
  place.set("desk", desk); // a reload must not land on another desk
  history.replaceState(null, "", `#${place}`);
  document.title = `${desk} · midturn`;
  $("text").focus();
  setInterval(() => connected && refresh().catch(() => {}), 2000); // a dead runner sends no event
  follow();
} else {
  $("health").textContent = $("login").hidden ? "Type a desk's name" : "Not signed in";
  $($("login").hidden ? "desk" : "token").focus();
}
