// The rows of the timeline, but for messages.

import { openTab } from "../app/actions.js";
import { htmlOf } from "../app/markdown.js";
import { duration, visible } from "../model/format.js";
import { toText } from "../model/json.js";
import { callStanding, neverRan, whyNot } from "../model/status.js";
import { url } from "../net/gateway.js";
import { h, lazy } from "./dom.js";
import { button, deadline, facts, pill, result, time, toolName, who } from "./parts.js";

/** @import { Clock } from "../model/format.js" */
/** @import { Child } from "./dom.js" */

/** @param {Desk} desk @param {ToolCall} call */
export const auditButton = (desk, call) =>
  button(
    "Audit",
    () => openTab("the audit page", url`desks/${desk.name}/calls/${call.call_id}/audit.html`),
    { class: "small plain" },
  );

/**
 * What people decided about a call, and how it ended.
 * @param {Clock} clock
 * @param {CallRow} row
 */
function story(clock, row) {
  const { decision, finding, answer } = row;
  const why = whyNot(row);
  return [
    row.state === "asking" && row.deadline && deadline(clock, row.deadline),
    decision &&
      h(
        "p.step",
        {},
        decision.approved ? "Approved by " : "Rejected by ",
        who(decision.by),
        decision.reason && `: ${decision.reason}`,
        " ",
        time(clock, decision.at),
      ),
    answer && h("p.step", {}, "Answered by ", who(answer.by)),
    why && h("p.step.toned", {}, why),
    row.result && !answer && result(row.result, row.clipped),
    finding && h("p.step", {}, "Its outcome was unknown. Recorded by ", who(finding.by), ":"),
    finding && result(finding.result, finding.clipped),
  ];
}

/** @param {Desk} desk @param {Clock} clock @param {CallRow} row */
export function callRow(desk, clock, row) {
  const { call, answer, questions, at, endedAt = at } = row;
  const standing = callStanding(row);
  const classes = [
    standing.tone,
    call.side_effects ? "effect" : "",
    neverRan(row) ? "void" : "",
  ].join(" ");
  const stamp = row.state === "asking" ? undefined : `${row.version} ${clock.zone}`;
  return lazy("li.call", { key: `${row.seq} ${call.call_id}`, class: classes, stamp }, () => [
    h(
      "div.head",
      {},
      questions ? h("strong", {}, "Question") : toolName(call),
      " ",
      pill(standing),
      " ",
      h("span.meta", {}, endedAt > at && `${duration(endedAt - at)} · `, time(clock, at)),
      call.side_effects && auditButton(desk, call),
    ),
    questions?.map(({ question }) =>
      h("p", {}, visible(question), " ", h("strong", {}, answer?.answers[question])),
    ) ?? h("div.input", {}, facts(call.input)),
    story(clock, row),
  ]);
}

/**
 * A link in the agent's words opens beside the console, and says where it leads.
 * @param {Event} event
 */
function prepareLink({ target }) {
  const link = target instanceof Element ? target.closest("a") : null;
  if (link) Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
}

/**
 * @param {Desk} desk
 * @param {{ id: string, text: string, output?: unknown }} said
 * @param {Child} when
 */
export function words(desk, { id, text, output }, when) {
  const html = text ? htmlOf(`${desk.name} ${id}`, text) : "";
  return h(
    "li.said",
    { key: id },
    h("p.meta", {}, who("Agent"), " ", when),
    html === undefined
      ? h("p.text", { dir: "auto" }, text)
      : h("div.markdown", { html, dir: "auto", onclick: prepareLink }),
    output != null && result(toText(output), false),
  );
}

/** @param {Clock} clock @param {NoticeRow} row */
export const noticeRow = (clock, row) =>
  lazy(`li.notice.${row.tone}`, { key: row.seq, stamp: clock.zone }, () => [
    h("p", {}, visible(row.text), " ", time(clock, row.at)),
    row.retryAt && h("p.meta", {}, "Next try: ", time(clock, row.retryAt)),
    row.facts && facts(row.facts),
  ]);
