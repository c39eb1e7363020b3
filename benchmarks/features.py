"""Each feature through each interface, at a usual size and at ten times that."""

import asyncio
import base64
import hashlib
import random
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from benchmarks.interfaces import Job, time_jobs
from benchmarks.long_log import fill
from benchmarks.measure import in_batches, ms
from midturn import Attachment, EventBus, Floor, SteeringInbox, audit
from tests.support.gateway import DESK, MESSAGES


class Feature(NamedTuple):
    what: str
    usual: list
    large: list

    HEAD = "| What, at the usual size | Library | Gateway | Command |\n|---|---|---|---|"
    met = True

    def __str__(self):
        pairs = zip(self.usual, self.large, strict=True)
        cells = (f"{ms(a)} → {ms(b)} ({b / a:.1f}x)" if a else "" for a, b in pairs)
        return f"| {self.what} | {' | '.join(cells)} |"


async def drain(stream):
    async for _ in stream:
        pass


async def messages(run, path, scale):
    rng = random.Random(run.seed)
    text = " ".join(rng.choices(["buy", "रुको", "<b>", "1520.40\n"], k=round(3000 * scale)))
    picture, height = Path(f"{path}.png"), round(700 * scale)
    Image.frombytes("L", (700, height), rng.randbytes(700 * height)).save(picture)
    archive = picture.with_suffix(".zip")
    archive.write_bytes(data := rng.randbytes(round(2_000_000 * scale)))
    digest = hashlib.sha256(data).hexdigest()
    async with EventBus(path) as bus:
        inbox = SteeringInbox(bus, "equities")
        asked = await inbox.send(attachments=[Attachment(name=archive.name, data=data)])
        async with inbox.turn() as turn:
            turn.reply = text * 5

    def sending(what, file):
        content = file.read_bytes()
        encoded = {"name": file.name, "data": base64.b64encode(content).decode()}
        return Job(
            what,
            lambda s: s.inbox.send(attachments=[Attachment(name=file.name, data=content)]),
            lambda s: s.ask("POST", MESSAGES, attachments=[encoded]),
            lambda s: s.run("send", "equities", "--attach", file),
        )

    return [
        Job(
            "Send 21 kB of text",
            lambda s: s.inbox.send(text),
            lambda s: s.ask("POST", MESSAGES, text=text),
            lambda s: s.run("send", "equities", stdin=text),
        ),
        sending("Send a 0.5 MB image", picture),
        sending("Send a 2 MB file", archive),
        Job(
            "Fetch a 2 MB file",
            gateway=lambda s: s.ask("GET", f"{DESK}/attachments/{digest}"),
        ),
        Job(
            "`status` with a 100 kB reply",
            lambda s: s.inbox.status(asked.trigger_id),
            lambda s: s.ask("GET", f"{MESSAGES}/{asked.trigger_id}"),
            lambda s: s.run("status", "equities", asked.trigger_id),
        ),
    ]


def overview(what):
    return Job(
        what,
        lambda s: s.inbox.overview(),
        lambda s: s.ask("GET", DESK),
        lambda s: s.run("status", "equities"),
    )


async def crowd(path, count, add):
    """A desk on which `add(inbox, n)` was done `count` times."""
    async with EventBus(path) as bus:
        inbox = SteeringInbox(bus, "equities")
        await inbox.configure(max_waiting=count + 100)
        await asyncio.gather(*(add(inbox, n) for n in range(round(count))))


async def full_inbox(run, path, scale):
    async def refill(s):
        await s.inbox.discard()
        await asyncio.gather(*(s.inbox.send(f"message {n}") for n in range(count)))

    async def turn(s):
        async with s.inbox.turn() as turn:
            turn.reply = "done"

    await crowd(path, count := round(100 * scale), lambda inbox, n: inbox.send(f"message {n}"))
    return [
        overview("A desk's overview, with 100 messages waiting"),
        Job("A turn on 100 messages", turn, before=refill),
        Job(
            "Discard 100 messages",
            lambda s: s.inbox.discard(),
            lambda s: s.ask("POST", f"{DESK}/discard"),
            lambda s: s.run("discard", "equities"),
            before=refill,
        ),
    ]


async def holds(run, path, scale):
    async def lift_own(s):
        for hold in (await s.inbox.overview()).holds:
            if hold.kind == "halt":
                await s.inbox.resume(hold.id)

    await crowd(path, round(10 * scale), lambda inbox, n: inbox.pause(sender=f"officer-{n}"))
    return [
        Job(
            "Halt a desk that has 10 holds",
            lambda s: s.inbox.halt(),
            lambda s: s.ask("POST", f"{DESK}/halt"),
            lambda s: s.run("halt", "equities"),
            before=lift_own,
        )
    ]


async def pins(run, path, scale):
    await crowd(path, round(5 * scale), lambda inbox, n: inbox.pin("no shorts", key=f"rule-{n}"))
    return [
        Job(
            "Pin, beside 5 pins",
            lambda s: s.inbox.pin("at most 50", key="limit"),
            lambda s: s.ask("POST", f"{DESK}/pins", key="limit", text="at most 50"),
            lambda s: s.run("pin", "equities", "limit", "at most 50"),
        )
    ]


async def timers(run, path, scale):
    due = datetime.now(UTC) + timedelta(days=1)
    await crowd(path, round(100 * scale), lambda inbox, _: inbox.send("square off", not_before=due))
    return [
        Job(
            "Set a timer, beside 100 timers",
            lambda s: s.inbox.send("square off", not_before=due),
            lambda s: s.ask("POST", MESSAGES, text="square off", not_before=due.isoformat()),
            lambda s: s.run("send", "equities", "square off", "--not-before", due.isoformat()),
        )
    ]


async def floor(run, path, scale):
    async with EventBus(path) as bus:
        desks = (SteeringInbox(bus, f"desk-{n}") for n in range(round(1000 * scale)))
        await in_batches(desk.send("work the order") for desk in desks)
    return [
        Job(
            "The overview of 1,000 desks",
            lambda s: Floor(s.bus).overview(),
            lambda s: s.ask("GET", "/floor"),
            lambda s: s.run("status", "--all"),
        ),
        Job(
            "Halt 1,000 desks",
            lambda s: Floor(s.bus).halt(),
            lambda s: s.ask("POST", "/floor/halt"),
            lambda s: s.run("halt", "--all"),
            spoils=True,
        ),
    ]


async def record(run, path, scale):
    await fill(path, events := round(5000 * scale))
    async with EventBus(path) as bus:
        with open(export := f"{path}.jsonl", "w") as file:
            await drain(audit.report(bus, "equities", on_event=audit.write_cloudevents(file)))
    now, middle = datetime.now(UTC), events // 2
    return [
        Job(
            "A page from the middle of 5,000 events",
            lambda s: s.bus.page("equities", middle),
            lambda s: s.ask("GET", f"{DESK}/history?before={middle}"),
        ),
        Job(
            "Read 5,000 events",
            lambda s: drain(s.bus.replay("equities")),
            command=lambda s: s.run("events", "equities"),
        ),
        Job(
            "Audit 5,000 events",
            lambda s: drain(audit.report(s.bus, "equities")),
            command=lambda s: s.run("audit", "equities"),
        ),
        Job(
            "One order's audit, in 5,000 events",
            lambda s: audit.story_of(s.bus, "equities", "call-0"),
            lambda s: s.ask("GET", f"{DESK}/calls/call-0/audit"),
            lambda s: s.run("audit", "equities", "--call", "call-0"),
        ),
        Job(
            "Export 5,000 events as CSV",
            command=lambda s: s.run("audit", "equities", "--export", "csv"),
        ),
        Job(
            "Verify an export of 5,000 events",
            lambda _: asyncio.to_thread(audit.verify, export),
            command=lambda s: s.run("verify", export),
        ),
        Job("Back up 5,000 events", command=lambda s: s.run("backup", run.file())),
        Job(
            "Prune 5,000 events",
            lambda s: audit.prune(s.bus, "equities", now),
            command=lambda s: s.run("prune", "equities", "--before", now.isoformat(), "--yes"),
            spoils=True,
        ),
        Job(
            "Erase 5,000 events",
            lambda s: s.inbox.erase(),
            lambda s: s.ask("DELETE", DESK),
            lambda s: s.run("erase", "equities", "--yes"),
            spoils=True,
        ),
    ]


async def plugin(run, path, scale):
    async def gate(s):
        call = {"tool_name": "Read", "tool_input": {"text": "x" * round(20_000 * scale)}}
        await s.hook("PreToolUse", tool_use_id=uuid.uuid4().hex, **call)

    async with EventBus(path):
        pass
    return [
        Job(
            "The plugin gates a call with 20 kB of input",
            command=gate,
            before=lambda s: s.hook("UserPromptSubmit", prompt="hello"),
            after=lambda s: s.hook("SessionEnd"),
        )
    ]


async def features(run):
    async def times(prepare, scale):
        jobs = await prepare(run, path := run.file(), scale)
        return await time_jobs(run, path, jobs)

    usual_scale = run.size(1, 0.1)
    for prepare in (messages, full_inbox, holds, pins, timers, floor, record, plugin):
        usual, large = await times(prepare, usual_scale), await times(prepare, 10 * usual_scale)
        for what in usual:
            yield Feature(what, usual[what], large[what])
