"""What released versions stored. Add a fixture for each new format, and never change an old one.

Each holds a scripted turn with a correction, its transcript trimmed to the messages, a snapshot, a
named subscriber, a waiting image and a pause. Format 2 adds a pin, a timer and a record. In the
pruned ones, a setting and a pause are left only in the snapshot.
"""

import asyncio
import shutil
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from subprocess import CalledProcessError

import apsw
import pytest

from midturn import (
    EventBus,
    LogDamagedError,
    SteeringInbox,
    StoreFormatError,
    StoreUnavailableError,
)
from midturn.audit import Audit
from midturn.bus import snapshots
from midturn.bus.bus import logs_of
from midturn.claude import Desk
from midturn.testing import ScriptedModel
from tests.support.floor import running

FIXTURES = Path(__file__).parents[1] / "fixtures"
HEADS = {
    "format-1.sqlite": "24:2447d5f0734e2e0f762401c1acc49219ec2c117bf92b65cdc021082e6c44e1c3",
    "format-1.sql": "24:e461626d494bc0dcae0f7eed1301664d6a099b8a57af7fe73f11139cefc9216d",
    "format-2.sqlite": "29:64d57280857a06b49ed519e68aae639a0023b56ee100da0aed9b78d046ed38c6",
    "format-2.sql": "29:8b7e07c69eccb6a5537038140ccf6b4bbe30b320e9327279cbf45428879d5bfc",
}


class SQLiteFile:
    ending = "sqlite"

    def __init__(self, folder):
        self.location, self.fresh = str(folder / "old.db"), str(folder / "fresh.db")

    def load(self, fixture):
        return shutil.copyfile(FIXTURES / f"{fixture}.sqlite", self.location)

    def sql(self, statement, location=None):
        with closing(apsw.Connection(location or self.location)) as db:
            return db.execute(statement).fetchall()

    def schema(self, location):
        """SQLite keeps each table's text as it was altered, so tables are compared by column."""
        others = "SELECT name, sql FROM sqlite_schema WHERE type != 'table' ORDER BY name"
        columns = """SELECT t.name, t.wr, c.* FROM pragma_table_list t, pragma_table_info(t.name) c
            WHERE t.name LIKE 'midturn%' ORDER BY t.name, c.cid"""
        return [self.sql(query, location) for query in (others, columns, "PRAGMA user_version")]


class Database:
    ending = "sql"

    def __init__(self, server):
        self.server, self.schema = server, server.schema
        self.location, self.fresh = server.new_database(), server.new_database()

    def load(self, fixture):
        self.server.restore(self.location, (FIXTURES / f"{fixture}.sql").read_bytes())
        return self.location

    def sql(self, statement):
        return self.server.psql(self.location, "-c", statement)


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, tmp_path):
    if request.param == "sqlite":
        return SQLiteFile(tmp_path)
    return Database(request.getfixturevalue("server"))


async def opened(location):
    async with EventBus(location):
        pass


@pytest.mark.parametrize(("fixture", "name"), [("format-1", "EQUITIES"), ("format-2", "Equities")])
async def test_released_format_opens_whole_and_its_desk_goes_on(old, fixture, name):
    location = old.load(fixture)
    async with ScriptedModel(["A teal square."]) as model, EventBus(location) as bus:
        inbox = SteeringInbox(bus, name)
        repeat = await inbox.send("buy 500 INFY", sender="asha", key="click-17")
        assert (await inbox.status(repeat.trigger_id)).reply == "Bought 50."
        assert (await anext(bus.subscribe(name, name="compliance"))).payload["sender"] == "ben"
        desk = await inbox.overview()
        assert (desk.paused, desk.settings.timezone) == (True, "Asia/Kolkata")
        await inbox.resume()
        async with running(Desk(inbox, model.options()).run()):
            assert (await inbox.wait(desk.pending[0].trigger_id)).reply == "A teal square."
        told = model.requests[0].text
        assert [told.count(t) for t in ("> make it 50, रुको", "FILLED-50", "base64")] == [1] * 3
        assert "desk's log" not in told  # the transcript was enough
        if fixture == "format-2":
            assert [pin.text for pin in desk.pins] == ["never more than 100"]
            assert (desk.pending[1].not_before.year, told.count("never more than")) == (2999, 1)
        audit = Audit(HEADS[f"{fixture}.{old.ending}"])
        for event in await bus.history(name):
            audit.feed(event)
        assert [summary.faults for summary in audit.finish()] == [[]]


async def test_upgrade_gives_the_fresh_schema_and_changes_no_event(old):
    old.load("format-1")
    events = old.sql(every_event := "SELECT * FROM midturn_events ORDER BY position")
    await asyncio.gather(*(opened(old.location) for _ in range(3)), opened(old.fresh))
    assert old.sql(every_event) == events
    assert old.schema(old.location) == old.schema(old.fresh)


async def test_upgrade_waits_for_the_runners_of_format_1(old):
    before = old.schema(old.load("format-1"))
    old.sql("INSERT INTO midturn_leases VALUES ('desk-host:7', 1e11)")
    with pytest.raises(StoreFormatError, match=r"older midturn runs on it \(desk-host:7\)"):
        await opened(old.location)
    assert old.schema(old.location) == before
    old.sql("UPDATE midturn_leases SET expires_at = 0")
    await opened(old.location)


async def test_upgrade_that_fails_midway_leaves_format_1(old):
    old.load("format-1")
    old.sql("CREATE TABLE midturn_folders (theirs TEXT)")
    before = old.schema(old.location)
    with pytest.raises(StoreUnavailableError, match="midturn_folders"):
        await opened(old.location)
    assert old.schema(old.location) == before


async def test_statement_by_which_format_1_appends_fails_after_the_upgrade(old):
    append = {
        "sqlite": "INSERT INTO midturn_events (desk, seq, hash, body) VALUES ('new', {}, 'h', '')",
        "sql": "UPDATE midturn_clock SET position = position + {}",
    }[old.ending]
    old.load("format-1")
    old.sql(append.format(1))
    await opened(old.location)
    with pytest.raises((apsw.ConstraintError, CalledProcessError)):
        old.sql(append.replace("'h'", "'h2'").format(2))


async def test_what_format_1_pruned_outlives_the_upgrade_and_a_damaged_snapshot(old):
    async def look():
        async with EventBus(old.location) as bus:
            desk = await SteeringInbox(bus, "metals").overview()
            return desk.paused, desk.settings.timezone, [m.text for m in desk.pending]

    old.load("format-1-pruned")
    assert await look() == (as_it_was := (True, "Asia/Kolkata", ["sell silver", "and copper"]))
    async with EventBus(old.location) as bus:
        inbox = SteeringInbox(bus, "metals")
        for _ in range(10):
            await inbox.retract((await inbox.send("x" * 3000)).trigger_id)
        assert await logs_of(bus).store.snapshot("metals")
        assert await snapshots.agrees(logs_of(bus).store, "metals")
    old.sql("UPDATE midturn_snapshots SET state = 'cut'")
    assert await look() == as_it_was
    old.sql("UPDATE midturn_origins SET state = replace(state, 'true', 'false')")
    with pytest.raises(LogDamagedError, match="metals"):
        await look()


async def test_desk_from_format_1_matches_in_any_case(old):
    async with EventBus(old.load("format-1")) as bus:
        inboxes = [SteeringInbox(bus, name) for name in ("equities", "Equities", "EQUITIES")]
        receipts = await asyncio.gather(*(i.send("x") for i in inboxes for _ in range(3)))
        assert sorted(receipt.seq for receipt in receipts) == list(range(25, 34))
        assert (
            {e.desk for e in await bus.history("eQuities")} == {*await bus.desks()} == {"equities"}
        )
        assert len({logs_of(bus).marker(inbox.name) for inbox in inboxes}) == 1


async def test_event_from_a_newer_version_asks_for_an_upgrade(inbox):
    await inbox.send("x")
    (event,), store = await inbox.bus.history("equities"), logs_of(inbox.bus).store
    body = event.body.replace('"received"', '"teleported"')
    await store.write("UPDATE midturn_events SET body = $1", body)
    with pytest.raises(LogDamagedError):
        await inbox.bus.history("equities")
    await store.write("UPDATE midturn_events SET hash = $1", sha256(body.encode()).hexdigest())
    with pytest.raises(StoreFormatError, match="Upgrade midturn"):
        await inbox.bus.history("equities")
