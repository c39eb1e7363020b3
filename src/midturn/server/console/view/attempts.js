// How each action went. What is not done stays until it is dismissed, on whichever page.

import { dismiss } from "../app/asking.js";
import { addressOf, state } from "../app/state.js";
import { count } from "../model/format.js";
import { h } from "./dom.js";
import { button, pill } from "./parts.js";

/** @type {Record<Attempt["phase"], Standing>} */
const PHASES = {
  pending: { text: "Pending", tone: "busy" },
  done: { text: "Done", tone: "good" },
  refused: { text: "Refused", tone: "bad" },
  unconfirmed: { text: "Not confirmed", tone: "bad" },
};

/** @param {[string, Attempt]} entry */
function attemptView([id, { label, phase, detail, retrying }]) {
  const failed = phase === "refused" || phase === "unconfirmed";
  return h(
    `div.attempt.${PHASES[phase].tone}`,
    { key: id, role: failed && "alert" },
    pill(PHASES[phase]),
    " ",
    h("p", {}, label),
    " ",
    detail && h("p.soft", {}, detail),
    failed && button(retrying ? "Stop trying" : "Dismiss", () => dismiss(id), { class: "small" }),
  );
}

/** @param {Desk} desk */
function leftBehind(desk) {
  const failed = desk.outbox.filter(
    ({ phase, dismissed }) => !dismissed && (phase === "refused" || phase === "unconfirmed"),
  );
  if (desk === state.shown || !failed.length) return undefined;
  const link = h(
    "a",
    { href: addressOf(desk.name) },
    `${count(failed.length, "message")} to ${desk.name}`,
  );
  return h(
    "div.attempt.bad",
    { key: desk.name, role: "alert" },
    pill(PHASES.unconfirmed),
    " ",
    link,
  );
}

export const attempts = () =>
  h(
    "div",
    { id: "attempts", "aria-live": "polite" },
    [...state.attempts].map(attemptView),
    [...state.desks.values()].map(leftBehind),
  );
