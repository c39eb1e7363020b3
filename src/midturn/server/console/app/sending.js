// From the composer to the log.
//
// Sending empties the composer at once: the message becomes a letter with a key of its own, and
// what is typed next is another message. Letters go in order, but a steer waits only a moment for
// those before it. If one that it overtook is stored after all, that one is taken back, so that
// "buy 500" never follows the "stop" that was typed after it.

import { quoted } from "../model/format.js";
import { lastSeq } from "../model/log.js";
import { fileProblem, settle, textProblem } from "../model/outbox.js";
import { Failure, url } from "../net/gateway.js";
import { ask, attempt } from "./asking.js";
import { lostFiles } from "./saved.js";
import { changed, emptyDraft, now, sleep } from "./state.js";

const OVERTAKE_MS = 1000;
/** The gateway waits this long for a body. */
const MAY_ARRIVE_MS = 300_000;

/** @type {WeakMap<Letter, { done: Promise<void>, stop: AbortController }>} */
const underWay = new WeakMap();

/** @param {Desk} desk @param {Iterable<File>} files */
export function attach(desk, files) {
  desk.draft.problems = [];
  for (const file of files) {
    const problem = fileProblem(file, desk.draft.files, desk.limits);
    if (problem) desk.draft.problems.push(problem);
    else desk.draft.files.push(read(desk, file));
  }
  changed();
}

/** @param {Desk} desk @param {File} file @returns {Attached} */
function read(desk, file) {
  const reader = new FileReader();
  const problem = `“${file.name}” cannot be read. It may be a folder, or have been moved or deleted.`;
  const data = new Promise((resolve, reject) => {
    reader.onload = () => resolve(String(reader.result).split(",").at(-1));
    reader.onerror = () => reject(new Failure(problem, 422));
    reader.readAsDataURL(file);
  });
  const attached = { name: file.name, type: file.type, size: file.size, data };
  data.catch(() => {
    desk.draft.problems.push(problem);
    detach(desk, attached);
  });
  return attached;
}

/** @param {Desk} desk @param {Attached} file */
export function detach(desk, file) {
  desk.draft.files = desk.draft.files.filter((other) => other !== file);
  changed();
}

/** @param {Draft} draft */
export const isBlank = (draft) => !draft.text.trim() && !draft.files.length;

/**
 * The mode is given with each send, and so cannot linger.
 * @param {Desk} desk
 * @param {Mode} mode
 * @param {string} [notBefore]
 */
export function sendDraft(desk, mode, notBefore) {
  const { draft } = desk;
  if (isBlank(draft)) return;
  const problem = textProblem(draft.text, desk.limits);
  if (problem) draft.problems = [problem];
  else {
    desk.draft = emptyDraft();
    send(desk, { text: draft.text, files: draft.files, mode, notBefore });
  }
  changed();
}

/** @param {Desk} desk @param {Pick<Letter, "text" | "files" | "mode" | "notBefore">} content */
export function send(desk, content) {
  const key = `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  desk.leftAt = undefined;
  post(desk, {
    ...content,
    key,
    at: now(),
    after: lastSeq(desk.log),
    phase: "sending",
    overtakenBy: [],
  });
}

/**
 * Send a letter, or send it again. Its key keeps it from being stored twice.
 * @param {Desk} desk
 * @param {Letter} letter
 */
export function post(desk, letter) {
  const earlier = desk.outbox.filter((other) => other !== letter);
  desk.outbox = [
    ...earlier,
    Object.assign(letter, { phase: "sending", detail: undefined, overtakenBy: [] }),
  ];
  const stop = new AbortController();
  underWay.set(letter, { stop, done: deliver(desk, letter, earlier, stop.signal) });
  changed();
}

/**
 * @param {Desk} desk
 * @param {Letter} letter
 * @param {Letter[]} earlier
 * @param {AbortSignal} signal
 */
async function deliver(desk, letter, earlier, signal) {
  const { text, mode, key, files, notBefore } = letter;
  const urgent = mode === "steer" || mode === "now";
  const turn = Promise.all(earlier.map((other) => underWay.get(other)?.done));
  await (urgent ? Promise.race([turn, sleep(OVERTAKE_MS)]) : turn);
  if (urgent) overtake(earlier, key);
  try {
    const attachments = await Promise.all(
      files.map(async (file) => ({
        name: file.name,
        media_type: file.type,
        data: await file.data,
      })),
    );
    const body = { text, mode, key, attachments, not_before: notBefore };
    /** @type {Receipt} */
    const receipt = await ask(
      "POST",
      url`desks/${desk.name}/messages?create=${String(!!desk.isNew)}`,
      { body, signal },
    );
    Object.assign(letter, { phase: "stored", seq: receipt.seq });
  } catch (error) {
    const failure = Failure.of(error);
    letter.inDoubt ||= !failure.refused;
    letter.phase = letter.inDoubt ? "unconfirmed" : "refused";
    letter.detail = signal.aborted ? signal.reason : failure.message;
  }
  checkOutbox(desk);
}

/** @param {Letter[]} letters @param {string} by A letter's key, or "halt". */
export function overtake(letters, by) {
  for (const letter of letters) {
    letter.overtakenBy.push(by);
    stopSending(
      letter,
      `It was stopped so that your ${by === "halt" ? by : "next message"} could go first.`,
    );
  }
}

/** @param {Letter} letter @param {string} why */
export const stopSending = (letter, why) => underWay.get(letter)?.stop.abort(why);

/** @param {Desk} desk */
export function checkOutbox(desk) {
  const { left, late } = settle(desk.outbox, desk.log);
  desk.outbox = left;
  for (const message of late) takeBack(desk, message);
  changed();
}

/** @param {Desk} desk @param {Payloads["received"]} message */
function takeBack(desk, { trigger_id, text }) {
  const reason = `${quoted(text)} arrived after something that was sent later`;
  attempt(`late ${trigger_id}`, `Take back a message on ${desk.name}: ${reason}`, () =>
    ask("DELETE", url`desks/${desk.name}/messages/${trigger_id}`).catch(() =>
      ask("POST", url`desks/${desk.name}/cancel`, { body: { reason } }),
    ),
  );
}

/** @param {Desk} desk @param {Letter} letter */
export function discard(desk, letter) {
  const forget = () => (desk.outbox = desk.outbox.filter((other) => other !== letter));
  letter.dismissed = true;
  if (letter.inDoubt) setTimeout(forget, MAY_ARRIVE_MS);
  else forget();
  changed();
}

/**
 * Put a letter that was certainly not stored back in the composer.
 * @param {Desk} desk
 * @param {Letter} letter
 */
export function reopen(desk, letter) {
  const { text, files } = desk.draft;
  const problems = lostFiles(letter.lost ?? []);
  desk.draft = {
    text: [letter.text, text].filter(Boolean).join("\n"),
    files: [...letter.files, ...files],
    problems,
  };
  discard(desk, letter);
}
