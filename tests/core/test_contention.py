"""No writer can keep another out of a desk."""

import asyncio
import threading
import time
from contextlib import ExitStack

import pytest

from midturn import EventBus, InvalidInputError, SteeringInbox
from midturn.bus.bus import logs_of
from midturn.rules import holds
from midturn.stores.line import Place
from tests.support import postgres
from tests.support.floor import running


async def feed(bus):
    inbox = SteeringInbox(bus, "fed")
    while True:
        await inbox.retract((await inbox.send("tick", mode="note", source="feed")).trigger_id)


def make_strict(server, url):
    setting = "SET default_transaction_isolation = serializable"
    server.psql(url, "-c", f"ALTER DATABASE {url.rpartition('/')[2]} {setting}")


async def tries(bus, rule):
    """How often a rule has to decide."""
    count = 0

    def counted(d):
        nonlocal count
        count += 1
        rule(d)

    async with asyncio.timeout(20):
        await logs_of(bus).journal("fed").run(counted)
    return count


def halt(d):
    holds.halt(d, "stop", "asha")


@pytest.mark.parametrize("way", ["direct", "strict", "pgbouncer"])
async def test_distant_stop_and_read_get_past_two_feeds(server, way):
    url = server.new_database()
    with ExitStack() as stack:
        if way == "strict":
            make_strict(server, url)
        elif way == "pgbouncer":
            if not postgres.PGBOUNCER:
                pytest.skip("PgBouncer is not installed")
            url = stack.enter_context(server.bouncer(url))
        async with (
            postgres.relay(url, delay=0.01) as distant,
            EventBus(url) as one,
            EventBus(url) as two,
            EventBus(distant.url) as far,
            running(feed(one)) as first,
            running(feed(two)) as second,
        ):
            await anext(one.subscribe("fed", after=20))
            assert await tries(far, lambda d: None) <= 2
            assert await tries(far, halt) <= 5
            assert await tries(far, lambda d: None) <= 2
            assert (first.done(), second.done()) == (False, False)


async def test_slow_rule_gets_past_a_feed(location):
    async def keep_feeding():
        async with EventBus(location) as bus, running(feed(bus)):
            await asyncio.to_thread(done.wait)

    def slow_halt(d):
        time.sleep(0.6)  # longer than a first turn lasts
        halt(d)

    done = threading.Event()
    async with EventBus(location) as bus:
        feeding = asyncio.create_task(asyncio.to_thread(asyncio.run, keep_feeding()))
        try:
            await anext(bus.subscribe("fed", after=20))
            assert await tries(bus, slow_halt) <= 5
        finally:
            done.set()
            await feeding


async def test_writer_that_freezes_in_its_turn_delays_one_desk_briefly(bus):
    await Place(logs_of(bus).store, "fed").wait_for_turn()
    async with asyncio.timeout(5):
        held_up = asyncio.create_task(SteeringInbox(bus, "fed").send("stop"))
        await SteeringInbox(bus, "other").send("x")
        assert not held_up.done()
        await held_up


async def test_many_writers_lose_nothing_and_leave_no_place_taken(location):
    async def send_all():
        async with EventBus(location) as bus:
            inbox = SteeringInbox(bus, "fed")
            return [(await inbox.send("x", key=f"{k}" if k % 2 else None)).seq for k in range(12)]

    seqs = await asyncio.gather(*(send_all() for _ in range(5)))
    assert sorted({seq for own in seqs for seq in own}) == list(range(1, 5 * 6 + 6 + 1))
    async with EventBus(location) as bus:
        assert not await logs_of(bus).store.read("SELECT * FROM midturn_line")


async def test_strict_isolation_behind_a_pooler_is_refused_with_the_cure(server):
    if not postgres.PGBOUNCER:
        pytest.skip("PgBouncer is not installed")
    make_strict(server, url := server.new_database())
    with server.bouncer(url) as pooled, pytest.raises(InvalidInputError, match="ALTER ROLE"):
        await EventBus(pooled).__aenter__()
