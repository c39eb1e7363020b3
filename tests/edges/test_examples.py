"""The demo and the examples, as a newcomer runs them."""

import asyncio
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from midturn.testing import ScriptedModel
from tests.support.command import MIDTURN, midturn

ROOT = Path(__file__).parents[2]


@contextmanager
def example(name, folder):
    command = [sys.executable, ROOT / "examples" / name]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.parametrize("runner", ["own_runner.py", "managed_desk.py"])
def test_frontend_corrects_the_runner_and_the_auditor_sees_it(runner, tmp_path):
    with (
        example(runner, tmp_path) as desk,
        example("audit_subscriber.py", tmp_path) as auditor,
        example("frontend.py", tmp_path) as frontend,
    ):
        assert frontend.stdout.read().splitlines() == [
            "saved; already running: ['mcp__broker__quote']",
            "answered: (scripted) Done.",
        ]
        assert desk.stdout.readline().startswith("broker: bought 50,")
        assert re.search("blocked .*500", auditor.stdout.readline())
        assert auditor.stdout.readline().endswith("delivered\n")
    assert desk.returncode == 0


def test_gate_blocks_the_stale_order_of_another_loop(tmp_path):
    with example("pydantic_ai_gate.py", tmp_path) as loop:
        assert loop.stdout.read().splitlines() == [
            "blocked: {'symbol': 'INFY', 'qty': 500}",
            "broker: bought 50 INFY",
            "(scripted) Bought 50.",
        ]


def test_trading_day(tmp_path):
    with example("trading_day.py", tmp_path) as day:
        lines = [line.partition(", idem")[0] for line in day.stdout.read().splitlines()]
    assert [line for line in lines if not line.startswith("--")] == [
        "unread: ['never more than 100 shares', 'INFY 1649']",
        "broker: bought 100",
        "asha may not approve her own order",
        "broker: bought 400",
        "cancelled: the exchange is down",
        "held: ['bonds', 'equities', 'metals']",
    ]


async def test_live_demo_asks_for_a_key():
    result = await midturn("demo", "--live", env={"ANTHROPIC_API_KEY": ""})
    assert (result.returncode, "ANTHROPIC_API_KEY" in result.err) == (2, True)


async def test_live_demo_sends_what_is_typed_to_the_api_that_its_environment_names(tmp_path):
    async with ScriptedModel(["All flat."]) as model:
        env = {name: value for name, value in model.options().env.items() if value}
        result = await asyncio.to_thread(
            subprocess.run,
            [MIDTURN, "demo", "--live"],
            env=env,
            input=b"position?\n",
            capture_output=True,
        )
    assert "> position?" in model.requests[0].text
    assert (result.returncode, b"All flat." in result.stdout) == (0, True)


def test_built_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    """The dependencies are this environment's; midturn itself is the wheel's."""
    site, pip = tmp_path / "site", [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "install", "--no-deps", "--target", site, ROOT], check=True)
    assert (site / "midturn/server/console/index.html").exists()
    assert (site / "midturn/py.typed").exists()
    demo = subprocess.run(
        [site / "bin/midturn", "demo"],
        env={"PYTHONPATH": site, "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "SCRIPTED" in demo.stdout
    assert re.search(r"IST +tool_blocked +order\(.*qty=500\)", demo.stdout)
    assert demo.stdout.count("\nok ") == 4
