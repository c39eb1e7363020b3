// What the buttons do. Each is given its desk, and none asks which desk is shown.

import { quoted, toolOf } from "../model/format.js";
import { hasEvent, lastSeq } from "../model/log.js";
import { Failure, pathOf, url } from "../net/gateway.js";
import { ask, attempt, dismiss } from "./asking.js";
import { sync } from "./following.js";
import { overtake, send } from "./sending.js";
import { changed, sleep, state } from "./state.js";

const HALT_ANSWER_MS = 3000;

/**
 * The id of the attempt to act on a call, a hold or a message.
 * @param {Desk} desk
 * @param {string} subject
 */
export const about = (desk, subject) => `${desk.name} ${subject}`;

/**
 * @param {Desk} desk
 * @param {string} subject
 * @param {string} what
 * @param {[method: string, address: URL, body?: Json]} request
 * @param {[keyof Payloads, Json?]} [result] The user's event that would show it done, by its kind
 *   and some of its payload.
 */
function act(desk, subject, what, [method, address, body], result) {
  const since = lastSeq(desk.log);
  const work = () => ask(method, address, { body }).finally(() => void sync(desk));
  const isLogged =
    result && (() => hasEvent(desk.log, since, result[0], { ...result[1], by: state.me?.name }));
  return attempt(about(desk, subject), `${what} on ${desk.name}`, work, isLogged);
}

/**
 * A halt is safe to repeat, so it is sent until the gateway answers, or the user gives up.
 * @param {string} id
 * @param {string} label
 * @param {URL} address
 * @param {string} reason
 */
function insist(id, label, address, reason) {
  attempt(id, label, async (shown) => {
    while (state.attempts.get(id) === shown) {
      try {
        return await ask("POST", address, { body: { reason }, patience: HALT_ANSWER_MS });
      } catch (error) {
        const failure = Failure.of(error);
        if (failure.code && failure.refused) throw failure;
        Object.assign(shown, {
          phase: "unconfirmed",
          detail: `${failure.message} Trying again…`,
          retrying: true,
        });
        changed();
        await sleep(500);
      }
    }
  });
}

/** @param {Desk} desk */
export function halt(desk, reason = "") {
  overtake(desk.outbox, "halt");
  insist(about(desk, "halt"), `Halt ${desk.name}`, url`desks/${desk.name}/halt`, reason);
}

/** @param {string} reason */
export function haltAll(reason) {
  for (const desk of state.desks.values()) overtake(desk.outbox, "halt");
  insist("halt", "Halt all desks", url`floor/halt`, reason);
}

/** @param {Hold} hold */
export const liftFloorHold = (hold) =>
  attempt(hold.id, `Lift ${hold.by}'s halt of all desks`, () =>
    ask("DELETE", url`floor/holds/${hold.id}`),
  );

/** @param {Desk} desk @param {Hold} hold */
export function lift(desk, { id, by, kind }) {
  const address = url`desks/${desk.name}/holds/${id}`;
  act(desk, id, `Lift ${by}'s ${kind}`, ["DELETE", address], ["resumed", { hold_id: id }]);
}

/** @param {Desk} desk @param {string} reason */
export function pause(desk, reason) {
  const address = url`desks/${desk.name}/pause`;
  act(desk, "pause", "Pause", ["POST", address, { reason }], ["paused"]);
}

/** @param {Desk} desk */
export function cancel(desk) {
  const address = url`desks/${desk.name}/cancel`;
  act(desk, "cancel", "Cancel the turn", ["POST", address], ["cancel_requested"]);
}

/** @param {Desk} desk */
export function newConversation(desk) {
  const address = url`desks/${desk.name}/conversation`;
  act(desk, "afresh", "Start a new conversation", ["POST", address], ["conversation_started"]);
}

/** @param {Desk} desk @param {ToolCall} call @param {boolean} approved @param {string} [reason] */
export function decide(desk, { call_id, tool_name }, approved, reason) {
  const address = url`desks/${desk.name}/calls/${call_id}/${approved ? "approve" : "reject"}`;
  const what = `${approved ? "Approve" : "Reject"} ${toolOf(tool_name).label}`;
  act(
    desk,
    call_id,
    what,
    ["POST", address, { reason }],
    ["approval_settled", { call_id, approved }],
  );
}

/** @param {Desk} desk @param {ToolCall} call @param {string} result */
export function reconcile(desk, { call_id, tool_name }, result) {
  const address = url`desks/${desk.name}/calls/${call_id}/reconcile`;
  const what = `Record the outcome of ${toolOf(tool_name).label}`;
  act(desk, call_id, what, ["POST", address, { result }], ["reconciled", { call_id, result }]);
}

/** @param {Desk} desk @param {OpenQuestion} question @param {Record<string, string>} answers */
export function answer(desk, { call_id }, answers) {
  const address = url`desks/${desk.name}/calls/${call_id}/answer`;
  act(
    desk,
    call_id,
    "Answer",
    ["POST", address, { answers }],
    ["question_answered", { call_id, answers }],
  );
}

/** @param {Desk} desk @param {{ key: string, text: string, until?: string }} body */
export const pin = (desk, body) =>
  act(desk, `pin ${body.key}`, `Pin ${quoted(body.key)}`, [
    "POST",
    url`desks/${desk.name}/pins`,
    body,
  ]);

/** @param {Desk} desk @param {string} key @param {string} id That of the pin's message. */
export function unpin(desk, key, id) {
  const address = url`desks/${desk.name}/pins/${key}`;
  act(desk, id, `Unpin ${quoted(key)}`, ["DELETE", address], ["settled", { trigger_id: id }]);
}

/** @param {Desk} desk @param {string} id @param {string} text */
export function retract(desk, id, text) {
  const address = url`desks/${desk.name}/messages/${id}`;
  const result = { trigger_id: id, state: "retracted" };
  act(desk, id, `Retract ${quoted(text)}`, ["DELETE", address], ["settled", result]);
}

/**
 * If the agent was handed the message first, the edit stays open as a correction.
 * @param {Desk} desk
 */
export async function saveEdit(desk) {
  const { edit } = desk;
  if (!edit) return;
  const { id, text } = edit;
  const failure = await act(
    desk,
    id,
    `Edit ${quoted(edit.was)}`,
    ["PATCH", url`desks/${desk.name}/messages/${id}`, { text }],
    ["edited", { trigger_id: id, text }],
  );
  if (failure?.code === "not_waiting") {
    edit.tooLate = true;
    dismiss(about(desk, id));
  } else if (!failure && desk.edit === edit && edit.text === text) desk.edit = undefined;
  changed();
}

/** @param {Desk} desk */
export function sendCorrection(desk) {
  if (!desk.edit) return;
  const text = `Correction to ${quoted(desk.edit.was)}: ${desk.edit.text}`;
  desk.edit = undefined;
  send(desk, { text, mode: "steer", files: [] });
}

/**
 * A link or an image cannot send the token, so it gets a ticket for its one path.
 * @param {URL} address
 */
export async function ticketed(address) {
  const { ticket } = await ask("POST", url`tickets`, {
    body: { path: pathOf(address) },
    priority: "low",
  });
  address.searchParams.set("ticket", ticket);
  return address.href;
}

/**
 * Open a file or an audit page in a new tab.
 * @param {string} what
 * @param {URL} address
 */
export async function openTab(what, address) {
  const id = `open ${address.pathname}`;
  const failure = await attempt(id, `Open ${what}`, async () => {
    const tab = window.open(await ticketed(address));
    if (!tab)
      throw new Failure("The browser blocked the new tab. Allow pop-ups for this page.", 403);
    tab.opener = null;
  });
  if (!failure) dismiss(id);
}
