// The part of a desk's log that a tab holds. An event is taken only if it continues the hash chain,
// so a gap, a repeat or another store's events can never pass for the desk's history.

/** While the timeline follows, older events are let go. */
const KEPT = 1000;

/** @returns {Log} */
export const emptyLog = () => ({ events: [], hasEarlier: false, ahead: [], writing: [] });

/** @param {Log} log */
export const lastSeq = (log) => log.events.at(-1)?.seq ?? 0;

/**
 * Add an event from the stream. One that does not follow the last waits in `ahead`.
 * @param {Log} log
 * @param {LogEvent} event
 * @returns {Log}
 */
export function withEvent(log, event) {
  if (event.seq <= lastSeq(log)) return log;
  if (event.kind === "erased") return { ...emptyLog(), events: [event] };
  if (event.prev_hash !== (log.events.at(-1)?.hash ?? "")) {
    return { ...log, ahead: [...log.ahead.slice(-KEPT), event] };
  }
  const writing = log.writing.filter((block) => !ends(event, block.id));
  return { ...log, events: [...log.events, event], writing };
}

/**
 * Add the newest page of the history. If it does not join what is held, it replaces that.
 * @param {Log} log
 * @param {HistoryPage} page
 * @returns {Log}
 */
export function withNewest(log, page) {
  const events = page.events.toReversed();
  const [last, newest] = [log.events.at(-1)?.hash, events.at(-1)?.hash];
  const joins =
    events.some((event) => event.prev_hash === last) ||
    log.events.some((event) => event.hash === newest);
  const start = joins
    ? { ...log, ahead: [] }
    : { ...emptyLog(), events, hasEarlier: page.before !== null };
  return [...events, ...log.ahead].reduce(withEvent, start);
}

/**
 * @param {Log} log
 * @param {HistoryPage} page The events before the first that is held.
 * @returns {Log}
 */
export function withEarlier(log, page) {
  const [newest] = page.events;
  if (newest && newest.hash !== log.events[0]?.prev_hash) return log;
  return {
    ...log,
    events: [...page.events.toReversed(), ...log.events],
    hasEarlier: page.before !== null,
  };
}

/**
 * Whether an event after `seq` is of this kind, and has these values in its payload.
 * @param {Log} log
 * @param {number} seq
 * @param {keyof Payloads} kind
 * @param {Json} values
 */
export function hasEvent(log, seq, kind, values) {
  const has = (/** @type {object} */ payload) =>
    JSON.stringify({ ...payload, ...values }) === JSON.stringify(payload);
  return log.events.some((event) => event.seq > seq && event.kind === kind && has(event.payload));
}

/** @param {Log} log @returns {Log} */
export function trimmed(log) {
  if (log.events.length < 1.5 * KEPT) return log;
  return { ...log, events: log.events.slice(-KEPT), hasEarlier: true };
}

/**
 * Add text that is being written. Deltas can be late, repeated or lost; "…" marks what is missing.
 * @param {Log} log
 * @param {Delta} delta
 * @returns {Log}
 */
export function withDelta(log, delta) {
  const id = delta.block_id;
  if (log.events.some((event) => event.seq > delta.after && ends(event, id))) return log;
  const known = log.writing.find((other) => other.id === id);
  const afresh = !known || (!delta.offset && [...delta.text].length >= known.length);
  const block = afresh ? { text: "", length: 0 } : known;
  const characters = [...delta.text]; // offsets count code points
  const added = characters.slice(Math.max(0, block.length - delta.offset)).join("");
  if (!added) return log;
  const text = block.text + (delta.offset > block.length ? " … " : "") + added;
  const others = log.writing.filter((other) => other !== known);
  return { ...log, writing: [...others, { id, text, length: delta.offset + characters.length }] };
}

/** @param {LogEvent} event @param {string} blockId */
const ends = (event, blockId) =>
  event.kind === "turn_ended" || (event.kind === "said" && event.payload.block_id === blockId);
