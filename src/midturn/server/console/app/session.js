// Who is signed in, and which desk the address names.

import { visible } from "../model/format.js";
import { Failure, request, url } from "../net/gateway.js";
import { connect, disconnect, follow } from "./following.js";
import { saveToken } from "./saved.js";
import { changed, deskNamed, state } from "./state.js";

/** The address alone says which desk is shown. Nothing that is typed on the page changes it. */
export function route() {
  const place = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const [name, token] = [place.get("desk")?.trim(), place.get("token")];
  state.shown = name && name !== "*" ? deskNamed(name) : undefined;
  state.dialog = state.menu = undefined;
  if (token === null) follow();
  else {
    place.delete("token"); // out of the address bar, and so out of the history
    history.replaceState(null, "", `#${place}`);
    use(token);
  }
  changed();
}

/** @param {string} typed */
export async function signIn(typed) {
  const token = typed.trim();
  state.signIn = { busy: true };
  changed();
  try {
    use(token, await request(token, "GET", url`me`));
  } catch (error) {
    const { status, message } = Failure.of(error);
    const odd = /[^ -~]/u.exec(token)?.[0];
    const hint = odd
      ? ` It contains ${visible(odd)}, which a chat or a word processor may have put there.`
      : "";
    state.signIn = {
      problem: status === 401 ? `The gateway does not accept this token.${hint}` : message,
    };
  }
  changed();
}

/** @param {string} token @param {Me} [me] */
function use(token, me) {
  saveToken(token);
  Object.assign(state, { me, signIn: undefined, floor: undefined });
  for (const desk of state.desks.values())
    Object.assign(desk, { rights: undefined, limits: undefined, failure: undefined });
  connect();
}

/** The next person at this screen finds nothing of the last. */
export function signOut() {
  disconnect();
  saveToken("");
  state.desks.clear();
  location.reload();
}
