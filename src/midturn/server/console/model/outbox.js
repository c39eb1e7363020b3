// What may be sent, and what the log says about messages that were.

import { bytes, count } from "./format.js";
import { lastSeq } from "./log.js";

/**
 * Take out the letters that the log shows, whether or not their senders got an answer.
 * `late` has those that were stored behind something sent after them, such as a "stop".
 * @param {Letter[]} outbox
 * @param {Log} log
 */
export function settle(outbox, log) {
  /** @type {Payloads["received"][]} */
  const late = [];
  const left = outbox.filter((letter) => {
    const event = log.events.findLast((e) => e.kind === "received" && e.payload.key === letter.key);
    if (event?.kind !== "received") return (letter.seq ?? Infinity) > lastSeq(log);
    if (log.events.some((other) => other.seq < event.seq && overtook(other, letter)))
      late.push(event.payload);
    return false;
  });
  return { left, late };
}

/** @param {LogEvent} event @param {Letter} letter */
function overtook(event, { overtakenBy, after }) {
  if (event.kind === "paused") return event.seq > after && overtakenBy.includes("halt");
  return event.kind === "received" && overtakenBy.includes(event.payload.key ?? "");
}

/**
 * Why a file cannot join those already attached, or "" if it can.
 * @param {{ name: string, size: number }} file
 * @param {Attached[]} attached
 * @param {Limits | undefined} limits
 */
export function fileProblem({ name, size }, attached, limits) {
  const refusal = (/** @type {string} */ why) => `“${name}” was not attached: ${why}.`;
  if (!size) return refusal("it is empty");
  if (!limits) return "";
  const { max_attachments: most, max_attachment_bytes: largest } = limits;
  const room = ((limits.max_body - limits.max_text_bytes) * 3) / 4; // files travel as base64
  if (size > largest)
    return refusal(`it is ${bytes(size)}, and this desk takes ${bytes(largest)} a file`);
  if (attached.length >= most) return refusal(`this desk takes ${count(most, "file")} a message`);
  if (sizeOf(attached) + size > room) return refusal(`one message can carry ${bytes(room)}`);
  return "";
}

/** @param {string} text @param {Limits | undefined} limits */
export function textProblem(text, limits) {
  const size = new TextEncoder().encode(text).length;
  if (!limits || size <= limits.max_text_bytes) return "";
  return `The text is ${bytes(size)}, and this desk takes ${bytes(limits.max_text_bytes)}. Shorten it, or attach it as a file.`;
}

/** @param {Attached[]} files */
export const sizeOf = (files) => files.reduce((sum, file) => sum + file.size, 0);
