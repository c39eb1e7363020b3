"""One job, timed through the library, the gateway and the command."""

import asyncio
import json
import os
import shutil
import statistics
from collections.abc import Callable
from contextlib import AsyncExitStack, asynccontextmanager
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from benchmarks.measure import timed
from midturn import EventBus, SteeringInbox
from tests.support.command import MIDTURN, serving
from tests.support.gateway import client

REPEATS, ENOUGH_SECONDS = 5, 0.2


class Job(NamedTuple):
    """The same job by each interface that has it. Each function is given a `Stage`."""

    what: str
    library: Callable | None = None
    gateway: Callable | None = None
    command: Callable | None = None
    before: Callable | None = None
    """Puts the store in the state that the job needs, and is not timed."""
    after: Callable | None = None
    spoils: bool = False
    """It can be done only once, so each interface gets a copy of the store."""


class Stage:
    """A store, and the ways to reach its desk "equities"."""

    def __init__(self, path, bus, http):
        self.path, self.bus, self.inbox = path, bus, SteeringInbox(bus, "equities")
        self._http = http

    async def ask(self, method, route, **body):
        (await self._http.request(method, route, json=body or None)).raise_for_status()

    async def run(self, *args, stdin=""):
        env = os.environ | {"MIDTURN_DB": self.path, "MIDTURN_DESK": "plugin"}
        process = await asyncio.create_subprocess_exec(
            MIDTURN, *args, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, env=env
        )
        _, errors = await process.communicate(stdin.encode())
        assert process.returncode == 0, errors

    async def hook(self, event, **data):
        data |= {"hook_event_name": event, "session_id": "session", "prompt_id": "prompt"}
        await self.run("hook", stdin=json.dumps(data))


@asynccontextmanager
async def staged(run, original, *, served=True):
    """A copy of a closed store."""
    shutil.copy(original, path := run.file())
    async with AsyncExitStack() as stack:
        bus, http = await stack.enter_async_context(EventBus(path)), None
        if served:
            http = await stack.enter_async_context(client(stack.enter_context(serving(path))))
        yield Stage(path, bus, http)


async def time_jobs(run, store, jobs):
    """For each job, the seconds by each interface, or None where it has none."""

    async def seconds(job, way):
        if job.spoils:
            async with staged(run, store, served=way is job.gateway) as own:
                return await timed(way(own))
        times = []
        while len(times) < run.size(REPEATS, 1) and sum(times) < ENOUGH_SECONDS:
            if job.before:
                await job.before(shared)
            times.append(await timed(way(shared)))
            if job.after:
                await job.after(shared)
        return statistics.median(times)

    async with staged(run, store) as shared:
        return {
            job.what: [
                way and await seconds(job, way) for way in (job.library, job.gateway, job.command)
            ]
            for job in jobs
        }
