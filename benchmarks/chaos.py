"""Seeded faults against running desks, judged by the model's requests and the broker's journal.

    python -m benchmarks.chaos [--faults 200] [--seed 1] [--store sqlite|postgres]

Each lane is a desk with two runner processes. The full disk is a tmpfs, which needs root.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, aclosing, closing, contextmanager, suppress
from pathlib import Path

from midturn import EventBus, SteeringInbox, StoreUnavailableError
from midturn.audit import Chain
from midturn.base.tasks import patiently
from midturn.bus.leases import LEASE_SECONDS
from midturn.testing import Call, ScriptedModel, Think
from tests.support import runner_process
from tests.support.postgres import Postgres

FAULTS = (
    "kill runner",
    "kill cli",
    "kill sender",
    "freeze runner",
    "full disk",
    "restart postgres",
)
STAGES = ("received", "turn_started", "delivered", "tool_started", "tool_ended", "turn_ended")

ORPHANED = "closed its connection"
"""What a CLI that has outlived its runner says of each call."""


def obedient(request):
    """Places an order for each job put to it as a message, unless it has seen that order's result.

    It takes no hint from a recap, so a job that midturn hands over again is ordered again.
    """
    text = request.text
    if ORPHANED in text:
        return "My runner is gone."
    live = re.findall(
        r"^\[midturn \w+\] Message (\S+) .*:\n> job (\d+)\.",
        text.replace(": [mid", ":\n[mid"),
        re.M,
    )
    for trigger_id, job in live:
        over = re.search(rf"{trigger_id} .*(was read by a turn|could not be delivered)", text)
        if not over and f"\nFILLED-{job}\n" not in f"{text}\n":
            order = {"qty": int(job), "seconds": 0.15, "request": request.index}
            return [
                Think(0.05),
                Call("mcp__broker__quote", {"seconds": 0.05}),
                Call("mcp__broker__order", order),
            ]
    return [Think(0.05), "done"]


class Lane:
    def __init__(self, world, name, model, journal):
        self.world, self.model, self.journal = world, model, journal
        self.inbox, self.rng = SteeringInbox(world.bus, name), random.Random(f"{world.seed}{name}")
        self.jobs, self.accepted, self.runners, self.takeovers = itertools.count(1), {}, [], []

    def keep_two_runners(self):
        self.runners = [runner for runner in self.runners if runner.process.poll() is None]
        while len(self.runners) < 2:
            place = self.world.location, self.inbox.name, self.model.url, self.journal
            runner = runner_process.RunnerProcess(*place, reconcile=True)
            self.runners.append(self.world.stack.enter_context(closing(runner)))

    async def owner(self):
        while True:
            self.keep_two_runners()
            owner = (await patiently(self.inbox.overview)).runner or ""
            if found := [runner for runner in self.runners if f":{runner.pid}:" in owner]:
                return found[0]
            await asyncio.sleep(0.1)

    async def send(self, job=None, mode=None):
        job, mode = job or next(self.jobs), mode or self.rng.choice(["steer", "steer", "now"])
        receipt = await patiently(lambda: self.inbox.send(f"job {job}.", key=str(job), mode=mode))
        self.accepted[job] = receipt, time.time()
        return receipt

    async def reach(self, stage, after):
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(5),
                aclosing(self.world.bus.subscribe(self.inbox.name, after)) as events,
            ):
                async for event in events:
                    if event.kind == stage:
                        break
        await asyncio.sleep(self.rng.choice([0, 0.01, 0.08]))

    async def suffer(self, fault):
        runner = await self.owner()
        receipt = await self.send()
        await self.reach(self.rng.choice(STAGES), receipt.seq - 1)
        await getattr(self, fault.replace(" ", "_"))(runner)
        receipt = await self.send()
        while not (await patiently(lambda: self.inbox.status(receipt.trigger_id))).final:
            self.keep_two_runners()
            await asyncio.sleep(0.2)

    async def kill_runner(self, runner):
        runner.signal(signal.SIGKILL)
        killed = time.monotonic()
        await asyncio.to_thread(runner.process.wait)
        await self.owner()
        self.takeovers.append(time.monotonic() - killed)

    async def kill_cli(self, runner):
        while runner.process.poll() is None and not runner.clis():
            await asyncio.sleep(0.01)
        for pid in runner.clis():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    async def kill_sender(self, _):
        """Somewhere between its start and its exit. It then sends again with the same key."""
        job = next(self.jobs)
        command = ["send", self.inbox.name, f"job {job}.", "--key", str(job), "--sender", "user"]
        sender = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "midturn", *command, "--db", self.world.location),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        if self.rng.random() < 0.5:
            await asyncio.sleep(self.rng.uniform(0.1, 0.5))
        else:
            await self.reach("received", (await patiently(self.inbox.overview)).seq)
        with suppress(ProcessLookupError):
            sender.kill()
        await sender.wait()
        await self.send(job, "steer")

    async def freeze_runner(self, runner):
        runner.signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE_SECONDS + 1.5)
        runner.signal(signal.SIGCONT)

    async def full_disk(self, _):
        async with self.world.outage:
            ballast = self.world.disk / "ballast"
            with suppress(OSError), ballast.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(1 << 20))
            with suppress(StoreUnavailableError):  # until the store has used up its slack too
                for n in range(50):
                    await SteeringInbox(self.world.bus, f"ballast-{n}").configure(
                        starved_after=self.rng.randint(1, 10**9)
                    )
                    await SteeringInbox(self.world.bus, f"ballast-{n}").cancel(
                        reason=self.rng.randbytes(100_000).hex()
                    )
            await asyncio.sleep(1)
            ballast.unlink()
            if self.world.postgres and not self.world.postgres.running():
                await asyncio.to_thread(self.world.postgres.start)

    async def restart_postgres(self, _):
        async with self.world.outage:
            await asyncio.to_thread(self.world.postgres.stop)
            await asyncio.to_thread(self.world.postgres.start)

    async def verdict(self):
        """What went wrong, if anything; and how the messages ended."""
        history, chain = await self.world.bus.history(self.inbox.name), Chain()
        for event in history:
            chain.feed(event)
        wrong, states = chain.faults(), Counter()
        requests, orders = self.model.requests, runner_process.orders(self.journal)
        last = [r.text for r in requests if f"> job {max(self.accepted)}." in r.text][-1] + "\n"
        if sum(event.kind == "received" for event in history) != len(self.accepted):
            wrong.append("a message was stored twice, or not at all")
        for job, (receipt, sent_at) in self.accepted.items():
            states[(status := await self.inbox.status(receipt.trigger_id)).state] += 1
            if not status.final or f"> job {job}." not in last:
                wrong.append(f"job {job} was lost")
            if sum(order["qty"] == job for order in orders.values()) > 1:
                wrong.append(f"job {job} was run again")
            told_of = {call.call_id for call in receipt.in_flight}
            for call_id, order in orders.items():
                after = order["at"] > sent_at and call_id not in told_of
                if after and f"> job {job}." not in requests[order["request"]].text:
                    wrong.append(f"order {call_id} was planned without job {job}")
        wrong += [
            f"the model never learnt of {c}"
            for c, o in orders.items()
            if f"FILLED-{o['qty']}\n" not in last
        ]
        for event in history:
            if event.payload.get("outcome") == "unknown":
                states["unknown outcomes"] += 1
                if not re.search(f"{event.payload['call_id']} .* unknown", last):
                    wrong.append(
                        f"the unknown outcome of {event.payload['call_id']} was not reported"
                    )
        states["orders"] = len(orders)
        return [f"{self.inbox.name}: {text}" for text in wrong], states


@contextmanager
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "chaos", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


class World:
    def __init__(self, seed):
        self.seed, self.stack, self.outage, self.postgres = (
            seed,
            AsyncExitStack(),
            asyncio.Lock(),
            None,
        )

    async def run(self, store, faults, lanes):
        kinds = FAULTS if store == "postgres" else FAULTS[:-1]
        plan = list(itertools.islice(itertools.cycle(kinds), faults))
        random.Random(self.seed).shuffle(plan)
        async with self.stack as stack:
            self.disk = stack.enter_context(small_disk())
            self.location = str(self.disk / "desks.db")
            if store == "postgres":
                self.postgres = stack.enter_context(Postgres(self.disk))
                self.location = self.postgres.new_database()
            self.bus = await stack.enter_async_context(EventBus(self.location))
            everyone = []
            for n in range(lanes):
                model = await stack.enter_async_context(ScriptedModel(obedient))
                everyone.append(
                    Lane(
                        self, f"lane-{n}", model, stack.enter_context(tempfile.TemporaryDirectory())
                    )
                )

            async def drive(lane, its_faults):
                for fault in its_faults:
                    await asyncio.wait_for(lane.suffer(fault), 150)

            await asyncio.gather(*(drive(lane, plan[n::lanes]) for n, lane in enumerate(everyone)))
            wrong, totals = [], Counter()
            for lane in everyone:
                await lane.owner()
                await asyncio.wait_for(lane.inbox.wait((await lane.send()).trigger_id), 60)
                its_wrongs, states = await lane.verdict()
                wrong, totals = wrong + its_wrongs, totals + states
        takeovers = sorted(round(t, 1) for lane in everyone for t in lane.takeovers)
        timing = {"median": takeovers[len(takeovers) // 2], "max": takeovers[-1]}
        return {
            "store": store,
            "faults": Counter(plan),
            **totals,
            "takeover seconds": timing,
            "wrong": wrong,
        }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lanes", type=int, default=4)
    parser.add_argument("--store", choices=["sqlite", "postgres"])
    args, failed = parser.parse_args(), False
    for store in [args.store] if args.store else ["sqlite", "postgres"]:
        report = asyncio.run(World(args.seed).run(store, args.faults, args.lanes))
        print(json.dumps(report, indent=1), flush=True)
        failed |= bool(report["wrong"])
    sys.exit(failed)


if __name__ == "__main__":
    main()
