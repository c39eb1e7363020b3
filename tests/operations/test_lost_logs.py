"""A log that is lost, split or set back must not go on giving receipts."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from midturn import EventBus, SteeringInbox, StoreUnavailableError
from midturn.audit import Audit
from midturn.base.tasks import patiently
from midturn.bus.bus import logs_of
from midturn.bus.journal import LOST_EVENTS
from tests.support import floor, postgres

SENDER = """
import asyncio, os, sqlite3, sys, threading
from contextlib import closing
from midturn import EventBus, SteeringInbox
path, desk = sys.argv[1:]
def look():
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        db.execute("SELECT count(*) FROM midturn_events").fetchall()
def keep_dropping_locks():
    while True:
        os.close(os.open(path + "-shm", os.O_RDONLY))
async def main():
    async with EventBus(path) as bus:
        inbox = SteeringInbox(bus, desk)
        await inbox.configure(max_waiting=1000)
        for order in sys.stdin:
            if order == "look\\n":
                look()
            elif order == "keep dropping locks\\n":
                threading.Thread(target=keep_dropping_locks, daemon=True).start()
            else:
                for _ in range(int(order)):
                    await inbox.send("x")
            print("done", flush=True)
        os._exit(0)
asyncio.run(main())
"""


def host(path, desk):
    """A process that does as it is told, and dies without closing the store."""
    command = [sys.executable, "-c", SENDER, path, desk]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def tell(order, *hosts):
    for each in hosts:
        print(order, file=each.stdin, flush=True)
    assert [each.stdout.readline() for each in hosts] == ["done\n"] * len(hosts)


@pytest.mark.skipif(sys.platform != "linux", reason="needs locks that belong to an open file")
async def test_look_through_the_standard_sqlite3_splits_nothing(path):
    with host(path, "equities") as runner:
        tell(1, runner)
        tell("look", runner)
        async with EventBus(path) as bus:
            await SteeringInbox(bus, "equities").send("stop")
        tell(20, runner)
    async with EventBus(path) as bus:
        assert len(await SteeringInbox(bus, "equities").pending()) == 22


async def test_locks_dropped_during_commits_lose_nothing(path):
    with host(path, "one") as one, host(path, "two") as two:
        tell("keep dropping locks", one)
        tell(300, one, two)
    async with EventBus(path) as bus:
        assert await logs_of(bus).store.read("PRAGMA integrity_check") == [("ok",)]
        assert [len(await bus.history(desk)) for desk in ("one", "two")] == [301, 301]


@pytest.mark.parametrize(
    ("accident", "word"),
    [
        (lambda path, _: os.remove(path), "desks.db was deleted"),
        (lambda path, _: os.remove(f"{path}-wal"), "desks.db-wal was deleted"),
        (lambda path, _: os.remove(f"{path}-shm"), "desks.db-shm was deleted"),
        (lambda path, old: os.replace(old, path), "desks.db was replaced"),
        (lambda path, old: subprocess.run(["cp", old, path], check=True), "was overwritten"),
    ],
)
async def test_file_that_goes_while_it_is_open_gives_errors(path, accident, word):
    async with EventBus(path) as bus:
        await SteeringInbox(bus, "equities").send("backed up")
    old = shutil.copy(path, f"{path}.old")
    async with EventBus(path) as bus:
        inbox = SteeringInbox(bus, "equities")
        await inbox.send("later")
        accident(path, old)
        await asyncio.sleep(0.15)
        for attempt in (inbox.send("stop"), inbox.halt(), bus.desks()):
            with pytest.raises(StoreUnavailableError, match=word):
                await attempt


async def test_checkpoints_by_others_are_no_accident(path):
    async with EventBus(path) as bus, EventBus(path) as other:
        inbox, until = SteeringInbox(bus, "equities"), time.monotonic() + 0.5

        async def checkpoint(mode):
            while time.monotonic() < until:
                await logs_of(other).store.write(f"PRAGMA wal_checkpoint({mode})")

        async def send():
            while time.monotonic() < until:
                await inbox.retract((await inbox.send("x")).trigger_id)
                await bus.desks()

        await asyncio.gather(checkpoint("PASSIVE"), checkpoint("TRUNCATE"), send())
    assert not Path(f"{path}-wal").exists()


@pytest.fixture(scope="module")
def primary(needs_postgres):
    with postgres.Postgres() as running:
        yield running


async def test_failover_halts_the_desks_that_lost_events_and_no_other(primary):
    async with postgres.relay(primary.new_database()) as link, EventBus(link.url) as bus:
        since = {"shorter": 0, "as-long": 1, "longer": 2, "far-longer": 250, "whole": 1, "new": 0}
        inboxes = {name: SteeringInbox(bus, name) for name in since}
        for name in since.keys() - {"new"}:
            await inboxes[name].configure(max_waiting=1000)
        with primary.replica() as replica:
            for name in since.keys() - {"whole"}:
                await inboxes[name].send("lost")
            link.switch(replica.port)
            async with EventBus(link.url) as other:
                for name, count in since.items():
                    inbox = SteeringInbox(other, name)
                    await asyncio.gather(*(inbox.send("since") for _ in range(count)))
            for name, inbox in inboxes.items():
                await inbox.send("after")
                desk, events = await inbox.overview(), await bus.history(name)
                assert [h.reason for h in desk.holds] == [LOST_EVENTS] * (name != "whole")
                assert desk.pending[-1].text == "after"
                audit = Audit()
                for event in events:
                    audit.feed(event)
                assert [summary.faults for summary in audit.finish()] == [[]]


async def test_stop_after_a_failover_keeps_the_order_in(primary):
    script = [[floor.quote(hold=True), floor.order(500)]]
    async with postgres.relay(primary.new_database()) as link, floor.scene(link.url, script) as s:
        await s.during("quote")
        with primary.replica() as replica:
            await s.send("tick", mode="note")  # the one commit that the replica lacks
            link.switch(replica.port)
            async with EventBus(link.url) as other:
                frontend = SteeringInbox(other, s.inbox.name)
                await frontend.send("stop")
                await floor.event(frontend, "paused", by="midturn")  # with no call to prompt it
                s.broker.go.set()
                await floor.event(frontend, "turn_ended")
                assert s.broker.orders == []
                await frontend.resume(sender="midturn")
                assert (await floor.final(frontend, await frontend.send("ok?"))).state == "answered"
            s.task.cancel()
            await asyncio.wait([s.task])


async def resume_after_failover(s):
    """The desk must be held, and then work again. Its runner stops while the copy is still up."""
    try:
        assert [hold.by for hold in (await patiently(s.inbox.overview)).holds] == ["midturn"]
        await s.inbox.resume(sender="midturn")
        assert (await floor.final(s.inbox, await s.inbox.send("ok?"))).state == "answered"
    finally:
        s.task.cancel()
        await asyncio.wait([s.task])


async def test_turn_whose_end_was_lost_ends_again(primary):
    script = [floor.quote(hold=True)]
    async with postgres.relay(primary.new_database()) as link, floor.scene(link.url, script) as s:
        await s.during("quote")
        with primary.replica() as replica:
            s.broker.go.set()
            await s.event("turn_ended")
            link.switch(replica.port)
            await resume_after_failover(s)


@pytest.mark.parametrize("copied", ["in a turn", "between turns"])
async def test_message_that_was_lost_leaves_the_conversation_too(primary, copied):
    """The halt cannot cancel it, so a model that still had it would go on to act on it."""
    script = ["hello", floor.quote(hold=True), [asyncio.Event(), "never"]]
    async with postgres.relay(primary.new_database()) as link, floor.scene(link.url, script) as s:
        await s.states()
        s.broker.go.clear()
        if copied == "in a turn":
            await s.inbox.send("get a price")
            await s.during("quote")
        with primary.replica() as replica:
            await s.inbox.send("sell 900")
            s.broker.go.set()
            await s.model.request(2)
            link.switch(replica.port)
            await resume_after_failover(s)
            assert "> buy 500" in s.conversation
            assert "sell 900" not in s.conversation
