"""Runners that are killed, frozen and drained, as real processes."""

import asyncio
import os
import signal
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path

import pytest

from midturn import EventBus, SteeringInbox
from midturn.claude import BusSessionStore, Desk
from midturn.testing import ScriptedModel
from tests.support import runner_process
from tests.support.floor import Broker, Scene, order, running
from tests.support.runner_process import RunnerProcess


@pytest.fixture
def processes(tmp_path):
    @asynccontextmanager
    async def scene(location, script):
        (journal := tmp_path / "journal").mkdir()
        async with ScriptedModel(script) as model, EventBus(location) as bus:
            with ExitStack() as stack:
                s = Scene(SteeringInbox(bus, "equities"), model, Broker())
                s.orders = lambda: sorted(e["qty"] for e in runner_process.orders(journal).values())
                s.start = lambda **options: stack.enter_context(
                    closing(RunnerProcess(location, "equities", model.url, str(journal), **options))
                )
                yield s

    return scene


async def placed(s):
    async with asyncio.timeout(30):
        while not s.orders():
            await asyncio.sleep(0.01)


async def test_kill_before_any_order_is_tried_again_on_the_saved_conversation(processes, location):
    async with processes(location, ["noted", asyncio.Event(), order(500)]) as s:
        first = s.start()
        await s.send("my account is A-17")
        await s.states()
        s.start()
        await s.send("buy 500")
        await s.model.request(1)
        first.signal(signal.SIGKILL)
        assert await s.states() == ["answered"] * 2
        assert [s.conversation.count(t) for t in ("A-17", "noted", "> buy 500")] == [1, 1, 1]
        assert "possible repeat" in s.conversation
        assert "desk's log" not in s.conversation
        assert s.orders() == [500]


@pytest.mark.parametrize("reconcile", [False, True])
async def test_kill_during_an_order_blocks_orders_until_its_outcome_is_settled(
    processes, path, reconcile
):
    steps = {"buy 500": order(500, seconds=60), "and 1 more": order(1), "and 2 more": order(2)}

    def script(request):  # not a list: the killed runner's CLI lives on, and makes a request too
        return next((steps.pop(text) for text in list(steps) if text in request.text), "done")

    async with processes(path, script) as s:
        first = s.start()
        await s.send("buy 500")
        await placed(s)
        s.start(reconcile=reconcile)
        first.signal(signal.SIGKILL)
        await s.send("and 1 more")
        assert await s.states() == ["interrupted", "answered"]
        told = (await s.model.heard("and 1 more")).text
        assert all(t in told for t in ("> buy 500", "outcome is unknown", "not being run again"))
        assert ("FILLED-500" in told) == reconcile
        for call in (await s.inbox.overview()).unknown:
            await s.inbox.reconcile(call.call_id, "It was filled.")
        await s.send("and 2 more")
        await s.states()
        assert s.orders() == ([1, 2, 500] if reconcile else [2, 500])


async def test_frozen_runner_wakes_admits_nothing_and_records_its_order(processes, location):
    async with processes(location, [[order(500, seconds=1), order(501)]]) as s:
        frozen = s.start()
        await s.send("buy 500")
        await placed(s)
        frozen.signal(signal.SIGSTOP)
        s.start()
        await s.event("claimed", nth=2)
        frozen.signal(signal.SIGCONT)
        assert (await s.event("reconciled")).payload["result"] == "FILLED-500"
        await s.send("where are we?")
        assert await s.states() == ["interrupted", "answered"]
        assert s.orders() == [500]
        assert len(await s.payloads("claimed")) == 2


async def test_sigterm_finishes_the_order_releases_the_desk_and_leaves_no_cli(processes, location):
    async with processes(location, [[order(500, seconds=1), order(501)]]) as s:
        first = s.start()
        await s.send("buy 500")
        await placed(s)
        (cli,) = first.clis()
        first.signal(signal.SIGTERM)
        assert await asyncio.to_thread(first.process.wait) == 0
        assert not Path(f"/proc/{cli}").exists()
        assert (await s.inbox.bus.history("equities"))[-1].kind == "released"
        s.start()
        await s.send("where are we?")
        assert await s.states() == ["interrupted", "answered"]
        assert "FILLED-500" in s.conversation
        assert s.orders() == [500]


async def test_order_outlives_a_killed_cli_and_its_result_is_told(processes, path):
    async with processes(path, [order(500, seconds=1)]) as s:
        runner = s.start()
        await s.send("buy 500")
        await placed(s)
        os.kill(*runner.clis(), signal.SIGKILL)
        await s.states()
        await s.send("where are we?")
        assert await s.states() == ["interrupted", "answered"]
        assert "FILLED-500" in s.conversation
        assert (await s.inbox.overview()).unknown == []


@pytest.mark.parametrize("lost", ["tail", "all", "sense"])
async def test_log_tells_the_model_what_the_transcript_lost(managed, lost):
    async with managed(["first reply", order(7), "second reply"]) as s:
        await s.states()
        await s.send("buy 7")
        await s.states()
        s.task.cancel()
        await asyncio.wait([s.task])
        store = BusSessionStore(s.inbox.bus)
        (session,) = await store.list_sessions(s.inbox.name)
        key = {"project_key": s.inbox.name, "session_id": session["session_id"]}
        entries = await store.load(key)
        await store.delete(key)
        kept = {
            "tail": entries[: next(n for n, e in enumerate(entries) if "FILLED-7" in str(e))],
            "all": [],
            "sense": [{"type": "nonsense", "uuid": e["uuid"]} for e in entries if "uuid" in e],
        }
        await store.append(key, kept[lost])
        async with running(Desk(s.inbox, s.options).run()):
            await s.send("where are we?")
            await s.states()
        facts = ("> buy 500", "first reply", "> buy 7", "FILLED-7", "second reply")
        assert [s.conversation.count(fact) for fact in facts] == [1] * 5
