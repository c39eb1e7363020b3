// What a person must decide, as cards beside the timeline. They never scroll by themselves.

import * as actions from "../app/actions.js";
import { cardOf, may, now, state } from "../app/state.js";
import { visible } from "../model/format.js";
import { h } from "./dom.js";
import {
  button,
  clockOf,
  deadline,
  facts,
  isPending,
  time,
  toolName,
  valuesOf,
  who,
} from "./parts.js";
import { auditButton } from "./rows.js";

/** @import { Child } from "./dom.js" */

/** @param {string} key @param {Tone} tone @param {string} title @param {Child[]} children */
const card = (key, tone, title, ...children) =>
  h(`section.card.${tone}`, { key, "aria-label": title }, h("h3", {}, title), children);

/** @param {MouseEvent} click */
const once = (click) => click.detail > 1 && click.preventDefault();

/** @param {string} what */
const notYou = (what) => h("p.soft", {}, `You do not have the right to ${what}.`);

/** @param {Desk} desk @param {Approval} approval */
function approvalCard(desk, { call, expires_at }) {
  const attempt = actions.about(desk, call.call_id);
  const reject = (/** @type {SubmitEvent} */ event) =>
    isPending(attempt) || actions.decide(desk, call, false, String(valuesOf(event).get("reason")));
  const approve = button("Approve", () => actions.decide(desk, call, true), {
    attempt,
    steady: true,
    class: "primary",
  });
  const choice = h(
    "form.stack",
    { onsubmit: reject },
    h("input", {
      name: "reason",
      placeholder: "Reason, if you reject it",
      "aria-label": "Reason for rejecting",
      autocomplete: "off",
    }),
    h("div.buttons", {}, h("button", { onclick: once }, "Reject"), approve),
  );
  const offer =
    Date.parse(expires_at) > now() && (may(desk, "approve") ? choice : notYou("approve"));
  return card(
    call.call_id,
    "warn",
    "Approval",
    toolName(call),
    facts(call.input),
    deadline(clockOf(desk), expires_at),
    offer,
  );
}

/** @param {Asked} asked @param {number} index */
function choices({ question, options = [], multiSelect }, index) {
  const name = String(index);
  const labels = options.map(({ label, description }) =>
    h(
      "label.option",
      {},
      h("input", { type: multiSelect ? "checkbox" : "radio", name, value: label }),
      h("span", {}, visible(label), " ", description && h("small", {}, visible(description))),
    ),
  );
  const other = h("input", {
    name: `${name} typed`,
    placeholder: "Or in your own words",
    "aria-label": "Your own answer",
    autocomplete: "off",
  });
  return h("fieldset.stack.asked", {}, h("legend", {}, visible(question)), labels, other);
}

/** @param {Desk} desk @param {OpenQuestion} asked */
function questionCard(desk, asked) {
  const attempt = actions.about(desk, asked.call_id);
  const onsubmit = (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    const form = valuesOf(event);
    const answers = asked.questions.map(({ question, multiSelect }, index) => {
      const typed = String(form.get(`${index} typed`)).trim();
      const chosen = typed && !multiSelect ? [] : form.getAll(String(index));
      return /** @type {const} */ ([question, [...chosen, typed].filter(Boolean).join(", ")]);
    });
    const blank =
      event.target.querySelectorAll(".asked")[answers.findIndex(([, answer]) => !answer)];
    if (blank) blank.querySelector("input")?.focus();
    else if (!isPending(attempt)) actions.answer(desk, asked, Object.fromEntries(answers));
  };
  const allowed = may(desk, "send") && Date.parse(asked.expires_at) > now();
  const fields = h(
    "fieldset.stack",
    { disabled: !allowed },
    asked.questions.map(choices),
    deadline(clockOf(desk), asked.expires_at),
    allowed &&
      h(
        "div.buttons",
        {},
        h("button.primary", { "aria-busy": isPending(attempt) && "true" }, "Answer"),
      ),
  );
  return card(
    asked.call_id,
    "warn",
    "Question",
    h("form", { onsubmit }, fields),
    !may(desk, "send") && notYou("answer"),
  );
}

/** @param {Desk} desk @param {ToolCall} call */
function unknownCard(desk, call) {
  const attempt = actions.about(desk, call.call_id);
  const onsubmit = (/** @type {SubmitEvent} */ event) =>
    isPending(attempt) || actions.reconcile(desk, call, String(valuesOf(event).get("result")));
  const placeholder = "What happened, such as “filled 200 of 500 at 1520.40”";
  const form = h(
    "form.stack",
    { onsubmit },
    h("textarea", {
      name: "result",
      required: true,
      rows: 2,
      "aria-label": "What happened",
      placeholder,
    }),
    h(
      "div.buttons",
      {},
      auditButton(desk, call),
      h("button.primary", { "aria-busy": isPending(attempt) && "true" }, "Record the outcome"),
    ),
  );
  const advice = h(
    "p.soft",
    {},
    "It got no answer, and may have taken effect. Orders stay blocked until someone checks and records what happened.",
  );
  return card(
    call.call_id,
    "bad",
    "Unknown outcome",
    toolName(call),
    facts(call.input),
    advice,
    may(desk, "control") ? form : notYou("record it"),
  );
}

/**
 * @param {Desk | undefined} desk Undefined on the floor's page.
 * @param {Hold} hold
 */
export function holdCard(desk, hold) {
  const right = hold.by === state.me?.name ? "stop" : "control";
  const own = hold.floor ? undefined : desk;
  const allowed = own ? may(own, right) : state.me?.rights.includes(right);
  const lift = own
    ? button(`Lift this ${hold.kind}`, () => actions.lift(own, hold), {
        steady: true,
        attempt: actions.about(own, hold.id),
      })
    : button("Lift on all desks", () => actions.liftFloorHold(hold), {
        steady: true,
        attempt: hold.id,
      });
  const why = h("p", { dir: "auto" }, hold.reason || h("span.soft", {}, "No reason was given."));
  return card(
    hold.id,
    hold.kind === "halt" ? "bad" : "warn",
    hold.floor ? "All desks halted" : hold.kind === "halt" ? "Halted" : "Paused",
    h(
      "div",
      {},
      why,
      " ",
      h("p.meta", {}, "by ", who(hold.by), " ", time(clockOf(desk), hold.created_at)),
    ),
    allowed ? h("div.buttons", {}, lift) : notYou("lift it"),
  );
}

/** @param {Desk} desk @param {string | null} trouble */
function troubleCard(desk, trouble) {
  if (trouble) return card("stalled", "bad", "Cannot work", h("p", {}, trouble));
  const advice =
    "Messages are waiting, and no runner or worker has taken this desk. They are kept until one does.";
  return (
    cardOf(desk.name)?.needs.includes("no_runner") &&
    card("runner", "bad", "No runner", h("p", {}, advice))
  );
}

/** @param {Desk} desk @param {Overview} overview */
export function needs(desk, { unknown, approvals, questions, holds, trouble }) {
  const cards = [
    ...unknown.map((call) => unknownCard(desk, call)),
    ...approvals
      .filter(({ approved }) => approved === null)
      .map((approval) => approvalCard(desk, approval)),
    ...questions.filter(({ answers }) => !answers).map((asked) => questionCard(desk, asked)),
    ...holds.map((hold) => holdCard(desk, hold)),
    troubleCard(desk, trouble),
  ].filter(Boolean);
  return h(
    "div.cards",
    { class: cards.length ? "" : "none" },
    h("h2", {}, "Needs a person", cards.length > 1 && ` (${cards.length})`),
    cards,
    !cards.length && h("p.soft", {}, "Nothing"),
  );
}
