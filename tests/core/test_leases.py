"""Telling whether a runner is alive, with real processes and a real server."""

import asyncio
import os
import shutil
import signal
import sys
from contextlib import asynccontextmanager, suppress

import pytest

from midturn import EventBus, StoreUnavailableError
from midturn.bus.bus import logs_of
from midturn.bus.leases import RECOVERY_SECONDS
from midturn.stores.leases import LeaseTable
from tests.support import postgres
from tests.support.floor import running

HOLDER = """
import asyncio, sys
from midturn import EventBus
from midturn.bus import leases
from midturn.bus.bus import logs_of
async def main(location, seconds):
    leases.LEASE_SECONDS, leases.RENEW_SECONDS = float(seconds), 0.1
    async with EventBus(location) as bus:
        with logs_of(bus).leases.holding("runner"):
            await logs_of(bus).leases.ensure("runner")
            await asyncio.create_subprocess_exec("sleep", "600")  # outlives us, as a CLI does
            await asyncio.Future()
asyncio.run(main(*sys.argv[1:]))
"""


async def until(ready):
    async with asyncio.timeout(20):
        while not await ready():
            await asyncio.sleep(0.02)


async def is_watched(bus):
    """Whether the runner's death would be seen before its lease runs out."""
    return any(lease.process for lease in await LeaseTable(logs_of(bus).store).of(["runner"]))


async def is_alive(bus):
    return not await logs_of(bus).leases.lapsed("runner")


async def is_dead(bus):
    return not await is_alive(bus)


@asynccontextmanager
async def holder(bus, location, lease_seconds=3600):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLDER, location, str(lease_seconds), start_new_session=True
    )
    try:
        await until(lambda: is_alive(bus))
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


@asynccontextmanager
async def never_thought_dead(bus):
    """Ask as a standby does, only more often."""

    async def ask():
        while True:
            with suppress(StoreUnavailableError):
                assert not await is_dead(bus)
            await asyncio.sleep(0.01)

    async with running(ask()):
        yield


async def test_death_is_seen_long_before_the_lease_ends_also_by_a_process_started_later(
    bus, location
):
    async with holder(bus, location) as process:
        await until(lambda: is_watched(bus))
        assert not await is_dead(bus)
        process.kill()
        await until(lambda: is_dead(bus))
        async with EventBus(location) as later:
            with logs_of(later).leases.holding("successor"):
                await logs_of(later).leases.ensure("successor")
                living = await logs_of(later).leases.living(["runner", "successor"])
                assert living.runners == {"successor"}


async def test_frozen_runner_is_given_up_when_its_lease_ends(server):
    url = server.new_database()  # on SQLite it could freeze in a commit
    async with EventBus(url) as bus, holder(bus, url, lease_seconds=0.5) as process:
        process.send_signal(signal.SIGSTOP)
        await until(lambda: is_dead(bus))


async def test_runner_outlives_the_removal_of_the_folder_of_pipes(desk, path):
    async with holder(desk.bus, path):
        await until(lambda: is_watched(desk.bus))
        async with never_thought_dead(desk.bus):
            shutil.rmtree(f"{path}-wake")
            await asyncio.sleep(0.3)


async def test_runner_outlives_the_loss_of_its_connections(server, monkeypatch):
    monkeypatch.setattr("midturn.stores.notifier.GRACE_SECONDS", 2)  # for a busy machine
    url = server.new_database()
    async with EventBus(url) as bus, holder(bus, url) as process:
        await until(lambda: is_watched(bus))
        async with never_thought_dead(bus):
            cut = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
            assert await asyncio.to_thread(server.psql, url, "-c", cut)
            await asyncio.sleep(2.5)
        await until(lambda: is_watched(bus))
        process.kill()
        await until(lambda: is_dead(bus))


async def test_runner_outlives_a_restart_of_postgres_that_is_longer_than_its_lease(needs_postgres):
    with postgres.Postgres() as own:
        url = own.new_database()
        async with (
            EventBus(url) as bus,
            holder(bus, url, lease_seconds=1.5) as process,
            never_thought_dead(bus),
        ):
            await asyncio.to_thread(own.stop)
            process.send_signal(signal.SIGSTOP)  # so that the standby is the first one back
            await asyncio.sleep(1.5)
            await asyncio.to_thread(own.start)
            await asyncio.sleep(0.5)
            process.send_signal(signal.SIGCONT)
            await asyncio.sleep(RECOVERY_SECONDS)


@pytest.mark.skipif(not postgres.PGBOUNCER, reason="PgBouncer is not installed")
async def test_behind_pgbouncer_only_the_lease_counts(server):
    url = server.new_database()
    with server.bouncer(url) as pooled:
        async with EventBus(url) as bus, holder(bus, pooled, lease_seconds=1.5) as process:
            await asyncio.sleep(0.5)
            assert not await is_watched(bus)
            assert not await is_dead(bus)
            process.kill()
            await until(lambda: is_dead(bus))
