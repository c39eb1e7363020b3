// All desks at a glance. They stay in the order of their names, so that none moves under a click.

import * as actions from "../app/actions.js";
import { addressOf, deskNamed, state } from "../app/state.js";
import { count, money } from "../model/format.js";
import { deskStanding, needsOf } from "../model/status.js";
import { because } from "../model/timeline.js";
import { askNewDesk } from "./dialogs.js";
import { h } from "./dom.js";
import { holdCard } from "./needs.js";
import { button, pill } from "./parts.js";

const MAX_ROWS = 200;
const MAX_LINKS = 50;
const { compare } = new Intl.Collator(undefined, { numeric: true });

/** @param {DeskCard[]} cards */
const byName = (cards) => cards.toSorted((a, b) => compare(a.desk, b.desk));

/** @param {string} label @param {string} value @param {Tone | false} [tone] */
const tile = (label, value, tone) =>
  h("div.tile", { class: tone || "" }, h("dt", {}, label), " ", h("dd", {}, value));

/** @param {DeskCard} card */
function detail({ holds, needs, reason }) {
  const words = (/** @type {Hold} */ hold) =>
    hold.floor
      ? "Halted with all desks"
      : because(`${hold.kind === "halt" ? "Halted" : "Paused"} by ${hold.by}`, hold.reason);
  return [...new Set(holds.map(words))].join("; ") || (needs.includes("stalled") && reason);
}

/** @param {DeskCard} card */
function row(card) {
  const halt = button("Halt", () => actions.halt(deskNamed(card.desk)), {
    steady: true,
    class: "small stop",
    "aria-label": `Halt ${card.desk}`,
  });
  const [needs, text] = [needsOf(card), detail(card)];
  const tags = needs.map((need) => [pill(need, { class: "tag" }), " "]);
  return h(
    "tr",
    { key: card.desk, class: needs.length ? `needy ${deskStanding(card).tone}` : "" },
    h("th", { scope: "row" }, h("a", { href: addressOf(card.desk) }, card.desk)),
    h("td.state", {}, pill(deskStanding(card), { class: "bare" })),
    h(
      "td.needs",
      { title: text || undefined },
      h("div", {}, tags, text && h("span.soft", {}, text)),
    ),
    h("td.number.waiting", {}, card.waiting ? card.waiting.toLocaleString("en") : "–"),
    h("td.number.cost", {}, money(card.cost_today_usd)),
    h("td.act", {}, card.rights.includes("stop") && halt),
  );
}

/** @param {FloorView} floor */
function table({ desks }) {
  const { filter } = state;
  const text = filter.text.trim().toLowerCase();
  const found = byName(
    desks.filter(
      (card) => card.desk.toLowerCase().includes(text) && (!filter.needy || card.needs.length),
    ),
  );
  if (!desks.length) return h("p.empty", {}, "There is no desk yet that you may read.");
  if (!found.length)
    return h("p.empty", {}, text ? "No desk here has such a name." : "No desk needs a person.");
  const heads = [
    h("th", {}, "Desk"),
    h("th", {}, "State"),
    h("th", {}, "Needs a person"),
    h("th.number", {}, "Waiting"),
    h("th.number", {}, "Cost today"),
    h("td"),
  ];
  return [
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, heads)),
      h("tbody", {}, found.slice(0, MAX_ROWS).map(row)),
    ),
    found.length > MAX_ROWS &&
      h(
        "p.empty",
        {},
        `${count(found.length - MAX_ROWS, "more desk")}: filter by name, or by need.`,
      ),
  ];
}

function filters() {
  const { filter } = state;
  const choice = (/** @type {string} */ label, /** @type {boolean} */ only) =>
    button(label, () => (filter.needy = only), { "aria-pressed": String(filter.needy === only) });
  return h(
    "div.filters",
    {},
    h("div.segments", {}, choice("All desks", false), choice("Need a person", true)),
    h("input", {
      type: "search",
      placeholder: "Filter by name",
      "aria-label": "Filter by name",
      value: filter.text,
      oninput: (/** @type {Typed} */ { target }) => (filter.text = target.value),
    }),
    state.me?.rights.includes("send") && button("New desk…", () => askNewDesk()),
  );
}

/** @param {FloorView} floor */
export function floorView(floor) {
  const having = (/** @type {(card: DeskCard) => unknown} */ test) =>
    floor.desks.filter(test).length;
  const [needy, held] = [having((card) => card.needs.length), having((card) => card.holds.length)];
  return h(
    "main.floor",
    { key: "*" },
    floor.holds.map((hold) => holdCard(undefined, hold)),
    h(
      "dl.tiles",
      {},
      tile("Need a person", String(needy), needy > 0 && "warn"),
      tile(
        "Working",
        `${having((card) => deskStanding(card).tone === "busy")} of ${floor.desks.length}`,
      ),
      tile("Halted or paused", String(held), held > 0 && "bad"),
      tile("Model cost today", money(floor.cost_today_usd)),
    ),
    filters(),
    table(floor),
  );
}

/**
 * The other desks, beside the one that is shown.
 * @param {Desk} shown
 */
export function rail(shown) {
  const cards = byName(state.floor?.desks ?? []);
  const entry = (/** @type {DeskCard} */ card) => {
    const { text, tone } = deskStanding(card);
    const props = {
      key: card.desk,
      href: addressOf(card.desk),
      "aria-current": card.desk === shown.name && "page",
    };
    return h(
      `a.${tone}`,
      { ...props, class: card.needs.length ? "needy" : "" },
      h("span", {}, card.desk),
      " ",
      h("small", {}, text),
    );
  };
  const all = h(
    "a.all",
    { href: "#" },
    "All desks",
    cards.length > 0 && ` (${cards.length.toLocaleString("en")})`,
  );
  return h("nav", { "aria-label": "Desks" }, all, cards.slice(0, MAX_LINKS).map(entry));
}
