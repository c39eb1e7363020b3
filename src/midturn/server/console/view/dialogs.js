// Actions that need a word from the user first. Each dialog names the desk that it acts on.

import * as actions from "../app/actions.js";
import { sendDraft } from "../app/sending.js";
import { addressOf, changed, deskNamed, now, spelledLike, state } from "../app/state.js";
import { h } from "./dom.js";
import { button, clockOf, valuesOf } from "./parts.js";

/** @param {Dialog} dialog */
const open = (dialog) => void (state.dialog = dialog);

/** @type {Field} */
const REASON = { name: "reason", label: "Reason (optional)" };

export const askHaltAll = () =>
  open({
    title: "Halt all desks",
    text: "No desk starts another order until this halt is lifted, not even one that is made later. Waiting messages are cancelled.",
    fields: [REASON],
    confirm: "Halt all desks",
    danger: true,
    run: ({ reason = "" }) => actions.haltAll(reason),
  });

/** @param {Desk} desk */
export const askHalt = (desk) =>
  open({
    title: `Halt ${desk.name}`,
    text: "The turn ends and the waiting messages are cancelled. The agent is told who halted it, and why.",
    fields: [REASON],
    confirm: "Halt",
    danger: true,
    run: ({ reason }) => actions.halt(desk, reason),
  });

/** @param {Desk} desk */
export const askPause = (desk) =>
  open({
    title: `Pause ${desk.name}`,
    text: "Calls and messages wait, and go on when the pause is lifted.",
    fields: [REASON],
    confirm: "Pause",
    run: ({ reason = "" }) => void actions.pause(desk, reason),
  });

/** @param {Desk} desk */
export const askNewConversation = (desk) =>
  open({
    title: `New conversation on ${desk.name}`,
    text: "The agent's next turn starts afresh, with only the pins and any unknown outcomes. The log stays.",
    confirm: "Start afresh",
    run: () => void actions.newConversation(desk),
  });

/** @param {Desk} desk @param {string} wall */
function future(desk, wall) {
  const instant = clockOf(desk).instant(wall);
  if (Date.parse(instant) <= now())
    throw new Error(`That time has passed. It is now ${clockOf(desk).moment(now())}.`);
  return instant;
}

/** @param {Desk} desk */
export const askPin = (desk) =>
  open({
    title: `Pin an instruction on ${desk.name}`,
    text: "The agent keeps it in view in every turn. It replaces any pin of the same name.",
    fields: [
      { name: "text", label: "Instruction", type: "textarea", required: true },
      { name: "key", label: "Name", required: true },
      {
        name: "until",
        label: `Until (optional, ${clockOf(desk).zone} time)`,
        type: "datetime-local",
      },
    ],
    confirm: "Pin",
    async run({ text = "", key = "", until }) {
      const failure = await actions.pin(desk, {
        text,
        key,
        until: until ? future(desk, until) : undefined,
      });
      return failure?.message;
    },
  });

/** @param {Desk} desk */
export const askTime = (desk) =>
  open({
    title: `Schedule a message to ${desk.name}`,
    text: "It waits until then, and gets a turn of its own.",
    fields: [
      {
        name: "at",
        label: `Send at (${clockOf(desk).zone} time)`,
        type: "datetime-local",
        required: true,
      },
    ],
    confirm: "Schedule",
    run: ({ at = "" }) => sendDraft(desk, "follow_up", future(desk, at)),
  });

export const askNewDesk = (value = "") =>
  open({
    title: "New desk",
    text: "Its first message makes the desk. A worker may then run it, and it can place orders like any other.",
    fields: [{ name: "name", label: "Name", required: true, value }],
    confirm: "Open the new desk",
    run({ name = "" }) {
      const twin = spelledLike(name);
      if (twin) return `There is already a desk “${twin}”.`;
      deskNamed(name).isNew = true;
      location.hash = addressOf(name);
      return undefined;
    },
  });

/** @param {Dialog} dialog @param {FormData} form */
async function submit(dialog, form) {
  if (dialog.busy) return;
  dialog.busy = true;
  const values = Object.fromEntries([...form].map(([name, value]) => [name, String(value).trim()]));
  try {
    dialog.problem = (await dialog.run(values)) ?? undefined;
  } catch (error) {
    dialog.problem = error instanceof Error ? error.message : String(error);
  }
  dialog.busy = false;
  if (!dialog.problem && state.dialog === dialog) state.dialog = undefined;
  changed();
}

/** @param {Field} field */
function fieldView({ name, label, type = "text", required, value = "" }) {
  const mounted = (/** @type {HTMLInputElement} */ element) => (element.value = value);
  const props = { name, required, mounted, autocomplete: "off", dir: "auto" };
  return h(
    "label",
    {},
    label,
    type === "textarea" ? h("textarea", { ...props, rows: 3 }) : h("input", { ...props, type }),
  );
}

/**
 * The second half of a double click lands behind the dialog, and must not take the focus.
 * @param {MouseEvent} press
 */
const keepFocus = (press) => press.target === press.currentTarget && press.preventDefault();

/** @param {Dialog} dialog */
export function dialogView(dialog) {
  const close = () => state.dialog === dialog && (state.dialog = undefined);
  const confirm = h(
    "button",
    { class: dialog.danger ? "danger" : "primary", "aria-busy": dialog.busy && "true" },
    dialog.confirm,
  );
  return h(
    "dialog",
    {
      key: dialog.title,
      "aria-label": dialog.title,
      mounted: (element) => element.showModal(),
      onclose: close,
      onmousedown: keepFocus,
    },
    h(
      "form.stack",
      { onsubmit: (/** @type {SubmitEvent} */ event) => submit(dialog, valuesOf(event)) },
      h("h2", {}, dialog.title),
      h("p.soft", {}, dialog.text),
      dialog.fields?.map(fieldView),
      dialog.problem && h("p.bad.toned", { role: "alert" }, dialog.problem),
      h("div.buttons", {}, button("Cancel", close), confirm),
    ),
  );
}
