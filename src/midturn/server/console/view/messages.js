// Messages in the timeline, and below them the letters that the log does not show yet.

import * as actions from "../app/actions.js";
import { discard, post, reopen, stopSending } from "../app/sending.js";
import { may, mayChange, now, state } from "../app/state.js";
import { bytes, toolOf, visible } from "../model/format.js";
import { fields } from "../model/json.js";
import { sizeOf } from "../model/outbox.js";
import { callStanding, isOpen, messageStanding, neverRan } from "../model/status.js";
import { url } from "../net/gateway.js";
import { h, lazy } from "./dom.js";
import { button, isPending, pill, submitOnEnter, thenType, time, who } from "./parts.js";

/** @import { Clock } from "../model/format.js" */

const MODES = { steer: "", now: "now", note: "note", follow_up: "follow-up", pin: "pin" };
const SHOWN_IMAGES = /^image\/(png|jpeg|gif|webp)$/;
/** An upload that takes longer is said to be unconfirmed while it goes on. */
const SLOW_MS = 5000;

/** @param {string | false} text */
const tag = (text) => text && [h("span.mode", {}, text), " "];

/**
 * Fetch an image once it is on the screen.
 * @param {HTMLImageElement} image
 * @param {URL} address
 */
function loadWhenSeen(image, address) {
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    image.src = await actions.ticketed(address).catch(() => "");
  });
  observer.observe(image);
}

/** @param {string} name @param {number} size */
export const caption = (name, size) =>
  h("span.caption", {}, h("span.name", {}, visible(name)), " ", h("small", {}, bytes(size)));

/** @param {Desk} desk @param {FileInfo} file */
function fileView(desk, { name, media_type, size, sha256 }) {
  const label = name ?? `attachment.${media_type.split("/")[1]}`;
  const address = () => url`desks/${desk.name}/attachments/${sha256}?name=${label}`;
  const preview =
    SHOWN_IMAGES.test(media_type) &&
    h("img", { alt: "", mounted: (image) => loadWhenSeen(image, address()) });
  return button([preview, caption(label, size)], () => actions.openTab(label, address()), {
    class: "file",
    title: label,
  });
}

/**
 * The calls that a message could not stop, as the log has them.
 * @param {MessageRow} row
 */
function underWay({ behind }) {
  const items = behind
    .filter((row) => !neverRan(row) && row.state !== "withdrawn")
    .map((row) => {
      const input = fields(row.call.input)
        .map((pair) => pair.join(" "))
        .join(", ");
      const short = visible(input.length > 120 ? `${input.slice(0, 120)}…` : input);
      return h(
        "li",
        {},
        h("code", {}, `${toolOf(row.call.tool_name).label}: ${short}`),
        " ",
        pill(callStanding(row)),
      );
    });
  return (
    items.length > 0 &&
    h("div.behind", {}, h("p", {}, "Already under way when this arrived:"), h("ul", {}, items))
  );
}

/** @param {Desk} desk @param {NonNullable<Desk["edit"]>} edit @param {boolean} editable */
function editor(desk, edit, editable) {
  const late = edit.tooLate || !editable;
  const close = thenType(() => (desk.edit = undefined));
  const onsubmit = () => {
    if (!edit.text.trim() || isPending(actions.about(desk, edit.id))) return;
    if (late) actions.sendCorrection(desk);
    else actions.saveEdit(desk);
  };
  return h(
    "form.stack",
    { onsubmit },
    h("textarea", {
      value: edit.text,
      dir: "auto",
      "aria-label": "Edited text",
      mounted: (box) => box.focus(),
      oninput: (/** @type {Typed} */ { target }) => (edit.text = target.value),
      onkeydown: (/** @type {KeyboardEvent} */ key) =>
        key.key === "Escape" ? close() : submitOnEnter(key),
    }),
    late &&
      h(
        "p.warn.toned",
        { role: "alert" },
        "This message no longer waits, so it cannot be changed. Send your text as a correction.",
      ),
    h(
      "div.buttons",
      {},
      button("Cancel", close, { class: "small" }),
      h("button.small.primary", {}, late ? "Send as a correction" : "Save"),
    ),
  );
}

/** @param {Desk} desk @param {MessageRow} row */
const changes = (desk, { id, text, sender }) =>
  mayChange(desk, sender) &&
  h("span.changes", {}, [
    may(desk, "send") &&
      button("Edit", () => (desk.edit = { id, was: text, text }), { class: "small plain" }),
    button(
      "Retract",
      thenType(() => actions.retract(desk, id, text)),
      { class: "small plain", attempt: actions.about(desk, id) },
    ),
  ]);

/** @param {Desk} desk @param {Clock} clock @param {MessageRow} row */
export function messageRow(desk, clock, row) {
  const standing = messageStanding(row, desk.overview);
  const editable = row.state === "waiting" && !row.readAt && row.mode !== "pin";
  const edit = desk.edit?.id === row.id && desk.edit;
  const classes = [
    standing.tone,
    !isOpen(row) && !row.readAt && !row.handed ? "void" : "",
    row.source === "user" ? "" : "feed",
    row.seq < (desk.log.events[0]?.seq ?? 0) ? "older" : "",
  ];
  const stamp =
    isOpen(row) || edit
      ? undefined
      : [row.version, clock.zone, ...row.behind.map((call) => call.version)].join();
  const due = row.state === "waiting" && row.notBefore;
  return lazy("li.message", { key: row.id, class: classes.join(" "), stamp }, () => [
    h(
      "p.meta",
      {},
      [who(row.sender), " ", tag(row.source !== "user" && row.source), tag(MODES[row.mode])],
      row.editedBy && ["edited by ", who(row.editedBy), " "],
      time(clock, row.at),
    ),
    row.text && h("p.text", { dir: "auto" }, row.text),
    row.files.length > 0 &&
      h(
        "div.files",
        {},
        row.files.map((file) => fileView(desk, file)),
      ),
    row.transcript &&
      h("p.text", { dir: "auto" }, h("span.soft", {}, "Transcript: "), row.transcript),
    underWay(row),
    h(
      "div.foot",
      {},
      h("p.toned", {}, standing.text, due && [" for ", time(clock, due)]),
      editable && !edit && changes(desk, row),
    ),
    edit && editor(desk, edit, editable),
  ]);
}

/** @param {Letter} letter @returns {Standing} */
function progress({ phase, detail, files, at }) {
  if (phase === "stored") return { tone: "good", text: "Stored" };
  if (phase === "refused") return { tone: "bad", text: `Not sent. ${detail}` };
  if (phase === "unconfirmed")
    return {
      tone: "bad",
      text: `Not confirmed. ${detail} Sending it again cannot store it twice.`,
    };
  const doing = files.length ? `Uploading ${bytes(sizeOf(files))}…` : "Sending…";
  return now() - at > SLOW_MS
    ? { tone: "warn", text: `Not confirmed yet. ${doing}` }
    : { tone: "busy", text: doing };
}

/** @param {Desk} desk @param {Letter} letter */
export function letterRow(desk, letter) {
  const { tone, text } = progress(letter);
  const choice = (/** @type {string} */ label, /** @type {() => unknown} */ run) =>
    button(label, thenType(run), { class: "small" });
  const names = [...letter.files.map((file) => file.name), ...(letter.lost ?? [])];
  return h(
    `li.message.letter.${tone}`,
    { key: letter.key },
    h("p.meta", {}, who(state.me?.name ?? "You"), " ", tag(MODES[letter.mode])),
    letter.text && h("p.text", { dir: "auto" }, letter.text),
    names.length > 0 && h("p.soft", {}, names.map(visible).join(", ")),
    h(
      "div.foot",
      {},
      h("p.toned", { role: tone === "bad" && "alert" }, text),
      tone === "warn" && choice("Stop", () => stopSending(letter, "You stopped it.")),
      tone === "bad" && choice("Dismiss", () => discard(desk, letter)),
      letter.phase === "refused" && choice("Edit", () => reopen(desk, letter)),
      tone === "bad" && !letter.lost?.length && choice("Send again", () => post(desk, letter)),
    ),
  );
}
