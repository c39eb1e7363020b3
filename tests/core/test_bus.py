"""The log and its subscribers, on both stores."""

import asyncio
import hashlib
import sys
import tracemalloc
from contextlib import aclosing
from datetime import UTC, datetime

import pytest
from claude_agent_sdk.testing import run_session_store_conformance

from midturn import EventBus, InvalidInputError, SteeringInbox
from midturn.audit import prune
from midturn.bus.bus import logs_of
from midturn.claude import BusSessionStore
from midturn.rules import controls
from tests.support.floor import event

SENDER = """
import asyncio, sys
from midturn import EventBus, SteeringInbox
async def main(location, me):
    async with EventBus(location) as bus:
        async def send(desk):
            for n in range(25):
                await SteeringInbox(bus, desk).send(f"{n}", sender=me)
        await asyncio.gather(send("shared"), send(me))
asyncio.run(main(*sys.argv[1:]))
"""


async def first(count, events):
    async with asyncio.timeout(60), aclosing(events):
        return [await anext(events) for _ in range(count)]


async def test_processes_share_one_gapless_chain_and_a_subscriber_to_all_misses_nothing(location):
    senders = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", SENDER, location, f"p{n}")
        for n in range(4)
    ]
    async with EventBus(location) as bus:  # all five race to create the store
        seen = await first(200, bus.subscribe())
        assert [await sender.wait() for sender in senders] == [0] * 4
        shared = await bus.history("shared")
    assert [e for e in seen if e.desk == "shared"] == shared
    assert [e.seq for e in shared] == list(range(1, 101))
    assert [e.payload["text"] for e in shared if e.payload["sender"] == "p2"] == [
        *map(str, range(25))
    ]
    hashes = [hashlib.sha256(e.body.encode()).hexdigest() for e in shared]
    assert [e.prev_hash for e in shared] == ["", *hashes[:-1]]


async def test_waiting_subscribers_share_one_read_but_not_its_events(inbox):
    await inbox.send("one")
    followers = [inbox.bus.subscribe("equities") for _ in range(100)]
    await asyncio.gather(*map(anext, followers))
    waiting = asyncio.gather(*map(anext, followers))
    await inbox.send("two", metadata={"tags": ["a"]})
    vandal, *others = await waiting
    vandal.payload["metadata"]["tags"].clear()
    assert all(event.payload["metadata"] == {"tags": ["a"]} for event in others)
    assert (await inbox.pending())[-1].metadata == {"tags": ["a"]}
    assert len({id(event.body) for event in others}) == 1


async def test_stalled_subscribers_hold_a_page_each_however_big_the_events(inbox):
    for _ in range(40):
        await inbox.retract((await inbox.send("x" * 30_000, mode="follow_up")).trigger_id)
    stalled = [read("equities") for read in (inbox.bus.subscribe, inbox.bus.watch) * 5]
    tracemalloc.start()
    try:
        for events in stalled:
            await anext(events)
        assert tracemalloc.get_traced_memory()[0] < len(stalled) * 500_000
    finally:
        tracemalloc.stop()
    for events in stalled[:2]:
        assert [e.seq for e in await first(79, events)] == list(range(2, 81))


@pytest.mark.parametrize("desk_name", ["equities", None])
async def test_subscriber_gets_the_events_that_replace_those_a_failover_lost(
    inbox, location, desk_name
):
    events = inbox.bus.subscribe(desk_name)
    await inbox.send("kept")
    await anext(events)
    waiting = asyncio.create_task(anext(events))
    await asyncio.sleep(0.05)
    await inbox.send("lost")
    await waiting
    await asyncio.sleep(0.3)
    await logs_of(inbox.bus).store.write("DELETE FROM midturn_events WHERE seq = 2")
    await logs_of(inbox.bus).store.write(
        "UPDATE midturn_desks SET seq = 1, hash = (SELECT hash FROM midturn_events WHERE seq = 1)"
    )
    async with EventBus(location) as other:
        await SteeringInbox(other, "equities").send("stop")
    assert [(e.seq, e.payload["text"]) for e in await first(1, events)] == [(2, "stop")]


async def test_history_is_read_backwards_in_pages(inbox):
    for n in range(25):
        await inbox.send("x" * 30_000 * (n > 10) or "short", mode="follow_up")
    seen, pages = [], 0
    while page := await inbox.bus.page("equities", seen[-1].seq if seen else None, limit=12):
        assert len(page) <= 12
        seen, pages = seen + page, pages + 1
    assert seen == (await inbox.bus.history("equities"))[::-1]
    assert pages == 3
    assert await inbox.bus.page("unknown") == []
    for wrong in ({"limit": 0}, {"limit": 1001}, {"before": -1}, {"before": 2**63}):
        with pytest.raises(InvalidInputError, match=next(iter(wrong))):
            await inbox.bus.page("equities", **wrong)


@pytest.mark.parametrize("desk_name", ["equities", None])
async def test_prune_spares_what_a_new_named_subscriber_has_not_had(inbox, desk_name):
    for _ in range(5):
        await inbox.retract((await inbox.send("x")).trigger_id)
    await first(1, inbox.bus.subscribe(desk_name, name="archive"))
    assert await prune(inbox.bus, "equities", datetime.now(UTC)) == 0


@pytest.mark.parametrize(
    "job", ["midturn.stores.tail.Tail.advance", "midturn.stores.leases.LeaseTable.renew"]
)
async def test_unexpected_error_in_a_task_reaches_the_waiters_and_the_exit(path, monkeypatch, job):
    async def broken(*_):
        raise ZeroDivisionError

    monkeypatch.setattr("midturn.bus.leases.RENEW_SECONDS", 0.01)
    bus = await EventBus(path).__aenter__()
    inbox = SteeringInbox(bus, "equities")
    receipt = await inbox.send("hello")
    waiters = [
        inbox.wait(receipt.trigger_id),
        anext(bus.subscribe(after=1)),
        anext(bus.watch("equities", after=1)),
    ]
    monkeypatch.setattr(job, broken)
    with logs_of(bus).leases.holding("runner"):
        outcomes = await asyncio.gather(*waiters, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [ZeroDivisionError] * 3
    with pytest.raises(ZeroDivisionError):
        await bus.__aexit__(None, None, None)


def test_bus_shows_users_only_the_ways_to_read():
    public = {name for name in dir(EventBus()) if not name.startswith("_")}
    assert public == {"desks", "history", "page", "replay", "subscribe", "watch"}


async def test_stalled_subscriber_slows_nobody_and_loses_nothing(inbox):
    await inbox.configure(max_waiting=1000)
    stalled = inbox.bus.subscribe("equities")
    await anext(stalled)
    await asyncio.gather(*(inbox.send(f"n{n}") for n in range(700)))
    assert [e.seq for e in await first(700, stalled)] == list(range(2, 702))
    assert (await first(1, inbox.bus.subscribe("equities", after=450)))[0].seq == 451


async def test_commit_wakes_another_bus_without_polling(inbox, location, monkeypatch):
    monkeypatch.setattr("midturn.bus.changes.POLL_SECONDS", 3600)
    async with EventBus(location) as other:
        for n in range(1, 4):
            waiting = asyncio.create_task(event(SteeringInbox(other, "equities"), "received", n))
            await asyncio.sleep(0.05)
            await inbox.send("wake up")
            assert (await waiting).seq == n


async def test_named_subscriber_gets_again_only_what_it_had_not_finished(inbox):
    await inbox.send("one")
    events = inbox.bus.subscribe(name="ledger")
    await anext(events)
    await inbox.send("two")
    assert (await first(1, events))[0].seq == 2  # and it dies while handling that
    assert (await first(1, inbox.bus.subscribe(name="ledger")))[0].seq == 2
    assert (await first(1, inbox.bus.subscribe(name="another")))[0].seq == 1


async def test_old_desk_opens_from_its_snapshot_to_the_same_state(inbox, location):
    await inbox.send("kept", mode="follow_up", metadata={"a": [1.5, None]})
    for _ in range(60):
        await inbox.retract((await inbox.send("x" * 500)).trigger_id)
    before = await inbox.overview()
    await logs_of(inbox.bus).store.write("DELETE FROM midturn_events WHERE seq < 50")
    async with EventBus(location) as other:
        assert await SteeringInbox(other, "equities").overview() == before


async def test_standby_takes_over_when_the_owner_closes(location):
    async with EventBus(location) as bus:
        standby = SteeringInbox(bus, "equities")

        async def next_text():
            async with standby.turn() as turn:
                return turn.trigger.text

        async with EventBus(location) as other:
            owner = SteeringInbox(other, "equities")
            await owner.send("first")
            async with owner.turn():
                waiting = asyncio.create_task(next_text())
                assert not (await asyncio.wait([waiting], timeout=0.2))[0]
        assert await waiting == "first"  # no model was asked, so it is still open


async def test_session_store_conforms_to_the_sdk(bus):
    async def fresh():
        await logs_of(bus).store.write("DELETE FROM midturn_transcripts")
        return BusSessionStore(bus)

    await run_session_store_conformance(fresh)


async def test_what_a_lookout_runs_shares_the_commit_that_it_saw(bus):
    journal, joined = logs_of(bus).journal("equities"), []

    def lookout(desk):
        if not joined:
            joined.append(journal.run(lambda d: controls.record(d, "saw", {"seq": desk.seq}, "me")))

    journal.lookouts.add(lookout)
    await SteeringInbox(bus, "equities").send("stop")
    assert (joined[0].result().seq, joined[0].result().payload["payload"]) == (2, {"seq": 1})
