"""What the benchmarks share."""

import asyncio
import itertools
import statistics
import sys
import time
import uuid
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

import psutil

from tests.support.postgres import Postgres


@dataclass(frozen=True)
class Run:
    """What each part is given."""

    folder: Path
    seed: int
    quick: bool
    chart: str | None

    def size(self, full, quick):
        return quick if self.quick else full

    def file(self):
        return str(self.folder / f"{uuid.uuid4().hex}.db")

    async def on_both_stores(self, measure):
        """The rows of `measure(run, the store's name, an empty store)`."""
        rows = await measure(self, "SQLite", self.file())
        with Postgres() as server:
            return rows + await measure(self, "PostgreSQL", server.new_database())


@dataclass
class Row:
    HEAD = "| What | midturn | Beside | Result | Target |\n|---|---|---|---|---|"

    what: str
    ours: str
    beside: str
    result: str
    target: str = ""
    met: bool = True

    def __str__(self):
        verdict = self.target and f"{self.target}: {'met' if self.met else '**missed**'}"
        return f"| {self.what} | {self.ours} | {self.beside} | {self.result} | {verdict} |"


def ms(seconds):
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f} ms"


def mb(size):
    return f"{size / 1e6:,.0f} MB"


def kb(size):
    return f"{size / 1e3:,.0f} kB"


def faster(what, ours, peer, theirs, times=None):
    """A row for two rates. With `times`, ours must be so many times theirs."""
    row = Row(what, f"{ours:,.0f}/s", f"{peer}: {theirs:,.0f}/s", f"{ours / theirs:.2f}x the rate")
    if times:
        row.target, row.met = f"at least {times}x", ours >= times * theirs
    return row


def within(what, ours, peer, theirs, times=None, show=ms):
    """A row for two costs. With `times`, ours must be at most so many times theirs."""
    row = Row(what, show(ours), f"{peer}: {show(theirs)}", f"{ours / theirs:.2f}x")
    if times:
        row.target, row.met = f"within {times}x", ours <= times * theirs
    return row


def always_under(what, times, limit, beside=""):
    """A row for durations of which the slowest counts."""
    median, slowest = statistics.median(times), f"slowest of {len(times)}: {ms(max(times))}"
    target = f"under {limit * 1e3:,.0f} ms"
    return Row(what, f"median {ms(median)}", beside, slowest, target, max(times) < limit)


def p99(values):
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


async def timed(work):
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def in_batches(jobs):
    """Await what a generator yields, 500 at a time."""
    while batch := list(itertools.islice(jobs, 500)):
        await asyncio.gather(*batch)


async def medians(*contenders, rounds):
    """The contenders take turns, so that a slow minute of the machine falls on all of them."""
    results = [[await measure() for measure in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


@asynccontextmanager
async def child(function, *args):
    """Run an async function of the benchmarks in another process."""
    module, name = function.__module__, function.__name__
    code = f"import asyncio, {module}; asyncio.run({module}.{name}(*{args!r}))"
    process = await asyncio.create_subprocess_exec(sys.executable, "-uc", code, stdout=PIPE)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


async def share_of_a_core(*pids, seconds):
    def used():
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    before = used()
    await asyncio.sleep(seconds)
    return (used() - before) / seconds


async def at_rest(pid):
    """Return once a process has done what it had to do, and only waits."""
    while await share_of_a_core(pid, seconds=0.5) > 0.05:
        pass


def memory(pid=None):
    return psutil.Process(pid).memory_info().rss
