"""A desk with two runner processes, and a note of all that was done to it."""

import asyncio
import itertools
import math
import random
import signal
import time
from collections import defaultdict
from contextlib import aclosing, suppress
from dataclasses import dataclass

from midturn import Receipt, SteeringInbox
from midturn.base.tasks import patiently
from tests.support import runner_process

STAGES = ("received", "turn_started", "delivered", "tool_started", "tool_ended", "turn_ended")


@dataclass
class Job:
    receipt: Receipt
    accepted_at: float
    unreadable: bool = False
    lost: bool = False
    """It was sent after the copy that a failover moved to."""


@dataclass
class Halt:
    at: float
    """When its sender knew that it stood."""
    in_flight: set[str]
    seen_at: float
    """When `in_flight` was read."""
    lifted_at: float = math.inf


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


async def together(jobs):
    async with asyncio.TaskGroup() as group:
        for job in jobs:
            group.create_task(job)


class Lane:
    def __init__(self, name, seed, storage, model, journal):
        self.storage, self.model, self.provider = storage, model, model.script
        self.inbox, self.rng = SteeringInbox(storage.bus, name), random.Random(f"{seed}{name}")
        self.numbers, self.jobs, self.halts, self.wrong = itertools.count(1), {}, [], []
        self.seconds = defaultdict(list)
        self._journal, self._runners = journal, []

    def orders(self):
        return runner_process.orders(self._journal)

    # Runners

    def _keep_two_runners(self):
        for runner in [runner for runner in self._runners if runner.process.poll() is not None]:
            # One that starts while the store is down is right to give up.
            if runner.started and runner.process.returncode != -signal.SIGKILL:
                self.wrong.append(f"a runner ended by itself: {runner.errors()[-2000:]}")
            self._runners.remove(runner)
            runner.close()
        while len(self._runners) < 2:
            place = self.storage.location, self.inbox.name, self.model.url, self._journal
            self._runners.append(runner_process.RunnerProcess(*place, reconcile=True, remote=True))

    async def _poll(self, read, wanted):
        while not wanted(value := await patiently(read)):
            self._keep_two_runners()
            await asyncio.sleep(0.05)
        return value

    async def overview(self, wanted=bool):
        return await self._poll(self.inbox.overview, wanted)

    async def owner(self, *, other_than=None):
        def of(desk):
            running = (r for r in self._runners if r is not other_than and r.process.poll() is None)
            return next((r for r in running if f":{r.pid}:" in (desk.runner or "")), None)

        return of(await self.overview(of))

    async def standby(self):
        """Wait for both runners, so that a takeover's time is not that of starting Python."""
        self._keep_two_runners()
        await self.overview(lambda _: all(runner.started for runner in self._runners))

    def close(self):
        for runner in self._runners:
            runner.close()

    # Jobs

    async def send(self, number=None, mode=None, text=""):
        number, mode = (
            number or next(self.numbers),
            mode or self.rng.choice(["steer"] * 2 + ["now"]),
        )
        receipt = await patiently(
            lambda: self.inbox.send(f"job {number}.{text}", key=str(number), mode=mode)
        )
        self.jobs[number] = Job(receipt, time.monotonic())
        return self.jobs[number]

    async def reach(self, stage, after):
        """Wait for an event of that kind or the end of the turn, and perhaps a moment more."""
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(5),
                aclosing(self.storage.bus.subscribe(self.inbox.name, after)) as events,
            ):
                async for event in events:
                    if event.kind in (stage, "reply"):
                        break
        await asyncio.sleep(self.rng.choice([0, 0.01, 0.08]))

    async def get_busy(self, stage=None):
        """Send a job, and return when its turn has got to some stage."""
        job = await self.send()
        await self.reach(stage or self.rng.choice(STAGES), job.receipt.seq - 1)
        return job

    async def finish(self, job):
        await self._poll(lambda: self.inbox.status(job.receipt.trigger_id), lambda s: s.final)

    async def recover(self):
        await self.finish(await self.send())

    async def stay_halted(self):
        """Note a halt that has just been placed, and send a job that must wait for its end."""
        at, desk = time.monotonic(), await self.overview()
        in_flight = {call.call_id for call in desk.in_flight + desk.unknown}
        self.halts.append(Halt(at, in_flight, time.monotonic()))
        await self.send()
        await self.overview(lambda desk: not desk.turn)
        await asyncio.sleep(0.3)
        self.halts[-1].lifted_at = time.monotonic()
