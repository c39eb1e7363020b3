"""python -m benchmarks.chaos [--faults 200] [--seed 1] [--store sqlite|postgres]

The full disk is a tmpfs, which needs root.
"""

import argparse
import asyncio
import json
import sys

from benchmarks.chaos.run import FAULTS, plan, run

STORES = ["sqlite", "postgres"]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="how many, on each store")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lanes", type=int, default=4, help="desks, with two runners each")
    parser.add_argument("--store", choices=STORES)
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=FAULTS, metavar="FAULT")
    args, failed = parser.parse_args(), False
    for store in [args.store] if args.store else STORES:
        faults = plan(store, args.seed, args.faults, args.only)
        report = asyncio.run(run(store, args.seed, faults, args.lanes))
        print(json.dumps(report, indent=1), flush=True)
        failed |= bool(report["wrong"])
    sys.exit(failed)


if __name__ == "__main__":
    main()
