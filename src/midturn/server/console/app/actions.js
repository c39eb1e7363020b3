// What the buttons do. Each is given its desk, and none asks which desk is shown.

import { quoted, toolOf } from "../model/format.js";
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
 * @param {string} method
 * @param {URL} address
 * @param {Json} [body]
 */
const act = (desk, subject, what, method, address, body) =>
  attempt(about(desk, subject), `${what} on ${desk.name}`, () =>
    ask(method, address, { body }).finally(() => sync(desk)),
  );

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
          detail: `${failure.message} Trying again until it does.`,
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
export const lift = (desk, hold) =>
  act(
    desk,
    hold.id,
    `Lift ${hold.by}'s ${hold.kind}`,
    "DELETE",
    url`desks/${desk.name}/holds/${hold.id}`,
  );

/** @param {Desk} desk @param {string} reason */
export const pause = (desk, reason) =>
  act(desk, "pause", "Pause", "POST", url`desks/${desk.name}/pause`, { reason });

/** @param {Desk} desk */
export const cancel = (desk) =>
  act(desk, "cancel", "Cancel the turn", "POST", url`desks/${desk.name}/cancel`);

/** @param {Desk} desk */
export const newConversation = (desk) =>
  act(
    desk,
    "conversation",
    "Start a new conversation",
    "POST",
    url`desks/${desk.name}/conversation`,
  );

/**
 * @param {Desk} desk
 * @param {string} callId
 * @param {string} verb
 * @param {string} what
 * @param {Json} [body]
 */
const onCall = (desk, callId, verb, what, body) =>
  act(desk, callId, what, "POST", url`desks/${desk.name}/calls/${callId}/${verb}`, body);

/** @param {Desk} desk @param {ToolCall} call */
export const approve = (desk, call) =>
  onCall(desk, call.call_id, "approve", `Approve ${toolOf(call.tool_name).label}`);

/** @param {Desk} desk @param {ToolCall} call @param {string} reason */
export const reject = (desk, call, reason) =>
  onCall(desk, call.call_id, "reject", `Reject ${toolOf(call.tool_name).label}`, { reason });

/** @param {Desk} desk @param {ToolCall} call @param {string} result */
export const reconcile = (desk, call, result) =>
  onCall(desk, call.call_id, "reconcile", `Record the outcome of ${toolOf(call.tool_name).label}`, {
    result,
  });

/** @param {Desk} desk @param {OpenQuestion} question @param {Record<string, string>} answers */
export const answer = (desk, question, answers) =>
  onCall(desk, question.call_id, "answer", "Answer", { answers });

/** @param {Desk} desk @param {{ key: string, text: string, until?: string }} body */
export const pin = (desk, body) =>
  act(
    desk,
    `pin ${body.key}`,
    `Pin ${quoted(body.key)}`,
    "POST",
    url`desks/${desk.name}/pins`,
    body,
  );

/** @param {Desk} desk @param {string} key */
export const unpin = (desk, key) =>
  act(desk, `pin ${key}`, `Unpin ${quoted(key)}`, "DELETE", url`desks/${desk.name}/pins/${key}`);

/** @param {Desk} desk @param {string} id @param {string} text */
export const retract = (desk, id, text) =>
  act(desk, id, `Retract ${quoted(text)}`, "DELETE", url`desks/${desk.name}/messages/${id}`);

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
    "PATCH",
    url`desks/${desk.name}/messages/${id}`,
    { text },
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
