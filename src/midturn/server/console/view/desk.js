// One desk: its timeline, its composer, and the panel beside them.

import { about } from "../app/actions.js";
import { attempt, dismiss } from "../app/asking.js";
import { loadEarlier } from "../app/following.js";
import { addressOf, isMissing, may, spelledLike } from "../app/state.js";
import { count } from "../model/format.js";
import { olderWaiting, timeline } from "../model/timeline.js";
import { composer } from "./composer.js";
import { askNewDesk } from "./dialogs.js";
import { h } from "./dom.js";
import { letterRow, messageRow } from "./messages.js";
import { needs } from "./needs.js";
import { button, clockOf, time } from "./parts.js";
import { callRow, noticeRow, words } from "./rows.js";
import { Scrolling } from "./scrolling.js";
import { standing } from "./standing.js";

/**
 * That of the timeline which was last put on the page.
 * @type {Scrolling | undefined}
 */
export let scrolling;

/** @type {WeakMap<LogEvent[], Row[]>} */
const folded = new WeakMap();

/** @param {LogEvent[]} events */
function rowsOf(events) {
  const rows = folded.get(events) ?? timeline(events);
  folded.set(events, rows);
  return rows;
}

/** @param {Desk} desk @param {Row[]} rows */
function rowViews(desk, rows) {
  const clock = clockOf(desk);
  const days = new Set();
  return rows.flatMap((row) => {
    const day = clock.day(row.at);
    const divider =
      !days.has(day) && days.add(day) && h("li.day", { key: day }, `${day} · ${clock.zone}`);
    if (row.type === "message") return [divider, messageRow(desk, clock, row)];
    if (row.type === "call") return [divider, callRow(desk, clock, row)];
    return [
      divider,
      row.type === "said" ? words(desk, row, time(clock, row.at)) : noticeRow(clock, row),
    ];
  });
}

/** @param {Desk} desk */
function earlierButton(desk) {
  const id = about(desk, "earlier");
  const load = async () =>
    (await attempt(id, "Load earlier events", () => loadEarlier(desk))) ?? dismiss(id);
  return button("Show earlier events", load, { attempt: id, class: "small" });
}

/** @param {Desk} desk @param {Row[]} rows */
function jumpButton(desk, rows) {
  const { leftAt } = desk;
  if (leftAt === undefined) return undefined;
  const calls = rows.filter(
    (row) => row.version > leftAt && row.type === "call" && row.call.side_effects,
  ).length;
  const label = calls ? `${count(calls, "new call")} with side effects` : "Go to the newest";
  return button(`↓ ${label}`, () => (desk.leftAt = undefined), {
    class: calls ? "jump primary" : "jump",
  });
}

/** @param {Desk} desk */
function missing(desk) {
  const twin = spelledLike(desk.name);
  const refused = desk.failure?.message;
  const make =
    !refused && may(desk, "send") && button("Make this desk…", () => askNewDesk(desk.name));
  return h(
    "main.missing",
    { key: `no ${desk.name}` },
    h("h2", {}, `There is no desk “${desk.name}”`),
    h(
      "p.soft",
      {},
      refused ?? "Check the name. Nothing can be sent to it, and there is nothing to halt.",
    ),
    h(
      "div.buttons",
      {},
      twin && h("a", { href: addressOf(twin) }, `Open ${twin}`),
      h("a", { href: "#" }, "See all desks"),
      make,
    ),
  );
}

/** @param {Desk} desk */
export function deskView(desk) {
  if (isMissing(desk) && !desk.outbox.length) return missing(desk);
  const { log, overview } = desk;
  const rows = [...olderWaiting(overview?.pending ?? [], log.events), ...rowsOf(log.events)];
  const writing = log.writing.map((block) =>
    words(desk, block, h("span.writing", {}, "is writing")),
  );
  const blank = !rows.length && !writing.length && !desk.outbox.length && !log.hasEarlier;
  const content = h(
    "div.content",
    {},
    log.hasEarlier && earlierButton(desk),
    blank &&
      !desk.failure &&
      h("p.empty", {}, overview ? "Nothing has been said on this desk yet." : "Loading…"),
    h(
      "ol.rows",
      { "aria-live": "polite", "aria-relevant": "additions" },
      [...rowViews(desk, rows), ...writing],
      desk.outbox.map((letter) => !letter.dismissed && letterRow(desk, letter)),
    ),
  );
  const mounted = (/** @type {HTMLElement} */ box) => (scrolling = new Scrolling(box, desk));
  return h(
    "main.desk",
    { key: desk.name },
    h(
      "div.stream",
      {},
      h("section", { id: "timeline", tabindex: 0, "aria-label": "Timeline", mounted }, content),
      jumpButton(desk, rows),
    ),
    composer(desk),
    overview &&
      h(
        "aside",
        { "aria-label": "What needs a person, and what stands" },
        needs(desk, overview),
        standing(desk, overview),
      ),
  );
}
