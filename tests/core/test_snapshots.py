"""A snapshot only saves time. Whatever is wrong with it, the log decides."""

from datetime import UTC, datetime

import pytest

from midturn import EventBus, LogDamagedError
from midturn.audit import prune
from midturn.audit.erasing import erase
from midturn.bus import snapshots
from midturn.bus.bus import logs_of
from midturn.rules.state import DeskState


async def churn(inbox):
    for _ in range(8):
        await inbox.retract((await inbox.send("x" * 3000)).trigger_id)


async def loaded(location):
    async with EventBus(location) as bus:
        return await logs_of(bus).journal("equities").refresh()


def damaged(snapshot):
    state = snapshots.load(snapshot)
    yield snapshot[:20]
    yield snapshot.replace("Asia/Kolkata", "Europe/Paris")
    yield "3" + snapshot[1:]
    yield snapshots.dump(DeskState("equities", state.seq, "another log's hash"))
    yield snapshots.dump(DeskState("equities", state.seq + 1000, state.hash))


@pytest.mark.parametrize("past", ["whole", "pruned", "erased"])
async def test_log_stands_in_for_a_bad_snapshot(inbox, location, past):
    bus, store = inbox.bus, logs_of(inbox.bus).store
    await churn(inbox)
    if past == "erased":
        await erase(bus, "equities", "asha")
    await inbox.configure(timezone="Asia/Kolkata")
    await inbox.pause()
    await churn(inbox)
    if past == "pruned":
        assert await prune(bus, "equities", datetime.now(UTC))
    await inbox.send("still waiting")
    truth, snapshot = (
        await logs_of(bus).journal("equities").refresh(),
        await store.snapshot("equities"),
    )
    assert await snapshots.agrees(store, "equities")
    for bad in damaged(snapshot):
        await store.write("UPDATE midturn_snapshots SET state = $1", bad)
        assert await loaded(location) == truth
        assert not await snapshots.agrees(store, "equities")


async def test_forged_snapshot_does_not_agree_with_the_log(inbox):
    await inbox.pause()
    await churn(inbox)
    store = logs_of(inbox.bus).store
    real = snapshots.load(await store.snapshot("equities"))
    forged = snapshots.dump(DeskState("equities", real.seq, real.hash))
    await store.write("UPDATE midturn_snapshots SET state = $1", forged)
    assert not await snapshots.agrees(store, "equities")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM midturn_events WHERE seq = 1",
        "DELETE FROM midturn_events WHERE seq = 2",
        "DELETE FROM midturn_events WHERE seq = 3",
        "UPDATE midturn_desks SET hash = 'another'",
    ],
)
async def test_log_with_a_hole_is_refused(inbox, location, damage):
    for _ in range(3):
        await inbox.send("x")
    await logs_of(inbox.bus).store.write(damage)
    with pytest.raises(LogDamagedError, match="equities"):
        await loaded(location)
