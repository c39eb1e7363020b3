// Every request of this tab. One that changes something is shown as pending, and then as it ended.

import { Failure, request } from "../net/gateway.js";
import { savedToken } from "./saved.js";
import { changed, state } from "./state.js";

const DONE_SHOWN_MS = 3000;

/** @param {string} method @param {URL} address @param {Parameters<typeof request>[3]} [options] */
export async function ask(method, address, options) {
  const token = savedToken();
  try {
    return await request(token, method, address, options);
  } catch (error) {
    if (Failure.of(error).status === 401 && token === savedToken()) wantToken();
    throw error;
  }
}

export function wantToken() {
  const problem = savedToken()
    ? "The gateway does not accept this tab's token. It is wrong, or was revoked."
    : undefined;
  state.signIn ??= { problem };
  changed();
}

/**
 * Do something for the user, and show how it went.
 * @param {string} id A later attempt with this id takes its place.
 * @param {string} label Such as "Halt equities".
 * @param {(attempt: Attempt) => Promise<unknown>} work
 * @param {() => boolean} [isLogged]
 * @returns {Promise<Failure | undefined>}
 */
export async function attempt(id, label, work, isLogged) {
  /** @type {Attempt} */
  const shown = { label, phase: "pending", isLogged };
  state.attempts.set(id, shown);
  changed();
  const failure = await work(shown).then(() => undefined, Failure.of);
  if (!failure || isLogged?.()) return finish(id, shown);
  shown.phase = failure.refused ? "refused" : "unconfirmed";
  shown.detail = failure.message + (failure.refused ? "" : " It may or may not have happened.");
  shown.retrying = false;
  changed();
  return failure;
}

/** An answer can be lost, and a browser's own second try refused. The log has the last word. */
export function checkAttempts() {
  for (const [id, shown] of state.attempts)
    if (shown.phase !== "done" && shown.isLogged?.()) finish(id, shown);
}

/** @param {string} id @param {Attempt} shown @returns {undefined} */
function finish(id, shown) {
  Object.assign(shown, { phase: "done", detail: undefined });
  setTimeout(() => state.attempts.get(id) === shown && dismiss(id), DONE_SHOWN_MS);
  changed();
}

/** @param {string} id */
export function dismiss(id) {
  state.attempts.delete(id);
  changed();
}
