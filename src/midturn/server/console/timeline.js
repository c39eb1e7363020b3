// Folds a desk's events into the page's one timeline. All text goes in as text, never as HTML.

const LATE_WITHIN_MS = 5000;
const OPEN = ["waiting", "handed", "delivered"];
const BLOCKED = {
  cancelled: "the turn was cancelled",
  turn_ended: "its turn had ended",
  unknown_outcome: "an earlier call has an unknown outcome",
  rejected: "it was rejected",
  not_approved: "nobody approved it in time",
  host: "the host refused it",
};
const ENDED = {
  ok: ["Done", "good"],
  error: ["Failed", "bad"],
  denied: ["Not permitted", "bad"],
  withdrawn: ["Waiting for permission", "warn"],
  cut: ["Cut short", ""],
  unknown: ["Outcome unknown: check it, then resume", "bad"],
};

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const line = (className, text) => text && element("p", { className, dir: "auto" }, text);
const seconds = (ms) => `${(Math.max(ms, 0) / 1000).toFixed(1)} s`;
const quoted = (text) => `“${text.length > 60 ? `${text.slice(0, 59)}…` : text}”`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);

// Characters that are invisible, or reorder their neighbours, must not disguise what is approved.
function signature({ tool_name, input }) {
  const args = Object.entries(input).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return `${tool_name.replace(/^mcp__.+?__/, "")}(${args.join(", ")})`.replace(
    /\p{Cf}/gu,
    (c) => `\\u{${c.codePointAt(0).toString(16)}}`,
  );
}

export class Timeline {
  /** `actions` has edit, retract, approve, reject and image. */
  constructor(list, actions, timeZone) {
    Object.assign(this, { list, actions, messages: new Map(), calls: new Map() });
    this.clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium", timeZone });
    this.waiting = new Set();
    this.running = new Set();
    this.desk = {};
    list.replaceChildren();
  }

  /** What a waiting message waits for also depends on whether the desk is paused, or has a runner. */
  setDesk(desk) {
    this.desk = desk;
    this.waiting.forEach((message) => this.#drawMessage(message));
  }

  add({ kind, payload: p, created_at }) {
    const at = Date.parse(created_at);
    if (kind === "received") this.#receive(p, at);
    else if (kind === "handed") p.messages.forEach((m) => this.#change(m, { state: "handed", handed: true }));
    else if (kind === "delivered") this.#change(p, { state: "delivered", readAt: at });
    else if (kind === "requeued") this.#change(p, { state: "waiting" });
    else if (kind === "steering" && !p.delivered) this.#change(p, { missed: true });
    else if (kind === "settled") this.#change(p, { state: p.state, reason: p.reason });
    else if (kind === "edited") this.#change(p, { text: p.text, editedBy: p.by });
    else if (kind === "transcribed") this.#change(p, { transcript: p.transcript });
    else if (kind === "reply" && p.text) this.#row("reply", line("meta", `Agent · ${this.clock.format(at)}`), line("body", p.text));
    else if (p.call_id) this.#call(kind, p, at);
    else this.#notice(kind, p, at);
  }

  #row(className, ...children) {
    return this.list.appendChild(element("li", { className }, ...children));
  }

  #notice(kind, p, at) {
    if (kind === "turn_ended") {
      this.lastEffect = null;
      for (const call of this.calls.values()) if (call.asking) this.#drawCall(call, "Not run: its turn ended", "bad");
    }
    const failed = kind === "turn_ended" && !["completed", "cut", "cancelled"].includes(p.outcome);
    const text = {
      paused: `Paused by ${p.by}`,
      resumed: `Resumed by ${p.by}`,
      cancel_requested: `Cancelled by ${p.by}${p.reason ? `: ${p.reason}` : ""}`,
      starved: `New messages have blocked ${p.blocked_rounds} rounds of calls in a row`,
      turn_ended: failed && `The turn ended early: ${p.detail}`,
    }[kind];
    if (text) this.#row("notice", line("meta", `${this.clock.format(at)} · ${text}`));
  }

  #receive(p, at) {
    const message = { ...p, at, state: "waiting", row: this.#row("message") };
    message.files = p.attachments.map((file) =>
      file.media_type.startsWith("image/") ? this.actions.image(file) : line("meta", `Attached: ${file.media_type}`),
    );
    const order = this.lastEffect;
    const recent = order && (this.running.has(order) || at - order.at < LATE_WITHIN_MS);
    if (recent && ["steer", "now"].includes(p.mode)) {
      message.late = `Too late: this order went out ${seconds(at - order.at)} earlier: ${signature(order)}`;
    }
    this.messages.set(p.trigger_id, message);
    this.#change(p, {});
  }

  #change({ trigger_id }, changes) {
    const message = this.messages.get(trigger_id);
    if (!message) return;
    Object.assign(message, changes);
    this.waiting[message.state === "waiting" ? "add" : "delete"](message);
    this.#drawMessage(message);
  }

  #stateOf({ state, mode, reason, missed, at, readAt }) {
    const read = readAt && `read after ${seconds(readAt - at)}`;
    if (state === "answered") return [`Answered · ${missed ? "in the next turn · " : ""}${read}`, "good"];
    if (state === "delivered") return [capital(read), "good"];
    if (state === "handed") return ["Saved · handed to the model", "warn"];
    if (state !== "waiting") return [capital(state) + (reason ? `: ${reason}` : ""), state === "retracted" ? "" : "bad"];
    const call = [...this.running].at(-1);
    let why = mode === "follow_up" ? "queued for its own turn" : "waiting for the model";
    if (call && mode !== "follow_up") why = `waiting behind ${signature(call)}`;
    else if (this.desk.paused) why = "waiting: the desk is paused";
    else if (!this.desk.runner) why = "waiting: no runner is alive";
    return [`Saved · ${why}`, "warn"];
  }

  #drawMessage(m) {
    const [state, tone] = this.#stateOf(m);
    const editable = m.state === "waiting" && !m.handed;
    const labels = [m.sender, m.source !== "user" && m.source, m.mode.replace("_", "-"), this.clock.format(m.at)];
    const isVoid = !OPEN.includes(m.state) && !m.readAt;
    m.row.className = `message ${tone} ${isVoid ? "void" : ""}`;
    const look = JSON.stringify([m.text, m.transcript, editable]);
    if (look !== m.look) { // redrawing the buttons would take the keyboard's focus from them
      m.look = look;
      m.stateLine = element("p", { className: "state" });
      const parts = [
        line("meta", [...labels, m.editedBy && `edited by ${m.editedBy}`].filter(Boolean).join(" · ")),
        line("body", m.text),
        ...m.files,
        line("body", m.transcript && `Transcript: ${m.transcript}`),
        line("late", m.late),
        m.stateLine,
        editable && this.#buttons(m, "Edit", "Retract"),
      ];
      m.row.replaceChildren(...parts.filter(Boolean));
    }
    if (m.stateLine.textContent !== state) m.stateLine.textContent = state;
  }

  #buttons(subject, ...labels) {
    const button = (label) => element("button", { onclick: () => this.actions[label.toLowerCase()](subject) }, label);
    return element("div", { className: "actions" }, ...labels.map(button));
  }

  #call(kind, p, at) {
    if (!this.calls.has(p.call_id)) {
      if (!p.tool_name) return;
      this.calls.set(p.call_id, { at, row: this.#row("call") });
    }
    const call = Object.assign(this.calls.get(p.call_id), p);
    const result = p.result ? `: ${p.result.slice(0, 300)}` : "";
    this.running[kind === "tool_started" ? "add" : "delete"](call);
    if (kind === "tool_started") {
      call.at = at;
      if (p.side_effects) this.lastEffect = call;
      this.#drawCall(call, "Running", "warn");
    } else if (kind === "tool_ended") {
      if (["denied", "withdrawn"].includes(p.outcome) && this.lastEffect === call) this.lastEffect = null;
      this.#drawCall(call, ENDED[p.outcome][0] + result, ENDED[p.outcome][1]);
    } else if (kind === "tool_blocked") {
      const unread = p.unread.map((id) => quoted(this.messages.get(id)?.text || "a message")).join(", ");
      this.#drawCall(call, `Blocked: ${BLOCKED[p.reason] ?? `planned without ${unread || "a new message"}`}`, "bad blocked");
    } else if (kind === "reconciled") this.#drawCall(call, `Reconciled${result}`, "good");
    else if (kind === "approval_requested") this.#drawCall(call, "Needs approval", "warn", true);
    else this.#drawCall(call, `${p.approved ? "Approved" : "Rejected"} by ${p.by}`, "warn");
    this.setDesk(this.desk);
  }

  #drawCall(call, state, tone, asking = false) {
    call.asking = asking;
    call.row.className = `call ${tone}`;
    call.row.replaceChildren(
      line("meta", `${call.agent_id ? "Subagent call" : "Call"} · ${this.clock.format(call.at)}`),
      line("body", signature(call)),
      line("state", state),
      ...(asking ? [this.#buttons(call, "Approve", "Reject")] : []),
    );
  }
}
