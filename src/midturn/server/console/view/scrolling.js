// The timeline follows its newest row until the reader scrolls up. Then it keeps their place,
// whatever is added above or below. Only scrolling changes which of the two it does.

import { changed } from "../app/state.js";
import { lastSeq } from "../model/log.js";

const NEAR_END_PX = 24;

export class Scrolling {
  #box;
  #desk;
  #top = 0;
  /** @type {{ row: HTMLElement, offset: number }[]} The first rows in view, in case one goes. */
  #anchors = [];

  /** @param {HTMLElement} box @param {Desk} desk */
  constructor(box, desk) {
    this.#box = box;
    this.#desk = desk;
    desk.leftAt = undefined;
    const resized = new ResizeObserver(() => this.#follow());
    for (const element of [box, ...box.children]) resized.observe(element);
    box.addEventListener("scroll", () => this.#scrolled());
  }

  beforeDrawing() {
    this.#scrolled(); // its event may not have come yet
    this.#anchors = [];
    if (this.#desk.leftAt === undefined) return;
    const top = this.#box.scrollTop;
    const rows = /** @type {NodeListOf<HTMLElement>} */ (
      this.#box.querySelectorAll(".rows > :not(.day, .older)")
    );
    const inView = [...rows].filter((row) => row.offsetTop + row.offsetHeight > top).slice(0, 5);
    this.#anchors = inView.map((row) => ({ row, offset: row.offsetTop - top }));
  }

  afterDrawing() {
    const anchor = this.#anchors.find(({ row }) => row.isConnected);
    if (anchor) this.#go(anchor.row.offsetTop - anchor.offset);
    this.#follow();
  }

  #follow() {
    if (this.#desk.leftAt === undefined) this.#go(this.#box.scrollHeight - this.#box.clientHeight);
  }

  /** @param {number} top */
  #go(top) {
    if (Math.abs(this.#box.scrollTop - top) >= 1) this.#box.scrollTop = top;
    this.#top = this.#box.scrollTop;
  }

  #scrolled() {
    if (!this.#box.isConnected) return;
    const { scrollTop, scrollHeight, clientHeight } = this.#box;
    const [moved, toEnd] = [scrollTop - this.#top, scrollHeight - scrollTop - clientHeight];
    const was = this.#desk.leftAt;
    if (moved < 0 && toEnd > 1) this.#desk.leftAt ??= lastSeq(this.#desk.log);
    if (moved > 0 && toEnd <= NEAR_END_PX) this.#desk.leftAt = undefined;
    this.#top = scrollTop;
    if (was !== this.#desk.leftAt) changed();
  }
}
