"""The log and its subscribers, on both stores."""

import asyncio
import hashlib
import sys
from contextlib import aclosing

from claude_agent_sdk.testing import run_session_store_conformance

from midturn import EventBus, SteeringInbox
from midturn.bus.bus import logs_of
from midturn.claude import BusSessionStore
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


async def test_waiting_subscribers_share_one_read(inbox):
    await inbox.send("one")
    followers = [inbox.bus.subscribe("equities") for _ in range(100)]
    await asyncio.gather(*map(anext, followers))
    waiting = asyncio.gather(*map(anext, followers))
    await inbox.send("two")
    assert len({id(event) for event in await waiting}) == 1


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
                await owner.send("second")
                assert not (await asyncio.wait([waiting], timeout=0.2))[0]
        assert await waiting == "second"


async def test_session_store_conforms_to_the_sdk(bus):
    async def fresh():
        await logs_of(bus).store.write("DELETE FROM midturn_transcripts")
        return BusSessionStore(bus)

    await run_session_store_conformance(fresh)
