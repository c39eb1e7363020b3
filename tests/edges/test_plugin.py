"""The plugin, loaded by a plain Claude Code process with no Python runner."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from midturn.testing import Call, Fail, ScriptedModel
from midturn.testing.sandbox import BUNDLED_CLI
from tests.support.command import MIDTURN
from tests.support.floor import Broker, Scene, png

ROOT = Path(__file__).parents[2]


def place(qty):
    return Call("Bash", {"command": f"echo {qty} >> orders"})


HELD = Call("Bash", {"command": "until [ -e go ]; do sleep 0.02; done"})


@pytest.fixture
def claude(desk, path, tmp_path):
    @asynccontextmanager
    async def scene(script, **variables):
        async with ScriptedModel(script) as model:
            s = Scene(desk, model, Broker())
            env = {"PATH": f"{MIDTURN.parent}:{os.defpath}", "TMPDIR": str(tmp_path)}
            env |= {name: value for name, value in model.options().env.items() if value}
            env |= {"MIDTURN_DB": path, "MIDTURN_DESK": "equities"} | variables
            s.process = await asyncio.create_subprocess_exec(
                *(BUNDLED_CLI, "-p", "buy 500", "--plugin-dir", ROOT, "--allowedTools", "Bash"),
                *("--tools", "Bash", "--permission-mode", "default"),
                env=env,
                cwd=tmp_path,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )

            async def orders():
                (tmp_path / "go").touch()
                await asyncio.wait_for(s.process.wait(), 60)
                (journal := tmp_path / "orders").touch()
                return journal.read_text().split()

            s.orders = orders
            try:
                yield s
            finally:
                (tmp_path / "go").touch()
                with suppress(ProcessLookupError):
                    s.process.kill()
                await s.process.wait()

    return scene


async def test_correction_blocks_the_stale_order_and_is_in_the_next_request(claude):
    async with claude([[HELD, place(500)], place(50), "bought 50"]) as s:
        await s.event("tool_started")
        receipt = await s.send("make it 50")
        assert await s.orders() == ["50"]
        assert s.model.requests[1].text.count("> make it 50") == 1
        assert (await s.inbox.status(receipt.trigger_id)).reply == "bought 50"
        assert [p["delivered"] for p in await s.payloads("steering")] == [True]
        await s.event("released")


async def test_late_messages_go_in_through_stop_and_the_ninth_stays_waiting(claude):
    async with claude([thinking := asyncio.Event()]) as s:
        await s.model.request(0)
        for n in range(9):
            await s.send(f"question {n}", mode="follow_up")
        thinking.set()
        await s.orders()
        states = [(await s.inbox.status(r.trigger_id)).state for r in s.receipts]
        assert states == ["answered"] * 8 + ["waiting"]
        assert [f"> question {n}" in s.conversation for n in range(9)] == [True] * 8 + [False]


@pytest.mark.parametrize(
    "content", [{"attachments": [png()]}, {"text": "x" * 10_000}], ids=["image", "long"]
)
async def test_what_a_hook_cannot_carry_fails_visibly_and_frees_the_desk(claude, content):
    async with claude([[HELD, place(500)], place(50)]) as s:
        await s.event("tool_started")
        receipt = await s.send(**content)
        assert await s.orders() == ["50"]
        status = await s.inbox.status(receipt.trigger_id)
        assert (status.state, "command hook" in status.reason) == ("failed", True)
        assert "could not be delivered" in s.model.requests[1].text


async def test_cancel_ends_the_turn_after_the_running_call(claude):
    async with claude([[HELD, place(500)], place(501)]) as s:
        await s.event("tool_started")
        await s.inbox.cancel()
        assert await s.orders() == []
        assert [p["outcome"] for p in await s.payloads("tool_ended")] == ["ok"]
        assert (await s.event("turn_ended")).payload["outcome"] == "cancelled"


async def test_approval_holds_a_call(claude):
    async with claude([place(1), place(2)], MIDTURN_APPROVE="bash") as s:
        await s.inbox.reject((await s.event("approval_requested")).payload["call_id"])
        await s.inbox.approve((await s.event("approval_requested", 2)).payload["call_id"])
        assert await s.orders() == ["2"]


async def test_message_that_met_an_api_error_waits_for_the_next_session(claude):
    async with claude([HELD, Fail(500)]) as s:
        await s.event("tool_started")
        receipt = await s.send("make it 50")
        await s.orders()
        await s.event("released")
    async with claude([]) as s:
        await s.orders()
        assert "> make it 50" in s.model.requests[0].text
        assert (await s.inbox.status(receipt.trigger_id)).state == "answered"


async def test_killed_session_gives_its_desk_up_and_its_call_is_unknown(claude):
    async with claude([HELD]) as s:
        await s.event("tool_started")
        s.process.kill()
        await s.event("released")
        assert len((await s.inbox.overview()).unknown) == 1


@pytest.mark.parametrize(
    "broken",
    [
        {"MIDTURN_DB": "mistyped.db"},
        {"MIDTURN_DB": ""},
        {"MIDTURN_DESK": "a/b"},
        {"PATH": os.defpath},
    ],
    ids=["no store", "no MIDTURN_DB", "bad desk", "not installed"],
)
async def test_it_fails_closed(claude, broken, tmp_path):
    async with claude([place(500)], **broken) as s:
        assert await s.orders() == []
        assert len(s.model.requests) == 2
        assert not (tmp_path / "mistyped.db").exists()


async def test_without_its_variables_it_does_nothing(claude):
    async with claude([place(500)], MIDTURN_DB="", MIDTURN_DESK="", PATH=os.defpath) as s:
        assert await s.orders() == ["500"]
        assert "[midturn" not in s.conversation
        assert await s.inbox.bus.desks() == []


def test_command_imports_neither_the_sdk_nor_pydantic():
    command = [sys.executable, "-X", "importtime", MIDTURN, "hook"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "midturn.plugin.command" in imported
    assert not [name for name in ("claude_agent_sdk", "pydantic", "asyncio") if name in imported]
