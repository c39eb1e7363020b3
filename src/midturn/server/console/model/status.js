// The words for how a desk, a message and a call stand. Each claims no more than the log does.

import { duration, quoted, toolOf } from "./format.js";
import { because } from "./timeline.js";

/** The gateway sends a heartbeat every 2 s. */
export const SILENCE_MS = 5000;

/** @param {string} text @param {Tone} tone @returns {Standing} */
const is = (text, tone) => ({ text, tone });

/**
 * The most urgent first.
 * @type {Record<Need, Standing>}
 */
const NEEDS = {
  unknown_outcome: is("Unknown outcome", "bad"),
  approval: is("Approval", "warn"),
  question: is("Question", "warn"),
  stalled: is("Cannot work", "bad"),
  no_runner: is("No runner", "bad"),
  hold: is("Hold", "warn"),
};

/** @param {DeskCard} card */
export const needsOf = (card) =>
  Object.entries(NEEDS).flatMap(([need, standing]) =>
    card.needs.some((n) => n === need) ? [standing] : [],
  );

/** @param {State["link"]} link @param {number} now On this computer's clock. */
export function linkState({ heardAt, startedAt, problem }, now) {
  if (problem || now - (heardAt ?? startedAt) > SILENCE_MS) return "lost";
  return heardAt ? "live" : "connecting";
}

/** @param {DeskCard} card @returns {Standing} */
export function deskStanding({ needs, holds, turn, has_work }) {
  if (holds.some((hold) => hold.kind === "halt")) return is("Halted", "bad");
  if (needs.includes("unknown_outcome")) return is("Orders blocked", "bad");
  if (holds.length) return is("Paused", "warn");
  if (needs.includes("stalled")) return is("Cannot work", "bad");
  if (needs.includes("no_runner")) return is("No runner", "bad");
  if (needs.includes("approval")) return is("Awaits approval", "warn");
  if (needs.includes("question")) return is("Awaits an answer", "warn");
  if (turn) return is("Working", "busy");
  return has_work ? is("Starting", "busy") : is("Idle", "good");
}

/** @param {MessageRow} row */
export const isOpen = ({ state }) =>
  state === "waiting" || state === "handed" || state === "delivered";

/** @param {MessageRow} row @param {Overview} overview */
function whyWaiting({ id, mode }, { holds, pending, in_flight }) {
  if (holds.length)
    return `the desk is ${holds.some((hold) => hold.kind === "halt") ? "halted" : "paused"}`;
  const calls = mode === "follow_up" ? [] : in_flight.map((call) => toolOf(call.tool_name).label);
  return (
    pending.find((message) => message.trigger_id === id)?.reason ??
    (calls.length ? `it waits for ${calls.join(", ")}` : "")
  );
}

/** @param {MessageRow} row @param {Overview | undefined} overview @returns {Standing} */
export function messageStanding(row, overview) {
  const read = row.readAt === undefined ? "" : ` after ${duration(row.readAt - row.at)}`;
  switch (row.state) {
    case "waiting":
      if (row.notBefore) return is("Scheduled", "quiet");
      return is(
        because(
          row.readAt ? "Waiting again" : "Stored, not read yet",
          overview && whyWaiting(row, overview),
        ),
        "warn",
      );
    case "handed":
      return is("Handed to the agent", "busy");
    case "delivered":
      return is(row.mode === "pin" ? "Read, and in force" : `Read${read}`, "good");
    case "answered":
      return is(read ? `Answered, read${read}` : "Answered", "good");
    default: {
      const ended =
        row.state[0]?.toUpperCase() +
        row.state.slice(1) +
        (row.endedBy ? ` by ${row.endedBy}` : "");
      const text = because(ended + (read ? " after it was read" : ""), row.reason);
      return is(text, row.state === "retracted" || row.state === "taken" ? "quiet" : "bad");
    }
  }
}

/**
 * "Returned" is not "filled", and so is not green: only the result says what the broker did.
 * @type {Record<CallRow["state"], Standing>}
 */
const CALLS = {
  asking: is("Waiting for a person", "warn"),
  decided: is("Not started", "warn"),
  running: is("Running", "busy"),
  earlier: is("Started earlier", "quiet"),
  ok: is("Returned", "quiet"),
  error: is("Error", "bad"),
  unknown: is("Outcome unknown", "bad"),
  reconciled: is("Outcome recorded", "good"),
  cut: is("Cut short", "quiet"),
  withdrawn: is("Not started", "warn"),
  blocked: is("Did not run", "bad"),
  denied: is("Did not run", "bad"),
  dropped: is("Did not run", "bad"),
};

/** @param {CallRow} row */
export const callStanding = (row) =>
  row.answer && !neverRan(row) ? is("Answered", "good") : CALLS[row.state];

/** @param {CallRow} row */
export const neverRan = ({ state }) =>
  state === "blocked" || state === "denied" || state === "dropped";

/** @type {Record<BlockReason, string>} */
const BLOCKS = {
  unread: "It was planned before the agent had read",
  stale_agent: "It was planned by a subagent that had not read",
  cancelled: "The turn was cancelled",
  turn_ended: "Its turn had ended",
  unknown_outcome: "An earlier call has an unknown outcome",
  repeat: "It repeats a call that had just failed",
  rejected: "It was rejected",
  not_approved: "Nobody approved it in time",
  not_answered: "Nobody answered in time",
  background: "It would have gone on in the background",
  setup: "The desk is not set up to run it safely",
  host: "The host refused it",
};

/**
 * Why a call did not run, or "" if its other facts say so.
 * @param {CallRow} row
 */
export function whyNot({ state, block, decision }) {
  if (state === "dropped") return "Its turn ended first";
  if (state === "denied") return "A permission check denied it";
  if (state !== "blocked" || !block || (block.reason === "rejected" && decision)) return "";
  if (block.reason !== "unread" && block.reason !== "stale_agent")
    return because(BLOCKS[block.reason], block.detail);
  const unread = block.unread.filter(Boolean).slice(-3).map(quoted);
  const others = block.unread.length - unread.length;
  const rest = unread.length && others ? ` and ${others} more` : "";
  return `${BLOCKS[block.reason]} ${unread.join(", ") || "a newer message"}${rest}`;
}
