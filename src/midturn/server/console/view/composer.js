// Where messages are typed. Enter always steers; any other mode is chosen for one message, as it is sent.

import { attach, detach, isBlank, sendDraft } from "../app/sending.js";
import { may } from "../app/state.js";
import { askTime } from "./dialogs.js";
import { h } from "./dom.js";
import { caption } from "./messages.js";
import { button, focusComposer, menu, submitOnEnter, thenType, touch } from "./parts.js";

/** @param {Desk} desk @param {Attached} file */
function chip(desk, file) {
  const remove = button(
    "×",
    thenType(() => detach(desk, file)),
    { class: "small plain", "aria-label": `Remove ${file.name}` },
  );
  return h("li.file", { title: file.name }, caption(file.name, file.size), remove);
}

/** @param {Desk} desk */
function otherModes(desk) {
  const as = (/** @type {Mode} */ mode) => thenType(() => sendDraft(desk, mode));
  return menu("modes", "Send as", { disabled: isBlank(desk.draft) }, [
    { label: "Now", hint: "Also cut the agent's thinking short", run: as("now") },
    { label: "Note", hint: "Context only: it stops no order", run: as("note") },
    { label: "Follow-up", hint: "After this turn: it stops no order", run: as("follow_up") },
    { label: "Later…", hint: "At a time that you choose", run: () => askTime(desk) },
  ]);
}

/** @param {Desk} desk @param {Event} event @param {DataTransfer | null} data */
function takeFiles(desk, event, data) {
  if (!data?.files.length) return;
  const copiedCells = data.types.includes("text/plain") && data.types.includes("text/html");
  if (copiedCells) return; // a spreadsheet adds a picture of them, but the text is what is meant
  event.preventDefault();
  attach(desk, data.files);
}

/** @param {Desk} desk */
export function composer(desk) {
  if (!may(desk, "send"))
    return h("p.composer.soft", {}, "You do not have the right to send messages to this desk.");
  const { draft } = desk;
  const chosen = (/** @type {Typed} */ { target }) => {
    attach(desk, target.files ?? []);
    target.value = "";
    focusComposer();
  };
  const onsubmit = () => {
    sendDraft(desk, "steer");
    document.getElementById("text")?.focus();
  };
  return h(
    "form.composer",
    {
      onsubmit,
      ondragover: (/** @type {DragEvent} */ event) =>
        event.dataTransfer?.types.includes("Files") && event.preventDefault(),
      ondrop: (/** @type {DragEvent} */ event) => takeFiles(desk, event, event.dataTransfer),
    },
    draft.problems.map((problem) => h("p.bad.toned", { role: "alert" }, problem)),
    h(
      "div.box",
      {},
      draft.files.length > 0 &&
        h(
          "ul.files",
          {},
          draft.files.map((file) => chip(desk, file)),
        ),
      h("textarea", {
        id: "text",
        rows: 1,
        dir: "auto",
        "aria-label": "Message",
        placeholder: `Message ${desk.name}, even mid-turn`,
        value: draft.text,
        mounted: (box) => touch.matches || box.focus(),
        oninput: (/** @type {Typed} */ { target }) => (desk.draft.text = target.value),
        onpaste: (/** @type {ClipboardEvent} */ event) =>
          takeFiles(desk, event, event.clipboardData),
        onkeydown: submitOnEnter,
      }),
      h(
        "div.buttons",
        {},
        h("input", { type: "file", id: "files", multiple: true, hidden: true, onchange: chosen }),
        button("Attach", () => document.getElementById("files")?.click(), { class: "plain" }),
        h("small.hint", {}, "Send: the agent reads it before its next order"),
        otherModes(desk),
        h("button.primary", {}, "Send"),
      ),
    ),
  );
}
