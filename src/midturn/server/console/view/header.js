// The header: where you are, whether the page is live, what needs a person, and Halt.
// Halt is always in the same corner, and no other button ever takes its place.

import * as actions from "../app/actions.js";
import { savedToken } from "../app/saved.js";
import { signOut } from "../app/session.js";
import { cardOf, isMissing, may, rightsOn, state } from "../app/state.js";
import { deskStanding, linkState, needsOf } from "../model/status.js";
import { askHalt, askHaltAll, askNewConversation, askPause, askPin } from "./dialogs.js";
import { h } from "./dom.js";
import { button, clockOf, isPending, menu, pill, time, who } from "./parts.js";

export const link = () => linkState(state.link, Date.now());

const needy = () => state.floor?.desks.filter((card) => card.needs.length) ?? [];

export function title() {
  const place = `${state.shown?.name ?? "Floor"} · midturn`;
  if (state.signIn) return `Sign in · ${place}`;
  if (link() === "lost") return `Not connected · ${place}`;
  const [first, ...others] = needy();
  if (!first) return place;
  return others.length
    ? `(${others.length + 1}) ${place}`
    : `(1) ${needsOf(first)[0]?.text} on ${first.desk} · ${place}`;
}

/** @param {Desk | undefined} desk @returns {Standing} */
function standing(desk) {
  if (state.signIn) return { text: "Signed out", tone: "quiet" };
  if (link() === "lost") return { text: "Not connected", tone: "bad" };
  if (link() === "connecting" || !state.floor) return { text: "Connecting", tone: "quiet" };
  if (!desk)
    return state.floor.holds.length
      ? { text: "All halted", tone: "bad" }
      : { text: "Live", tone: "good" };
  if (isMissing(desk)) return { text: "No such desk", tone: "bad" };
  if (desk.failure)
    return { text: desk.failure.code === "forbidden" ? "No access" : "Out of date", tone: "bad" };
  const card = cardOf(desk.name);
  return card && desk.overview
    ? deskStanding(card)
    : { text: desk.isNew ? "New" : "Loading", tone: "quiet" };
}

function attention() {
  const { length } = needy();
  if (!length) return undefined;
  const onclick = () => (state.filter = { text: "", needy: true });
  const [desks, need] = length === 1 ? [" desk", " needs"] : [" desks", " need"];
  return h(
    "a.attention",
    { href: "#", onclick },
    String(length),
    h("span.wide", {}, desks),
    need,
    " a person",
  );
}

/** @param {Desk} desk */
function deskActions(desk) {
  const [stop, control, turn] = [may(desk, "stop"), may(desk, "control"), !!desk.overview?.turn];
  return menu("more", "Desk", { "aria-label": "Desk actions" }, [
    stop && {
      label: "Pause…",
      hint: "Hold the calls, and keep the queue",
      run: () => askPause(desk),
    },
    stop && {
      label: "Halt with a reason…",
      hint: "Hold the calls, and cancel the queue",
      run: () => askHalt(desk),
    },
    control &&
      may(desk, "send") && {
        label: "Pin an instruction…",
        hint: "It stands in every turn",
        run: () => askPin(desk),
      },
    control && {
      label: "New conversation…",
      hint: "The agent starts afresh",
      run: () => askNewConversation(desk),
    },
    stop &&
      turn && {
        label: "Cancel the turn",
        hint: "The next message still runs",
        run: () => actions.cancel(desk),
      },
  ]);
}

/** @param {Me} me @param {Desk | undefined} desk */
function account(me, desk) {
  const hint = `Your rights here: ${(desk ? rightsOn(desk) : me.rights)?.join(", ") || "none"}`;
  const props = { class: "plain", "aria-label": `Signed in as ${me.name}` };
  return (
    menu("account", who(me.name), props, [
      !!savedToken() && { label: "Sign out", hint, run: signOut },
    ]) ?? who(me.name)
  );
}

/** @param {Desk | undefined} desk */
function haltButton(desk) {
  const allowed = desk
    ? may(desk, "stop") && !isMissing(desk)
    : (state.me?.rights.includes("stop") ?? true);
  const label = desk ? ["Halt", h("span.wide", {}, ` ${desk.name}`)] : "Halt all";
  return button(label, () => (desk ? actions.halt(desk) : askHaltAll()), {
    id: "halt",
    class: isPending(desk ? actions.about(desk, "halt") : "halt") ? "danger spinning" : "danger",
    disabled: !allowed,
    "aria-label": desk && `Halt ${desk.name}`,
  });
}

/** @param {Desk | undefined} desk */
export function header(desk) {
  const { me, signIn } = state;
  return h(
    "header",
    {},
    h(
      "a.brand",
      { href: "#", "aria-label": "The floor" },
      h("img", { src: "icon.svg", alt: "" }),
      h("span.wide", {}, "midturn"),
    ),
    h("h1", {}, desk?.name ?? "Floor"),
    pill(standing(desk), { id: "health", role: "status" }),
    !signIn &&
      h(
        "div.tools",
        {},
        attention(),
        me && account(me, desk),
        desk && !isMissing(desk) && deskActions(desk),
      ),
    !signIn && haltButton(desk),
  );
}

/**
 * Says so when the page cannot be trusted.
 * @param {Desk | undefined} desk
 */
export function outage(desk) {
  const { heardAt, skew, problem = "The gateway did not answer." } = state.link;
  if (link() === "lost") {
    const since = heardAt && [
      "This page shows how things stood at ",
      time(clockOf(desk), heardAt + skew),
      ". ",
    ];
    return h(
      "p.outage",
      { role: "alert" },
      h("strong", {}, "Not connected. "),
      `${problem} `,
      since,
      "Desks may still be trading. Trying again…",
    );
  }
  if (!desk?.failure || isMissing(desk)) return undefined;
  return h(
    "p.outage",
    { role: "alert" },
    h("strong", {}, "This desk cannot be read. "),
    desk.failure.message,
  );
}
