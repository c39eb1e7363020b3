"""Run midturn beside its peers, and print a Markdown table for each part.

The exit code is 1 if a part failed or a target was missed.
"""

import argparse
import asyncio
import multiprocessing
import pkgutil
import resource
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import page
from benchmarks.measure import Run

MODULES = {
    "steering": ("writing", "instant", "long_thoughts", "long_conversation", "quiet_round"),
    "streaming": ("delivered", "first_word"),
    "halts": ("halts",),
    "runners": ("takeover", "crowded_worker"),
    "sends": ("sends",),
    "gateway": ("gateway",),
    "waiting": ("waiting",),
    "growth": ("growth", "resuming"),
    "features": ("features",),
}
PARTS = {part: f"benchmarks.{module}:{part}" for module in MODULES for part in MODULES[module]}


async def run_part(name, arguments):
    """Print a part's table as it is measured, and return whether it met its targets."""
    print(f"\n### {name}\n", flush=True)
    rows, started = [], time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        run = Run(Path(folder), arguments.seed, arguments.quick, arguments.chart)
        async for row in pkgutil.resolve_name(PARTS[name])(run):
            print(row if rows else f"{row.HEAD}\n{row}", flush=True)
            rows.append(row)
    print(f"\n({time.monotonic() - started:.0f} s)", file=sys.stderr)
    if arguments.write:
        page.fill(name, "\n".join([rows[0].HEAD, *map(str, rows)]))
        page.fill("machine", page.machine(arguments.seed))
    return all(row.met for row in rows)


def passes(name, arguments):
    """In a process of its own, so that no part's garbage collections walk another's imports."""
    part = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not asyncio.run(run_part(name, arguments)))
    )
    part.start()
    part.join()
    return part.exitcode == 0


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
    print(page.machine(arguments.seed), flush=True)
    if failed := [name for name in arguments.parts or PARTS if not passes(name, arguments)]:
        sys.exit(f"\nFailed, or missed a target: {', '.join(failed)}")


main()
