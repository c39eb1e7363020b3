// Pieces that several views use.

import { now, state } from "../app/state.js";
import { Clock, count, duration, toolOf, visible } from "../model/format.js";
import { fields, resultOf } from "../model/json.js";
import { h } from "./dom.js";
import { isDeliberate } from "./steady.js";

/** @import { Child, Props } from "./dom.js" */

/** A result that is longer is folded, and says so. */
const FOLD_CHARACTERS = 1500;

export const touch = matchMedia("(pointer: coarse)");

/** @param {Desk | undefined} desk */
export const clockOf = (desk) => Clock.of(desk?.overview?.settings.timezone);

/** @param {string} id */
export const isPending = (id) => state.attempts.get(id)?.phase === "pending";

/**
 * @param {Child} label
 * @param {() => unknown} run
 * @param {Props & { attempt?: string, steady?: boolean }} [options] While its `attempt` is pending,
 *   the button shows that and does nothing. See steady.js for `steady`.
 */
export function button(label, run, { attempt, steady, ...props } = {}) {
  const busy = attempt !== undefined && isPending(attempt);
  const onclick = (/** @type {MouseEvent} */ click) => {
    const again = attempt !== undefined && click.detail > 1; // perhaps on the next row's button
    if (!busy && !again && (!steady || isDeliberate(click))) run();
  };
  return h(
    steady ? "button.steady" : "button",
    { type: "button", ...props, "aria-busy": busy && "true", onclick },
    label,
  );
}

/**
 * A button that opens a list of actions.
 * @param {string} id
 * @param {Child} label
 * @param {Props} props
 * @param {(false | { label: string, hint: string, run: () => unknown })[]} items
 */
export function menu(id, label, props, items) {
  const open = state.menu === id;
  const entries = items.map((item) => {
    if (!item) return undefined;
    return button([h("strong", {}, item.label), " ", h("small", {}, item.hint)], () => {
      state.menu = undefined;
      item.run();
    });
  });
  if (!entries.some(Boolean)) return undefined;
  const toggle = button(label, () => (state.menu = open ? undefined : id), {
    ...props,
    "aria-expanded": String(open),
  });
  return h("div.menu", { id }, toggle, open && h("div.items", {}, entries));
}

/** @param {Standing} standing @param {Props} [props] */
export const pill = ({ text, tone }, props = {}) => h(`span.pill.${tone}`, props, text);

/**
 * A name that someone else chose cannot reorder the words around it.
 * @param {string} name
 */
export const who = (name) => h("bdi.who", {}, visible(name));

/** @param {Clock} clock @param {number | string} at */
export const time = (clock, at) =>
  h("time", { datetime: new Date(at).toISOString() }, clock.moment(at));

/** @param {Clock} clock @param {number | string} at */
export function deadline(clock, at) {
  const left = new Date(at).getTime() - now();
  const soon = left < 10_000 ? `${Math.ceil(left / 1000)} s` : duration(left);
  return h("p.deadline", {}, left > 0 ? `Expires in ${soon}, ` : "Expired ", time(clock, at));
}

/** @param {ToolCall} call */
export function toolName({ tool_name, agent_id }) {
  const { server, tool } = toolOf(tool_name);
  return h(
    "span.tool",
    { title: tool_name },
    server && [h("span.server", {}, server), " "],
    h("strong", {}, tool),
    agent_id && h("small", {}, " by a subagent"),
  );
}

/** @param {[string, string][]} pairs */
function list(pairs) {
  const items = pairs.map(([name, value]) =>
    h("div", {}, h("dt", {}, visible(name)), " ", h("dd", {}, visible(value)), " "),
  );
  return items.length > 0 && h("dl.facts", {}, items);
}

/**
 * All of an input or a record, with nothing hidden.
 * @param {Json} object
 */
export const facts = (object) => list(fields(object));

/** @param {string} text @param {boolean | undefined} clipped */
export function result(text, clipped) {
  const parsed = resultOf(text);
  const whole =
    typeof parsed === "string"
      ? h("pre", {}, visible(parsed.replaceAll("\r\n", "\n")))
      : list(parsed);
  const summary = h(
    "summary",
    {},
    h("pre", {}, `${visible(text.slice(0, 300))}…`),
    h("span.link", {}, `This is the start. Show all ${count(text.length, "character")}`),
  );
  return h(
    "div.result",
    {},
    text.length > FOLD_CHARACTERS ? h("details", {}, summary, whole) : whole,
    clipped && h("p.warn.toned", {}, "The result was longer. The log keeps only this much of it."),
  );
}

/**
 * The text in each field of a form that was submitted.
 * @param {SubmitEvent} event
 */
export const valuesOf = (event) => new FormData(/** @type {HTMLFormElement} */ (event.target));

/**
 * Enter, but not one that ends a word in an input method, or a line on a phone.
 * @param {KeyboardEvent} key
 */
export function submitOnEnter(key) {
  const composing = key.isComposing || key.keyCode === 229; // Safari ends the composition first
  if (
    key.key !== "Enter" ||
    key.shiftKey ||
    composing ||
    (touch.matches && !key.ctrlKey && !key.metaKey)
  )
    return;
  key.preventDefault();
  if (!key.repeat && key.target instanceof HTMLTextAreaElement) key.target.form?.requestSubmit();
}

/** On a phone that would open the keyboard, so there the timeline gets the focus. */
export const focusComposer = () =>
  document.getElementById(touch.matches ? "timeline" : "text")?.focus();

/**
 * An action after which the user goes on typing.
 * @param {() => unknown} run
 */
export const thenType = (run) => () => {
  run();
  focusComposer();
};
