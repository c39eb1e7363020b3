// Starts the console. Events and answers change one state, and the page is drawn from it.
//
//   model/  what events mean; no browser needed       app/   the state, and what changes it
//   net/    requests, and the shared event stream     view/  the page

import { connect, disconnect, follow } from "./app/following.js";
import { restoreUnsent, saveUnsent } from "./app/saved.js";
import { route } from "./app/session.js";
import { changed, changes, state } from "./app/state.js";
import { input } from "./view/dom.js";
import { title } from "./view/header.js";
import { draw } from "./view/page.js";

/** Deadlines count down, and silence must be noticed. */
const TICK_MS = 500;

let frame = 0;
let drawing = false;

function drawNow() {
  if (drawing) return; // removing an element can fire its listeners
  cancelAnimationFrame(frame);
  [frame, drawing] = [0, true];
  try {
    draw();
  } finally {
    drawing = false;
  }
}

function drawSoon() {
  if (document.title !== title()) document.title = title(); // a hidden tab gets no frames
  frame ||= requestAnimationFrame(drawNow);
}

/**
 * A "stop" that is typed while a button has the focus must not be lost.
 * @param {KeyboardEvent} key
 */
function onKey(key) {
  if (key.key === "Escape") closeMenu();
  const typing =
    key.target instanceof Element &&
    key.target.closest("textarea, input:not([type=radio], [type=checkbox]), dialog");
  if (!typing && /^\S$/u.test(key.key) && !key.ctrlKey && !key.metaKey)
    document.getElementById("text")?.focus();
}

function closeMenu() {
  state.menu = undefined;
  changed();
}

changes.addEventListener("change", drawSoon);
input.addEventListener("handled", drawNow);
setInterval(drawSoon, TICK_MS);

addEventListener("hashchange", () => (route(), drawNow()));
addEventListener("keydown", onKey);
addEventListener(
  "pointerdown",
  ({ target }) => (target instanceof Element && target.closest(".menu")) || closeMenu(),
);
addEventListener("pagehide", () => (saveUnsent(), disconnect()));
addEventListener("pageshow", ({ persisted }) => persisted && connect());
document.addEventListener("visibilitychange", () => (document.hidden ? saveUnsent() : follow()));

restoreUnsent();
route();
connect();
drawNow();
