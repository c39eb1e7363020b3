// Events in, rows out. A row holds only what the events say: nothing is guessed from their timing.

/** @type {Record<TurnOutcome, string | null>} */
const ENDINGS = {
  completed: null,
  cut: null,
  cancelled: null,
  halted: "The turn was stopped",
  api_error: "The model's provider failed",
  rejected: "The model's provider refused the request",
  crashed: "The runner crashed",
  stopped: "The runner stopped",
};

/** @param {string} text @param {string | null | undefined} reason */
export const because = (text, reason) => (reason ? `${text}: ${reason}` : text);

/**
 * @param {LogEvent[]} events Consecutive, oldest first. They may start anywhere.
 * @returns {Row[]}
 */
export function timeline(events) {
  const fold = new Fold();
  for (const event of events) fold.add(event);
  return [...fold.rows];
}

/**
 * Rows for the messages that still wait, but were sent before the first event that is held.
 * @param {Status[]} pending
 * @param {LogEvent[]} events
 * @returns {MessageRow[]}
 */
export function olderWaiting(pending, events) {
  return pending
    .filter((message) => message.seq < (events[0]?.seq ?? 0) && message.mode !== "pin")
    .map(({ trigger_id, seq, sender, source, mode, text, state, ...rest }) => ({
      ...{ type: "message", id: trigger_id, seq, version: seq, at: Date.parse(rest.created_at) },
      ...{ sender, source, mode, text, state, behind: [] },
      ...{ files: rest.attachments, editedBy: rest.edited_by, notBefore: rest.not_before },
    }));
}

class Fold {
  /** @type {Set<Row>} */ rows = new Set();
  /** @type {Map<string, MessageRow>} */ #messages = new Map();
  /** @type {Map<string, CallRow>} */ #calls = new Map();
  /** @type {Set<CallRow>} */ #undecided = new Set();
  /** @type {Map<string | undefined, string>} */ #holds = new Map();
  /** @type {SaidRow | undefined} The last words of this turn. */ #said;
  /** @type {RowBase} */ #here = { seq: 0, at: 0, version: 0 };

  /** @param {LogEvent} event @returns {unknown} */
  add({ kind, payload: p, seq, created_at }) {
    const at = Date.parse(created_at);
    this.#here = { seq, at, version: seq };
    switch (kind) {
      case "received":
        return this.#receive(p);
      case "due":
        return this.#change(p, { notBefore: null });
      case "edited":
        return this.#change(p, { text: p.text, editedBy: p.by });
      case "transcribed":
        return this.#change(p, { transcript: p.transcript });
      case "handed":
        return p.messages.forEach((message) =>
          this.#change(message, { state: "handed", handed: true }),
        );
      case "delivered":
        return this.#change(p, {
          state: "delivered",
          readAt: this.#messages.get(p.trigger_id)?.readAt ?? at,
        });
      case "requeued":
        return this.#change(p, { state: "waiting", handed: false });
      case "settled":
        return this.#change(p, { state: p.state, reason: p.reason, endedBy: p.by });

      case "turn_started":
        return (this.#said = undefined);
      case "said":
        if (!p.continues || !this.#said) return this.#say(p.block_id, p.text);
        return Object.assign(this.#said, { text: this.#said.text + p.text, version: seq });
      case "reply": // it repeats what was said, unless the runner logs no `said`
        if (!this.#said && p.text) this.#say(`reply-${seq}`, p.text, p.output);
        else if (p.output != null) this.#say(`reply-${seq}`, "", p.output);
        return;
      case "turn_ended":
        return this.#endTurn(p);

      case "approval_requested":
        return this.#ask(p, { deadline: Date.parse(p.expires_at), decision: undefined });
      case "question":
        return this.#ask(p, { deadline: Date.parse(p.expires_at), questions: p.questions });
      case "approval_settled":
        return this.#decide(p.call_id, { decision: { ...p, at } });
      case "question_answered":
        return this.#decide(p.call_id, { answer: p });
      case "tool_started":
        return this.#place(p, { state: "running" });
      case "tool_blocked": {
        const unread = p.unread.map((id) => this.#messages.get(id)?.text ?? "");
        return this.#place(p, {
          state: "blocked",
          block: { reason: p.reason, detail: p.detail, unread },
        });
      }
      case "tool_ended":
        return this.#update(p, {
          state: p.outcome,
          result: p.result,
          clipped: p.clipped,
          endedAt: at,
        });
      case "reconciled":
        return this.#place(p, { state: "reconciled", finding: { ...p, at } });

      case "paused": {
        const verb = p.hold_kind === "halt" ? "halted" : "paused";
        this.#holds.set(p.hold_id, `${p.by}'s ${p.hold_kind ?? "pause"}`);
        const text = because(`${p.by} ${verb} ${p.floor ? "all desks" : "the desk"}`, p.reason);
        return this.#note(text, verb === "halted" ? "bad" : "warn");
      }
      case "resumed":
        return this.#note(`${p.by} lifted ${this.#holds.get(p.hold_id) ?? "a hold"}`);
      case "cancel_requested":
        return p.turn && this.#note(because(`${p.by} cancelled the turn`, p.reason), "warn");
      case "stalled":
        if (!p.reason) return this.#note("The desk can work again");
        return this.#note(because("The desk cannot work", p.reason), "bad");
      case "starved":
        return this.#note(
          `New messages have blocked ${p.blocked_rounds} rounds of calls in a row`,
          "warn",
        );
      case "compacted":
        return this.#note("The conversation was summarised to make room");
      case "conversation_started":
        return this.#note(because(`${p.by} started a new conversation`, p.reason));
      case "configured":
        return this.#note(`${p.by} changed the settings`, "quiet", { facts: p.settings });
      case "recorded":
        return this.#note(`${p.by} recorded ${p.name}`, "quiet", { facts: p.payload });
      case "pruned":
        return this.#note(`${p.by} deleted the events up to number ${p.through}`);
      case "erased":
        return this.#note(`${p.by} erased this desk`, "warn");

      case "prioritized":
      case "steering":
      case "agent_started":
      case "claimed":
      case "released":
      case "rewound":
        return;
      default:
        return this.#note(
          `An event of the kind “${/** @satisfies {never} */ (kind)}”: reload to see it`,
          "warn",
        );
    }
  }

  /** @param {Payloads["received"]} p */
  #receive({ trigger_id: id, sender, source, mode, text, attachments: files, ...p }) {
    const stops = (mode === "steer" || mode === "now") && !p.not_before;
    const effects = stops ? p.in_flight.filter((call) => call.side_effects) : [];
    const behind = effects
      .map((call) => this.#callOf(call))
      .filter((row) => row.state !== "unknown");
    /** @type {MessageRow} */
    const row = {
      ...this.#here,
      type: "message",
      state: "waiting",
      id,
      sender,
      source,
      mode,
      text,
      files,
      behind,
    };
    this.#messages.set(id, Object.assign(row, { notBefore: p.not_before }));
    this.rows.add(row);
  }

  /** @param {Address} address @param {Partial<MessageRow>} changes */
  #change({ trigger_id }, changes) {
    Object.assign(this.#messages.get(trigger_id) ?? {}, changes, { version: this.#here.seq });
  }

  /** @param {string} id @param {string} text @param {unknown} [output] */
  #say(id, text, output) {
    this.rows.add((this.#said = { ...this.#here, type: "said", id, text, output }));
  }

  /** @param {Payloads["turn_ended"]} p */
  #endTurn(p) {
    for (const row of this.#undecided) this.#update(row.call, { state: "dropped" });
    const ending = ENDINGS[p.outcome];
    if (ending) this.#note(because(ending, p.detail), "bad", { retryAt: p.retry_at });
  }

  /** @param {ToolCall} call @param {Partial<CallRow>} changes */
  #ask(call, changes) {
    this.#undecided.add(this.#place(call, { ...changes, call, state: "asking" }));
  }

  /** @param {string} callId @param {Partial<CallRow>} changes */
  #decide(callId, changes) {
    const row = this.#calls.get(callId);
    if (row) Object.assign(row, changes, { state: "decided", version: this.#here.seq });
  }

  /**
   * Change a call and bring it to the end, so that an order which waited does not start out of
   * sight.
   * @param {ToolCall} call
   * @param {Partial<CallRow>} changes
   */
  #place(call, changes) {
    const row = Object.assign(this.#update(call, changes), this.#here);
    this.rows.delete(row);
    this.rows.add(row);
    return row;
  }

  /** @param {ToolCall} call @param {Partial<CallRow>} changes */
  #update(call, changes) {
    const row = Object.assign(this.#callOf(call), changes, { version: this.#here.seq });
    this.#undecided.delete(row);
    this.rows.add(row);
    return row;
  }

  /** @param {ToolCall} call */
  #callOf(call) {
    const row = this.#calls.get(call.call_id) ?? {
      ...this.#here,
      type: "call",
      call,
      state: "earlier",
    };
    this.#calls.set(call.call_id, row);
    return row;
  }

  /** @param {string} text @param {Tone} [tone] @param {Partial<NoticeRow>} [more] */
  #note(text, tone = "quiet", more = {}) {
    this.rows.add({ ...more, ...this.#here, type: "notice", text, tone });
  }
}
