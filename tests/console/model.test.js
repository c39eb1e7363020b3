// The console's logic, with no browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Clock, quoted, toolOf, visible } from "../../src/midturn/server/console/model/format.js";
import { fields, resultOf } from "../../src/midturn/server/console/model/json.js";
import * as logs from "../../src/midturn/server/console/model/log.js";
import { fileProblem, settle } from "../../src/midturn/server/console/model/outbox.js";
import * as status from "../../src/midturn/server/console/model/status.js";
import { olderWaiting, timeline } from "../../src/midturn/server/console/model/timeline.js";

/** A chained log from [kind, payload] pairs, one second apart. */
const chain = (entries, store = "a") =>
  entries.map(([kind, payload], index) => ({
    seq: index + 1,
    kind,
    payload,
    created_at: new Date(index * 1000).toISOString(),
    prev_hash: index ? `${store}${index}` : "",
    hash: `${store}${index + 1}`,
  }));
const call = (id, more) => ({
  call_id: id,
  tool_name: "mcp__live__order",
  input: {},
  side_effects: true,
  ...more,
});
const received = (id, more) => [
  "received",
  { trigger_id: id, key: id, text: id, mode: "steer", attachments: [], in_flight: [], ...more },
];
const said = (id, text, continues = false) => ["said", { block_id: id, text, continues }];
const notes = (n, store) =>
  chain(
    Array.from({ length: n }, (_, i) => received(`m${i}`)),
    store,
  );
const page = (events) => ({
  events: events.toReversed(),
  before: events[0].seq > 1 ? events[0].seq : null,
});
const logOf = (events) => logs.withNewest(logs.emptyLog(), page(events));
const rows = (...entries) => timeline(chain(entries));
const ENDED = ["turn_ended", { outcome: "completed" }];

const DAY = chain([
  received("buy"),
  ["turn_started", {}],
  ["handed", { messages: [{ trigger_id: "buy" }] }],
  ["delivered", { trigger_id: "buy" }],
  said("s1", "Buying."),
  ["approval_requested", call("c1", { expires_at: "2027-01-02T00:00:00Z" })],
  ["approval_settled", { call_id: "c1", approved: true, by: "ravi" }],
  ["tool_started", call("c1")],
  received("stop", { in_flight: [call("c1")] }),
  ["tool_ended", call("c1", { outcome: "unknown", result: "" })],
  ["tool_blocked", call("c2", { reason: "unread", unread: ["stop"] })],
  ["reconciled", call("c1", { result: "filled 200", by: "asha" })],
  ["settled", { trigger_id: "buy", state: "answered" }],
  ENDED,
]);

test("however events are lost, repeated or reordered, the log has no gap and ends up whole", () => {
  const all = notes(60);
  for (let seed = 1; seed <= 200; seed++) {
    let x = seed;
    const random = (n) => (x = (x * 48271) % 2147483647) % n;
    let log = logs.emptyLog();
    for (let head = 1; head <= all.length; head++) {
      const upTo = Math.max(1, head - random(3));
      if (random(4)) log = logs.withEvent(log, all[upTo - 1]);
      if (!random(6))
        log = logs.withNewest(log, page(all.slice(Math.max(0, upTo - 1 - random(8)), upTo)));
      const first = (log.events[0]?.seq ?? 1) - 1;
      assert.deepEqual(log.events, all.slice(first, first + log.events.length));
      assert.equal(log.hasEarlier, first > 0);
    }
    log = logs.withNewest(log, page(all.slice(-5)));
    if (log.hasEarlier) log = logs.withEarlier(log, page(all.slice(0, log.events[0].seq - 1)));
    assert.deepEqual(log.events, all);
  }
});

test("another store's events replace the log, and are never joined to it", () => {
  const other = notes(7, "b");
  const log = logs.withEvent(logOf(notes(5)), other[5]);
  assert.equal(logs.lastSeq(log), 5);
  assert.deepEqual(logs.withNewest(log, page(other)).events, other);
  const tail = logOf(notes(9).slice(7));
  assert.equal(logs.withEarlier(tail, page(other)), tail);
});

test("erasing leaves nothing of the desk, and a long log is trimmed", () => {
  const [first, erased] = chain([received("secret"), ["erased", { by: "ravi" }]]);
  assert.deepEqual(logs.withEvent(logOf([first]), erased).events, [erased]);
  const short = logs.trimmed(logOf(notes(2000)));
  assert.deepEqual(
    [short.events.length, logs.lastSeq(short), short.hasEarlier],
    [1000, 2000, true],
  );
});

test("live text survives repeats, marks a gap, and gives way to the logged words", () => {
  const [start, words] = chain([received("hi"), said("b", "all of it")]);
  const delta = (offset, text) => ({ block_id: "b", offset, text, after: 1 });
  const pieces = [delta(0, "📈 up"), delta(0, "📈 up 2"), delta(2, "up"), delta(9, "today")];
  const log = pieces.reduce(logs.withDelta, logOf([start]));
  assert.equal(log.writing[0].text, "📈 up 2 … today");
  assert.equal(logs.withDelta(log, delta(0, "📈 up 2 % today")).writing[0].text, "📈 up 2 % today");
  assert.deepEqual(logs.withDelta(logs.withEvent(log, words), delta(14, "!")).writing, []);
});

test("an action is proved only by a later event with its very values", () => {
  const has = (seq, values) => logs.hasEvent(logOf(DAY), seq, "approval_settled", values);
  assert.equal(has(6, { by: "ravi", approved: true }), true);
  assert.deepEqual(
    [has(7, {}), has(6, { approved: false }), has(6, { by: "asha" })],
    [false, false, false],
  );
});

test("a timeline can start at any event", () => {
  for (let from = 0; from < DAY.length; from++) {
    const calls = timeline(DAY.slice(from)).filter((row) => row.call?.call_id === "c1");
    assert.deepEqual(
      calls.map((row) => row.state),
      from < 12 ? ["reconciled"] : [],
    );
  }
});

test("a call keeps who approved it and who recorded its outcome", () => {
  const row = timeline(DAY).at(-1);
  assert.deepEqual(
    [row.decision.by, row.finding.by, row.finding.result],
    ["ravi", "asha", "filled 200"],
  );
  assert.match(status.whyNot(timeline(DAY).at(-2)), /had read “stop”$/);
});

test("a call that was approved but never started did not run", () => {
  const [row] = timeline([...DAY.slice(5, 7), DAY.at(-1)]);
  assert.deepEqual(
    [status.callStanding(row).text, status.whyNot(row)],
    ["Did not run", "Its turn ended first"],
  );
});

test("a call that waited moves to the end when it starts", () => {
  const shown = rows(["approval_requested", call("c")], received("note"), [
    "tool_started",
    call("c"),
  ]);
  assert.deepEqual(
    shown.map((row) => row.type),
    ["message", "call"],
  );
});

test("a message is behind the side effects on its receipt, and no others", () => {
  const [a, b, quote] = [call("a"), call("b"), call("q", { side_effects: false })];
  const shown = rows(
    ["tool_started", call("over")],
    ["tool_ended", call("over", { outcome: "ok" })],
    received("thanks"),
    ...[a, b, quote].map((one) => ["tool_started", one]),
    received("stop", { in_flight: [a, b, quote] }),
    received("later", { in_flight: [a], mode: "follow_up" }),
  );
  const behind = shown
    .filter((row) => row.behind)
    .map((row) => row.behind.map((one) => one.call.call_id));
  assert.deepEqual(behind, [[], ["a", "b"], []]);
});

test("a reply is shown only where nothing was said, and continued words are one block", () => {
  const shown = rows(
    ...[
      ["turn_started", {}],
      said("a", "Bou"),
      said("b", "ght.", true),
      ["reply", { text: "Bought." }],
      ENDED,
    ],
    ...[
      ["turn_started", {}],
      ["reply", { text: "Sold." }],
    ],
  );
  assert.deepEqual(
    shown.map((row) => row.text),
    ["Bought.", "Sold."],
  );
});

test("a message that waits is shown however old it is", () => {
  const pending = [3, 8].map((seq) => ({ seq, trigger_id: `m${seq}`, mode: "follow_up" }));
  assert.deepEqual(
    olderWaiting(pending, notes(9).slice(5)).map((row) => row.id),
    ["m3"],
  );
});

test("the log confirms a letter, and tells which came after one that overtook it", () => {
  const letter = (key, overtakenBy = []) => ({ key, overtakenBy, after: 1 });
  const check = (outbox, ...entries) => {
    const { left, late } = settle(outbox, logOf(chain(entries)));
    return [left.map(({ key }) => key), late.map(({ key }) => key)];
  };
  const [buy, stop, halt] = [received("buy"), received("stop"), ["paused", {}]];
  assert.deepEqual(check([letter("buy"), letter("lost")], buy), [["lost"], []]);
  assert.deepEqual(check([letter("buy", ["stop"])], buy, stop), [[], []]);
  assert.deepEqual(check([letter("buy", ["stop"])], stop, buy), [[], ["buy"]]);
  assert.deepEqual(check([letter("buy", ["halt"])], stop, halt, buy), [[], ["buy"]]);
  assert.deepEqual(check([letter("buy", ["halt"])], halt, buy, halt), [[], []]);
});

test("a file that cannot be sent is refused by name", () => {
  const limits = {
    max_attachments: 2,
    max_attachment_bytes: 4096,
    max_text_bytes: 0,
    max_body: 8192,
  };
  const problem = (size, ...others) =>
    fileProblem(
      { name: "a.csv", size },
      others.map((size) => ({ size })),
      limits,
    );
  assert.equal(problem(4096, 2048), "");
  assert.match(problem(0), /“a.csv” .* empty/);
  assert.match(problem(8192), /8 KiB, and this desk takes 4 KiB/);
  assert.match(problem(1, 1, 1), /2 files/);
  assert.match(problem(4096, 2049), /can carry 6 KiB/);
});

test("silence is a lost connection, and an idle desk needs no runner", () => {
  const state = (link, now) => status.linkState({ startedAt: 0, ...link }, now);
  assert.deepEqual(
    [
      state({}, 100),
      state({}, 6000),
      state({ heardAt: 4000 }, 6000),
      state({ heardAt: 4000 }, 10_000),
    ],
    ["connecting", "lost", "live", "lost"],
  );
  assert.equal(status.deskStanding({ needs: [], holds: [], runner: null }).text, "Idle");
});

test("nothing in a name or a value can pass for something else", () => {
  assert.equal(toolOf("mcp__paper__order").label, "paper · order");
  assert.equal(visible("5\u202e00\r\n"), "5\\u{202e}00\\u{d}\n");
  assert.equal(quoted("📈".repeat(70)), `“${"📈".repeat(59)}…”`);
  const shown = fields({ a: "INFY", b: "500", c: 500, d: " ", e: { f: [null] } }).map(
    ([, value]) => value,
  );
  assert.deepEqual(shown, ["INFY", '"500"', "500", '" "', '{"f": [null]}']);
  assert.deepEqual(["{}", "[1]", "not {json"].map(resultOf), ["{}", "[1]", "not {json"]);
});

test("a typed time is read in the desk's zone, and one that does not exist is refused", () => {
  assert.equal(Clock.of("Asia/Kolkata").instant("2027-01-04T09:15"), "2027-01-04T03:45:00.000Z");
  assert.equal(
    Clock.of("America/New_York").instant("2027-03-14T03:30"),
    "2027-03-14T07:30:00.000Z",
  );
  assert.throws(() => Clock.of("America/New_York").instant("2027-03-14T02:30"), /skip/);
});
