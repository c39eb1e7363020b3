"""Run midturn beside its peers, and print a Markdown table for each part.

The exit code is 1 if a part failed or a target was missed.
"""

import argparse
import asyncio
import resource
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import (
    features,
    gateway,
    growth,
    halts,
    page,
    runners,
    sends,
    steering,
    streaming,
    waiting,
)
from benchmarks.measure import Run

PARTS = {
    part.__name__: part
    for part in (
        steering.writing,
        steering.instant,
        steering.long_thoughts,
        steering.long_conversation,
        steering.quiet_round,
        streaming.delivered,
        streaming.first_word,
        halts.halts,
        runners.takeover,
        runners.crowded_worker,
        sends.sends,
        gateway.gateway,
        waiting.waiting,
        growth.growth,
        growth.resuming,
        features.features,
    )
}


async def run_part(name, arguments):
    """Print a part's table as it is measured, and return whether it met its targets."""
    print(f"\n### {name}\n", flush=True)
    rows, started = [], time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        run = Run(Path(folder), arguments.seed, arguments.quick, arguments.chart)
        async for row in PARTS[name](run):
            print(row if rows else f"{row.HEAD}\n{row}", flush=True)
            rows.append(row)
    print(f"\n({time.monotonic() - started:.0f} s)", file=sys.stderr)
    if arguments.write:
        page.fill(name, "\n".join([rows[0].HEAD, *map(str, rows)]))
        page.fill("machine", page.machine(arguments.seed))
    return all(row.met for row in rows)


def passes(name, arguments):
    try:
        return asyncio.run(run_part(name, arguments))
    except Exception:  # the other parts are still worth their minutes
        traceback.print_exc()
        return False


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seed", type=int, default=1, help="draws the turns")
    parser.add_argument("--chart", metavar="FILE", help="where to draw the result of `writing`")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    size.add_argument("--write", action="store_true", help="put the tables in docs/benchmarks.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, most))
    print(page.machine(arguments.seed))
    if failed := [name for name in arguments.parts or PARTS if not passes(name, arguments)]:
        sys.exit(f"\nFailed, or missed a target: {', '.join(failed)}")


main()
