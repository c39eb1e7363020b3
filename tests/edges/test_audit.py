"""`midturn audit`: a desk's report."""

import tracemalloc
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import apsw
import pytest

from midturn.audit import Audit, report, verify, write_cloudevents
from midturn.bus import snapshots
from midturn.bus.bus import logs_of
from tests.support.command import midturn
from tests.support.floor import ORDER, order, payloads, png, quote
from tests.support.history import answer, faults, place


async def test_audit_says_what_each_order_had_read_and_what_was_waiting(managed, path):
    async with managed([[quote(hold=True), order(500)], order(50)]) as s:
        await s.during("quote")
        await s.send("make it 50")
        await s.states()
    await midturn("send", s.inbox.name, "never read", "--db", path)
    *findings, summary = (await midturn("audit", s.inbox.name, "--db", path, "--json")).values()
    assert [
        (f["outcome"], *([m["text"] for m in f[side]] for side in ("had_read", "waiting")))
        for f in findings
        if f["type"] == "order"
    ] == [
        ("blocked", ["buy 500 INFY"], ["make it 50"]),
        ("ok", ["buy 500 INFY", "make it 50"], []),
    ]
    assert [f["seconds"] > 0 for f in findings if f["type"] == "delivery"] == [True, True]
    assert [m["text"] for m in summary["unfinished"]] == ["never read"]
    shown = await midturn("audit", s.inbox.name, "--db", path)
    assert (shown.returncode, 'was waiting  asha: "make it 50"' in shown.out) == (0, True)


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("UPDATE midturn_events SET body = replace(body, 'buy 5', 'buy 9')", "match its hash"),
        ("UPDATE midturn_events SET body = replace(body, '\"text\"', '\"x\"')", "match its hash"),
        ("UPDATE midturn_events SET body = '{}' WHERE seq = 2", "is not an event"),
        ("DELETE FROM midturn_events WHERE seq = 3", "straight after event 2"),
        ("DELETE FROM midturn_events WHERE seq < 3", "were not pruned"),
        ("DELETE FROM midturn_events WHERE seq > 3", "ends at event 3"),
    ],
)
async def test_tampering_is_found(desk, path, sql, fault):
    await answer(desk, "buy 5")
    apsw.Connection(path).execute(sql)
    result = await midturn("audit", "equities", "--db", path)
    assert result.returncode in (1, 6)
    assert fault in result.out + result.err


async def test_only_a_head_kept_elsewhere_shows_a_rebuilt_log(desk, path, tmp_path):
    await answer(desk, "buy 5")
    head = (await midturn("audit", "equities", "--db", path)).out.split()[-1]
    await answer(desk, "buy 6")
    await midturn("send", "equities", "buy 9", "--db", (forged := tmp_path / "forged.db"))
    for db, code in [(path, 0), (forged, 1)]:
        assert (await midturn("audit", "equities", "--db", db, "--head", head)).returncode == code


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("UPDATE midturn_blobs SET data = x'00'", "of event 1 does not match its hash"),
        ("DELETE FROM midturn_blobs", "of event 1 is gone"),
    ],
)
async def test_attachments_bytes_are_checked(desk, path, sql, fault):
    await desk.send("this chart", attachments=[png()])
    assert await faults(desk) == []
    apsw.Connection(path).execute(sql)
    (found,) = await faults(desk)
    assert found.endswith(fault)


async def test_snapshot_that_the_log_does_not_add_up_to_is_a_fault(desk, path):
    await desk.send("buy 5")
    state = await logs_of(desk.bus).journal(desk.name).refresh()
    store = "INSERT OR REPLACE INTO midturn_snapshots VALUES ('equities', ?)"
    apsw.Connection(path).execute(store, (snapshots.dump(state),))
    assert await faults(desk) == []
    apsw.Connection(path).execute(store, (snapshots.dump(replace(state, messages={})),))
    assert ["snapshot" in fault for fault in await faults(desk)] == [True]


async def test_report_has_edits_holds_approvals_records_and_cost(managed, path):
    settings = {"timezone": "Asia/Kolkata"}
    async with managed([order(50)], approve=[ORDER], opening=None, settings=settings) as s:
        await s.inbox.pause(reason="lunch", sender="ben")
        await s.inbox.edit((await s.send("buy 500")).trigger_id, "buy 50", sender="ben")
        await s.inbox.resume(sender="ben")
        call_id = (await s.event("approval_requested")).payload["call_id"]
        await s.inbox.record("risk_check", {"headroom": 1200}, sender="risk")
        await s.inbox.approve(call_id, sender="rita")
        ended = await s.event("turn_ended")
    *findings, summary = (await midturn("audit", s.inbox.name, "--db", path, "--json")).values()
    assert [(f["kind"], f["who"], f["text"]) for f in findings[1:] if f["type"] == "step"] == [
        ("paused", "ben", "lunch"),
        ("edited", "ben", "buy 50"),
        ("resumed", "ben", ""),
        ("recorded", "risk", '{"headroom": 1200}'),
        ("approval_settled", "rita", ""),
    ]
    assert [f["approved_by"] for f in findings if f["type"] == "order"] == ["rita"]
    (day,) = summary["days"]
    assert day["day"] == str(ended.created_at.astimezone(ZoneInfo("Asia/Kolkata")).date())
    assert day["cost_usd"] == pytest.approx(ended.payload["cost_usd"])
    shown = (await midturn("audit", s.inbox.name, "--db", path)).out
    expected = [call_id, "approved by  rita", 'in place of "buy 500"', "edited by ben", "Cost on"]
    assert [text for text in expected if text not in shown] == []


async def test_cost_is_added_up_by_the_desks_own_days(desk):
    await answer(desk, "buy 5")
    ended, audit = (await desk.bus.page(desk.name))[0], Audit(timezone="Asia/Kolkata")
    for minute, cost in [(28, 0.1), (29, 0.2), (30, 0.4), (31, None)]:
        at = datetime(2027, 1, 1, 18, minute, tzinfo=UTC)
        audit.feed(replace(ended, created_at=at, payload=ended.payload | {"cost_usd": cost}))
    (summary,) = audit.finish()
    assert [(d.day.day, d.turns, d.cost_usd, d.turns_without_cost) for d in summary.days] == [
        (1, 2, 0.3, 0),
        (2, 2, 0.4, 1),
    ]


async def test_order_lists_all_that_it_had_read_when_its_event_does_not(desk):
    texts = [f"tick {n}" for n in range(40)]
    for text in texts:
        await desk.send(text)
    async with desk.turn() as turn:
        await place(turn, "first")
        await place(turn, "second")
    assert (await payloads(desk, "tool_started"))[1]["had_read_earlier"]
    orders = [f async for f in report(desk.bus, desk.name) if f.type == "order"]
    assert [([m.text for m in o.had_read], o.waiting) for o in orders] == [(texts, [])] * 2


async def test_memory_does_not_grow_with_the_log(desk, tmp_path):
    turns, size = 100, 60_000
    for n in range(turns):
        await desk.send(f"{n} ".ljust(size, "x"))
        async with desk.turn() as turn:
            await place(turn, f"call-{n}")
    tracemalloc.start()
    try:
        with (file := tmp_path / "log.jsonl").open("w") as export:
            async for _ in report(desk.bus, desk.name, on_event=write_cloudevents(export)):
                pass
        assert verify(file).faults == []
        assert tracemalloc.get_traced_memory()[1] < turns * size / 2
    finally:
        tracemalloc.stop()
