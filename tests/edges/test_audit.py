"""`midturn audit` and `midturn prune`."""

import csv
import json
from datetime import UTC, datetime

import apsw
import pytest

from midturn import EventBus, SteeringInbox
from midturn.audit import prune
from midturn.bus.bus import logs_of
from tests.support.command import midturn
from tests.support.floor import order, png, quote


async def answer(inbox, text, **fields):
    await inbox.send(text, **fields)
    async with inbox.turn() as turn:
        turn.reply = "done"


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


async def test_exports_hold_every_event_and_text_stays_text(desk, path, tmp_path):
    texts = ["=cmd|'/c calc'!A1", " \t+1", "@sum", "\uff1d1", 'a "b",\r\nरुको\x1b[2J']
    for text in texts:
        await desk.send(text, sender="-asha")
    audit = "audit", "equities", "--db", path, "--export"
    events = (await midturn(*audit, "cloudevents")).values()
    assert [event["data"]["text"] for event in events] == texts
    assert {(e["specversion"], e["type"]) for e in events} == {("1.0", "midturn.received")}
    assert len({(event["source"], event["id"]) for event in events}) == len(texts)
    await midturn(*audit, "CSV", "-o", (sheet := tmp_path / "log.csv"))
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [json.loads(row["payload"])["text"] for row in rows] == texts
    assert not [
        c for row in rows for c in row.values() if c.lstrip().startswith(tuple("=+-@\uff1d"))
    ]
    assert "\x1b" not in sheet.read_text()
    assert (await midturn(*audit, "csv", "-o", path)).returncode == 2  # it overwrites nothing


async def test_prune_drops_only_settled_history_and_the_rest_verifies(inbox, location):
    await answer(inbox, "old", attachments=[png()])
    await inbox.configure(timezone="Asia/Kolkata")
    await inbox.send("still open", mode="note")
    on_desk = "equities", "--db", location, "--json"
    assert (await midturn("prune", *on_desk, "--before", "2001-01-01")).values() == [{"dropped": 0}]
    image = (await inbox.bus.history("equities"))[0].payload["attachments"][0]
    await midturn("prune", *on_desk, "--before", "2999-01-01", "--yes")
    assert [e.kind for e in await inbox.bus.history("equities")] == ["received", "pruned"]
    assert await logs_of(inbox.bus).store.blob("equities", image["sha256"]) is None
    assert (await midturn("audit", *on_desk)).values()[-1]["faults"] == []
    async with EventBus(location) as reopened:
        desk = await SteeringInbox(reopened, "equities").overview()
    assert ([m.text for m in desk.pending], desk.settings.timezone) == (
        ["still open"],
        "Asia/Kolkata",
    )


async def test_prune_spares_what_a_named_subscriber_has_not_had(desk):
    await desk.pause()
    events = desk.bus.subscribe("equities", name="archive")
    await anext(events)
    await desk.resume()
    await anext(events)
    await answer(desk, "unseen")
    assert await prune(desk.bus, "equities", datetime.now(UTC)) == 1
