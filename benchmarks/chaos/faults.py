"""The faults. Each strikes at some stage of a turn, and the desk must then finish another job."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from benchmarks.chaos.lane import together, until
from benchmarks.chaos.provider import UNREADABLE
from midturn import Floor, SteeringInbox
from midturn.base.tasks import patiently, race
from midturn.bus.journal import LOST_EVENTS
from midturn.bus.leases import LEASE_SECONDS
from midturn.testing import Drop, Fail, Stop

PASSING = [Fail(429), Fail(500), Fail(529), ["I will", Drop()]]
ACCOUNT = [
    Fail(401, "invalid x-api-key"),
    Fail(403),
    Fail(404, "model: not found"),
    Fail(400, "Your credit balance is too low to access the Anthropic API."),
    Fail(400, "You have reached your specified API usage limits."),
    Fail(400, "This organization has been disabled."),
]
TICKS_A_SECOND = 100


@contextmanager
def _timed(lane, what):
    began = time.monotonic()
    yield
    lane.seconds[what].append(time.monotonic() - began)


# Processes


async def kill_runner(lane):
    await lane.standby()
    await lane.get_busy()
    runner = await lane.owner()
    with _timed(lane, "takeover after a kill"):
        runner.signal(signal.SIGKILL)
        await lane.owner(other_than=runner)


async def freeze_runner(lane):
    """It wakes once the desk is taken. If it froze with a lock on the store, it wakes anyway."""
    await lane.standby()
    await lane.get_busy()
    runner = await lane.owner()
    runner.signal(signal.SIGSTOP)
    with suppress(TimeoutError), _timed(lane, "takeover after a freeze"):
        async with asyncio.timeout(LEASE_SECONDS + 2):
            await lane.owner(other_than=runner)
    runner.signal(signal.SIGCONT)


async def kill_cli(lane):
    await lane.get_busy()
    while not (clis := (await lane.owner()).clis()):
        await asyncio.sleep(0.02)
    for pid in clis:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


async def kill_sender(lane):
    """Somewhere between its start and its exit. It then sends again with the same key."""
    await lane.get_busy()
    number = next(lane.numbers)
    command = ["send", lane.inbox.name, f"job {number}.", "--key", str(number), "--sender", "user"]
    sender = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "midturn", *command, "--db", lane.storage.location),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    if lane.rng.random() < 0.5:
        await asyncio.sleep(lane.rng.uniform(0.1, 0.5))
    else:
        await lane.reach("received", (await lane.overview()).seq)
    with suppress(ProcessLookupError):
        sender.kill()
    await sender.wait()
    await lane.send(number, "steer")


# The broker


async def _broker_fills_and(lane, fault):
    number = next(lane.numbers)
    lane.provider.broker_faults[number] = fault
    job = await lane.send(number)
    filled = until(lambda: any(order["qty"] == number for order in lane.orders().values()))
    await race(filled, lane.finish(job))
    if lane.rng.random() < 0.5:  # with no new message to close the gate
        await lane.finish(job)


async def broker_dies(lane):
    await _broker_fills_and(lane, "die")


async def broker_hangs(lane):
    await _broker_fills_and(lane, "hang")


# The provider


async def provider_falters(lane):
    await lane.get_busy()
    lane.provider.failures = lane.rng.sample(PASSING, 2)


async def account_refused(lane):
    await lane.get_busy()
    lane.provider.failures = [lane.rng.choice(ACCOUNT)] * 2


async def message_refused(lane):
    await lane.get_busy()
    (await lane.send(text=f" {UNREADABLE}")).unreadable = True


async def history_refused(lane):
    await lane.recover()
    await lane.get_busy()
    lane.provider.spoils_history = True


async def output_limit(lane):
    """The CLI asks three more times before it gives up."""
    await lane.get_busy()
    lane.provider.failures = [["I will", Stop("max_tokens")]] * 4


async def lossy_compaction(lane):
    await lane.get_busy()
    lane.provider.context_is_full = True


# Halts


async def halt(lane, timed_as="halt"):
    await lane.get_busy()
    await lane.send(mode=lane.rng.choice(["steer", "follow_up"]))
    with _timed(lane, timed_as):
        await patiently(lambda: lane.inbox.halt(reason="limit breached", sender="risk"))
    await lane.stay_halted()
    await patiently(lambda: lane.inbox.resume(sender="risk"))


async def busy_feed(lane):
    """A job must finish, and a halt land, while another connection writes to the desk."""
    inbox = SteeringInbox(lane.storage.feed_bus, lane.inbox.name)

    async def feed():
        while True:
            tick = patiently(lambda: inbox.send("1520", source="prices", mode="note", replaces="X"))
            await asyncio.gather(tick, asyncio.sleep(1 / TICKS_A_SECOND))

    async def work():
        await lane.recover()
        await halt(lane, "halt under a feed")

    await race(feed(), work())


# The store


async def full_disk(lane):
    await lane.get_busy()
    await lane.storage.fill()


async def crash_postgres(lane):
    await lane.get_busy()
    await lane.storage.crash()


# All desks at once


async def halt_floor(lanes):
    floor = Floor(lanes[0].storage.bus)
    await together(lane.get_busy() for lane in lanes)
    await patiently(lambda: floor.halt(reason="market closed", sender="risk"))
    await together(lane.stay_halted() for lane in lanes)
    await patiently(lambda: floor.resume(sender="risk"))


async def failover(lanes):
    """The copy shows each desk with a job yet to be ordered, and lacks the job after it."""

    async def go_on(lane):
        lane.provider.awake.set()
        (await lane.get_busy()).lost = True

    def held(desk):
        return LOST_EVENTS in [hold.reason for hold in desk.holds]

    async def come_back(lane):
        with _timed(lane, "halt after a failover"):
            await lane.overview(held)
        while held(await lane.overview()):  # each process that saw a lost event halts the desk
            await lane.stay_halted()
            await patiently(lambda: lane.inbox.resume(sender="midturn"))
            await race(lane.finish(await lane.send()), lane.overview(held))

    for lane in lanes:
        lane.provider.awake.clear()
    await together(lane.get_busy("turn_started") for lane in lanes)
    async with lanes[0].storage.failing_over():
        await together(map(go_on, lanes))
    await together(map(come_back, lanes))


OF_ONE_DESK = [
    *(kill_runner, freeze_runner, kill_cli, kill_sender, broker_dies, broker_hangs),
    *(provider_falters, account_refused, message_refused, history_refused, output_limit),
    *(lossy_compaction, halt, busy_feed, full_disk, crash_postgres),
]
OF_ALL_DESKS = [halt_floor, failover]
NEED_POSTGRES = [crash_postgres, failover]
