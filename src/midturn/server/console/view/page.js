// The whole page, as a function of the state.

import { signIn } from "../app/session.js";
import { state } from "../app/state.js";
import { attempts } from "./attempts.js";
import { deskView, scrolling } from "./desk.js";
import { dialogView } from "./dialogs.js";
import { h, patch } from "./dom.js";
import { floorView, rail } from "./floor.js";
import { header, link, outage } from "./header.js";
import { focusComposer, valuesOf } from "./parts.js";
import { watchSteady } from "./steady.js";

/** @param {NonNullable<State["signIn"]>} form */
const signInView = ({ problem, busy }) =>
  h(
    "main.sign-in",
    { key: "sign in" },
    h(
      "form.stack",
      {
        onsubmit: (/** @type {SubmitEvent} */ event) =>
          signIn(String(valuesOf(event).get("token"))),
      },
      h("h2", {}, "Sign in"),
      h(
        "label",
        {},
        "Access token",
        h("input", {
          name: "token",
          type: "password",
          required: true,
          autocomplete: "off",
          mounted: (box) => box.focus(),
        }),
      ),
      problem && h("p.bad.toned", { role: "alert" }, problem),
      h("button.primary", { "aria-busy": busy && "true" }, "Sign in"),
      h("p.soft", {}, "Ask whoever runs the gateway for a token. It is kept in this tab only."),
    ),
  );

function content() {
  const { shown, floor } = state;
  if (state.signIn) return [signInView(state.signIn)];
  return shown
    ? [rail(shown), deskView(shown)]
    : [floor ? floorView(floor) : h("main.empty", {}, "The floor has not arrived yet.")];
}

export function draw() {
  const focused = document.activeElement;
  scrolling?.beforeDrawing();
  patch(document.body, [
    header(state.shown),
    !state.signIn && outage(state.shown),
    h(
      "div.body",
      { class: link() === "lost" && !state.signIn ? "stale" : "" },
      content(),
      attempts(),
    ),
    state.dialog && dialogView(state.dialog),
  ]);
  scrolling?.afterDrawing();
  watchSteady();
  if (focused && !focused.isConnected && document.activeElement === document.body) focusComposer();
}
