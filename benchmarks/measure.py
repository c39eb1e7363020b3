"""What the benchmarks share."""

import asyncio
import statistics
import sys
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from subprocess import PIPE

import psutil

ROUNDS = 5


@dataclass
class Row:
    what: str
    ours: str
    beside: str
    result: str
    target: str = ""
    met: bool = True

    def __str__(self):
        verdict = self.target and f"{self.target}: {'met' if self.met else 'MISSED'}"
        return f"| {self.what} | {self.ours} | {self.beside} | {self.result} | {verdict} |"


def ms(seconds):
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f} ms"


def faster(what, ours, peer, theirs, times):
    """A row for two rates."""
    rates = f"{ours:,.0f}/s", f"{peer}: {theirs:,.0f}/s"
    return Row(what, *rates, f"{ours / theirs:.2f}x", f"at least {times}x", ours >= times * theirs)


def within(what, ours, peer, theirs, times):
    """A row for two durations."""
    cost, beside = ours / theirs, f"{peer}: {ms(theirs)}"
    return Row(what, ms(ours), beside, f"{cost:.2f}x the time", f"within {times}x", cost <= times)


async def timed(work):
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def medians(*contenders, rounds=ROUNDS):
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


async def share_of_a_core(*pids, seconds=10):
    def used():
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    before = used()
    await asyncio.sleep(seconds)
    return (used() - before) / seconds


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 2**20
