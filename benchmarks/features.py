"""Each feature through each interface, at a usual size and at ten times that."""

import asyncio
import base64
import io
import json
import random
import sys
from functools import partial
from subprocess import DEVNULL, PIPE

import httpx
from PIL import Image

from benchmarks.measure import Row, medians, ms, timed, within
from benchmarks.sends import fill
from midturn import Attachment, EventBus, SteeringInbox
from tests.support.command import MIDTURN, TOKEN, serving


async def command(*args, stdin=b"", env=None):
    process = await asyncio.create_subprocess_exec(
        *map(str, args), stdin=PIPE, stdout=DEVNULL, stderr=PIPE, env=env
    )
    _, errors = await process.communicate(stdin)
    assert process.returncode == 0, errors


def hook(path, desk, event, **data):
    env = {"MIDTURN_DB": path, "MIDTURN_DESK": desk}
    data |= {"hook_event_name": event, "session_id": desk, "prompt_id": "p"}
    return command(MIDTURN, "hook", stdin=json.dumps(data).encode(), env=env)


def hook_call(path, desk, event, size=10):
    call = {
        "tool_name": "Read",
        "tool_use_id": str(random.random()),
        "tool_input": {"x": "x" * size},
    }
    return hook(path, desk, event, **call)


async def timings(run, scale):
    rng, path, log = random.Random(run.seed), run.file(), run.file()
    text = " ".join(rng.choices(["buy", "रुको", "<b>", "1520.40\n"], k=3000 * scale))
    with open(picture := f"{path}.png", "wb") as file, io.BytesIO() as buffer:
        Image.frombytes("L", (700, 700 * scale), rng.randbytes(490_000 * scale)).save(buffer, "PNG")
        file.write(data := buffer.getvalue())
    await fill(log, 20_000 * scale)
    on_log, encoded = ("equities", "--db", log), base64.b64encode(data).decode()
    async with EventBus(path) as bus, httpx.AsyncClient(trust_env=False) as http:
        inbox, full = SteeringInbox(bus, "a"), SteeringInbox(bus, "full")
        await full.configure(max_waiting=100 * scale)

        async def fill_inbox():
            await full.discard()
            await asyncio.gather(*(full.send(f"message {n}") for n in range(100 * scale)))

        async def turn():
            async with full.turn():
                pass

        async def ask(method, route, **body):
            url, headers = f"{server.url}/desks/{route}", {"Authorization": f"Bearer {TOKEN}"}
            (await http.request(method, url, json=body or None, headers=headers)).raise_for_status()

        async def replay():
            async with EventBus(log) as old:
                async for _ in old.replay("equities"):
                    pass

        image = {"media_type": "image/png"}
        send = MIDTURN, "send", "a", "--db", path
        cases = {
            "Library: send 21 KB of text": lambda: inbox.send(text),
            "Library: send a 0.5 MB image": lambda: inbox.send(
                attachments=[Attachment(**image, data=data)]
            ),
            "Library: `pending()` of 100": full.pending,
            "Library: a turn on 100": turn,
            "Library: `discard()` 100": full.discard,
            "Library: replay 20,000 events": replay,
            "Gateway: send 21 KB of text": lambda: ask("POST", "a/messages", text=text),
            "Gateway: send a 0.5 MB image": lambda: ask(
                "POST", "a/messages", attachments=[image | {"data": encoded}]
            ),
            "Gateway: a desk with 100 waiting": lambda: ask("GET", "full"),
            "Command: send 21 KB of text": lambda: command(*send, stdin=text.encode()),
            "Command: send a 0.5 MB image": lambda: command(*send, "--attach", picture),
            "Command: `status` with 100 waiting": lambda: command(
                MIDTURN, "status", "full", "--db", path
            ),
            "Command: `events`, 20,000": lambda: command(MIDTURN, "events", *on_log),
            "Command: `audit`, 20,000": lambda: command(MIDTURN, "audit", *on_log),
            "Command: export 20,000 as CSV": lambda: command(
                MIDTURN, "audit", *on_log, "--export", "csv"
            ),
            "Plugin: gate a call with 20 KB of input": lambda: hook_call(
                path, "p", "PreToolUse", 20_000 * scale
            ),
        }

        async def measure(case):
            await inbox.discard()
            await fill_inbox()
            return await timed(case())

        with serving(path) as server:
            times = await medians(*(partial(measure, case) for case in cases.values()), rounds=3)
        await hook(path, "p", "SessionEnd")
    return dict(zip(cases, times, strict=True))


async def features(run):
    usual, large = await timings(run, 1), await timings(run, 10)
    for what, time in usual.items():
        yield Row(
            what, ms(time), f"ten times that: {ms(large[what])}", f"{large[what] / time:.1f}x"
        )


async def plugin(run):
    async with EventBus(path := run.file()):
        pass
    await hook(path, "p", "UserPromptSubmit", prompt="hello")
    ours, bare = await medians(
        lambda: timed(hook_call(path, "p", "PreToolUse")),
        lambda: timed(command(sys.executable, "-c", "import pydantic")),
        rounds=31,
    )
    await hook(path, "p", "SessionEnd")
    yield within("`midturn hook`", ours, "`import pydantic`", bare, 1.5)
