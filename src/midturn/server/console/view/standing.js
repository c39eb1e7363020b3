// What stands on a desk from turn to turn: its pins, its timers and its cost.

import * as actions from "../app/actions.js";
import { may, mayChange, now } from "../app/state.js";
import { money } from "../model/format.js";
import { askPin } from "./dialogs.js";
import { h } from "./dom.js";
import { button, clockOf, time, who } from "./parts.js";

/** @import { Child } from "./dom.js" */

/** @param {Status} message @param {Child[]} about @param {Child} action */
const item = ({ trigger_id, text }, about, action) =>
  h(
    "li",
    { key: trigger_id },
    h("p.text", { dir: "auto" }, text),
    " ",
    h("p.meta", {}, about),
    action,
  );

/** @param {Desk} desk @param {Status} pin */
function pinItem(desk, pin) {
  const key = pin.replaces ?? "";
  const until = pin.expires_at && [" · until ", time(clockOf(desk), pin.expires_at)];
  const unpin = button("Unpin", () => actions.unpin(desk, key, pin.trigger_id), {
    steady: true,
    class: "small plain",
    attempt: actions.about(desk, pin.trigger_id),
  });
  const about = [
    who(key),
    " · ",
    who(pin.sender),
    until,
    pin.state !== "delivered" && " · not read yet",
  ];
  return item(pin, about, may(desk, "control") && unpin);
}

/** @param {Desk} desk @param {Status} timer */
function timerItem(desk, timer) {
  const { trigger_id: id, text, sender, not_before } = timer;
  const retract = button("Retract", () => actions.retract(desk, id, text), {
    steady: true,
    class: "small plain",
    attempt: actions.about(desk, id),
  });
  return item(
    timer,
    [time(clockOf(desk), not_before ?? 0), " · ", who(sender)],
    mayChange(desk, sender) && retract,
  );
}

/** @param {string} title @param {Child[]} items @param {Child} [action] */
const section = (title, items, action) =>
  h(
    "section.standing",
    { "aria-label": title, class: items.length ? "" : "none" },
    h("div.heading", {}, h("h2", {}, title), action),
    items.length ? h("ul", {}, items) : h("p.soft", {}, "None"),
  );

/** @param {Desk} desk @param {Overview} overview */
export function standing(desk, { pins, pending, cost_today_usd }) {
  const timers = pending.filter(({ not_before }) => not_before && Date.parse(not_before) > now());
  const add = button("Add…", () => askPin(desk), {
    class: "small plain",
    "aria-label": "Add a pin",
  });

  return [
    section(
      "Pins",
      pins.map((pin) => pinItem(desk, pin)),
      may(desk, "send") && may(desk, "control") && add,
    ),
    section(
      "Timers",
      timers.map((timer) => timerItem(desk, timer)),
    ),
    h(
      "section.standing.none",
      {},
      h("h2", {}, "Model cost today"),
      h("p.amount", {}, money(cost_today_usd)),
    ),
  ];
}
