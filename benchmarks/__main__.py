"""Run midturn beside its peers, and print a table. The exit code is 1 if a target was missed."""

import argparse
import asyncio
import os
import resource
import sys
import tempfile
import uuid

from benchmarks import features, gateway, sends, steering, waiting

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        steering.latency,
        steering.floor,
        steering.long_thoughts,
        steering.quiet_round,
        sends.sqlite,
        sends.postgres,
        sends.in_memory,
        sends.old_desk,
        waiting.subscriber,
        waiting.idle_desks,
        gateway.gateway,
        gateway.fan_out,
        features.plugin,
        features.features,
    )
}


async def main(run):
    print("| What | midturn | Beside | Result | Target |\n|---|---|---|---|---|")
    missed = False
    for name in run.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            run.file = lambda: os.path.join(folder, f"{uuid.uuid4().hex}.db")
            async for row in BENCHMARKS[name](run):
                print(row, flush=True)
                missed |= bool(row.target) and not row.met
    return missed


parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--chart", metavar="FILE", help="where to draw the result of `latency`")
parser.add_argument("--peers", default=".venv-peers/bin/python", help="the Python for `in_memory`")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {', '.join(unknown)}")
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
sys.exit(asyncio.run(main(arguments)))
