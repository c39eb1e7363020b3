"""Many desks on few CLIs."""

import asyncio
import signal
from collections import Counter
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from midturn import EventBus, SteeringInbox
from midturn.bus.bus import logs_of
from midturn.bus.leases import LEASE_SECONDS, RENEW_SECONDS
from midturn.claude import Desk, Worker
from midturn.testing import ScriptedModel
from tests.support.floor import ORDER, Broker, event, final, order, payloads, running
from tests.support.runner_process import RunnerProcess


async def ask(bus, desk, text="hello"):
    inbox = SteeringInbox(bus, desk)
    return await final(inbox, await inbox.send(text))


async def reason(inbox, receipt, words):
    """Wait until a message's status says why it waits, in these words."""
    async with asyncio.timeout(20):
        while words not in (found := (await inbox.status(receipt.trigger_id)).reason or ""):
            await asyncio.sleep(0.02)
    return found


@asynccontextmanager
async def approving_worker(bus, **places):
    """Its model answers "buy" with an order, which needs approval, and never "think"."""

    def script(request):
        if "think it over" in request.text:
            return [asyncio.Event(), "never"]
        return order(100) if "buy" in request.text and "FILLED" not in request.text else "done"

    def factory(_name):
        return model.options(**broker.options())

    broker, approve = Broker(), (name for name in [ORDER])
    async with (
        ScriptedModel(script) as model,
        running(Worker(bus, factory, approve=approve, **places).run()),
    ):
        yield broker


async def park(bus, name):
    inbox = SteeringInbox(bus, name)
    receipt = await inbox.send("buy")
    await event(inbox, "approval_requested")
    return inbox, receipt


async def approve(inbox, receipt, nth=1):
    asked = await event(inbox, "approval_requested", nth)
    await inbox.approve(asked.payload["call_id"], sender="risk")
    return (await final(inbox, receipt)).state


async def most_at_once(bus):
    owned = most = 0
    async for seen in bus.replay():
        owned += (seen.kind == "claimed") - (seen.kind == "released")
        most = max(most, owned)
    return most


async def test_cap_holds_and_only_desks_with_work_are_started(bus):
    started = []

    def factory(name):
        started.append(name)
        return model.options()

    await SteeringInbox(bus, "idle").send("for later", mode="note")
    async with ScriptedModel() as model, running(Worker(bus, factory, max_desks=2).run()):
        answers = await asyncio.gather(*(ask(bus, f"d{n}") for n in range(5)))
    assert {answer.state for answer in answers} == {"answered"}
    assert sorted(started) == [f"d{n}" for n in range(5)]
    assert await most_at_once(bus) == 2
    assert all([await payloads(SteeringInbox(bus, name), "released") for name in started])


async def test_one_desks_failure_costs_only_that_desk(desk):
    tries = Counter()

    async def factory(name):
        tries[name] += 1
        if name == "flaky" and tries[name] == 1:
            raise KeyError("no account yet")
        return (
            None
            if name == "theirs"
            else model.options(cli_path="/missing" if name == "broken" else None)
        )

    async with ScriptedModel() as model, running(Worker(desk.bus, factory, max_desks=1).run()):
        for name in ("broken", "theirs"):
            await SteeringInbox(desk.bus, name).send("hello")
        answers = await asyncio.gather(ask(desk.bus, "flaky"), ask(desk.bus, "fine"))
    assert [answer.state for answer in answers] == ["answered"] * 2
    assert [m.state for m in await SteeringInbox(desk.bus, "broken").pending()] == ["waiting"]


async def test_idle_desk_is_released_and_keeps_its_history_on_another_worker(bus, location):
    async with (
        ScriptedModel(["noted"]) as here,
        running(Worker(bus, lambda _: here.options(), idle=0).run()),
    ):
        await ask(bus, "equities", "my account is A-17")
        await event(SteeringInbox(bus, "equities"), "released")
    async with (
        ScriptedModel() as there,  # with a config folder and a working folder of its own
        EventBus(location) as other,
        running(Worker(other, lambda _: there.options()).run()),
    ):
        await ask(bus, "equities", "which account?")
        roles = [m["role"] for m in there.requests[0].body["messages"] if m["role"] != "system"]
        assert roles == ["user", "assistant", "user"]
        assert "A-17" in there.requests[0].text


@pytest.mark.parametrize("ticks", range(4))
async def test_worker_stops_when_it_is_cancelled_just_as_it_wakes(desk, ticks):
    worker = asyncio.create_task(Worker(desk.bus, lambda _: None).run())
    await asyncio.sleep(0.1)
    logs_of(desk.bus).changes.head(None).wake()
    for _ in range(ticks):
        await asyncio.sleep(0)
    worker.cancel()
    assert (await asyncio.wait([worker], timeout=10))[0]


async def test_workers_share_desks(bus, location):
    hold = asyncio.Event()
    async with (
        ScriptedModel(lambda _: [hold, "done"]) as one,
        ScriptedModel(lambda _: [hold, "done"]) as two,
        EventBus(location) as other,
        running(Worker(bus, lambda _: one.options()).run()),
        running(Worker(other, lambda _: two.options()).run()),
    ):
        while (await logs_of(bus).leases.living()).workers != 2:
            await asyncio.sleep(0.01)
        asking = asyncio.gather(*(ask(bus, f"d{n}") for n in range(6)))
        await asyncio.gather(one.request(1), two.request(1))
        hold.set()
        await asking
        assert len(one.requests) + len(two.requests) == 6


async def test_desks_that_wait_for_approval_leave_the_places_to_others_and_lose_nothing(desk):
    async with approving_worker(desk.bus, max_desks=1, max_parked=2) as broker:
        parked = [await park(desk.bus, name) for name in ("a", "b")]
        assert (await ask(desk.bus, "c")).state == "answered"
        assert broker.orders == []  # `approve=` was a generator, and held for both desks
        assert [await approve(*waiting) for waiting in parked] == ["answered"] * 2
    assert broker.orders == [100, 100]


async def test_past_max_parked_the_longest_parked_is_set_aside_until_there_is_room(desk):
    async with approving_worker(desk.bus, max_desks=1, idle=0) as broker:
        first, second, third = [await park(desk.bus, name) for name in ("a", "b", "c")]
        await reason(*first, "its worker needed the place")
        await asyncio.sleep(1.5)  # long enough for it to push another out, if it would
        for inbox, _ in (first, second, third):
            assert len(await payloads(inbox, "claimed")) == 1
        assert [await approve(*second), await approve(*third)] == ["answered"] * 2
        assert await approve(*first, nth=2) == "answered"
    assert broker.orders == [100] * 3
    assert await most_at_once(desk.bus) == 2


async def test_desk_that_was_set_aside_comes_back_for_a_new_message(desk):
    async with approving_worker(desk.bus, max_desks=1, max_parked=0):
        (inbox, receipt), _ = [await park(desk.bus, name) for name in ("a", "b")]
        await reason(inbox, receipt, "its worker needed the place")
        await inbox.send("are you there?")
        await event(inbox, "turn_started", 2)


async def test_held_desk_gives_way_before_one_that_would_lose_an_approval(desk):
    async with approving_worker(desk.bus, max_desks=1):
        asking, held = await park(desk.bus, "a"), SteeringInbox(desk.bus, "b")
        await held.send("think it over")
        await event(held, "turn_started")
        await held.pause()
        assert (await ask(desk.bus, "c")).state == "answered"
        assert await approve(*asking) == "answered"


async def test_desk_does_not_wait_behind_thousands_that_the_factory_declines(desk):
    asked = []

    async def factory(name):
        asked.append(name)
        await asyncio.sleep(0.02)
        return model.options() if name.startswith("ours") else None

    await asyncio.gather(*(SteeringInbox(desk.bus, f"d{n}").send("hi") for n in range(3000)))
    await SteeringInbox(desk.bus, "ours").send("hello")
    async with ScriptedModel() as model, running(Worker(desk.bus, factory, max_desks=1).run()):
        await event(SteeringInbox(desk.bus, "ours"), "turn_ended")
    assert asked.index("ours") < 200
    assert len(await desk.bus.history("d0")) == 1


async def test_status_says_why_a_desk_waits_but_not_what_the_factory_said(desk):
    working, mended = asyncio.Event(), False

    def factory(name):
        if name == "equities" and not mended:
            raise KeyError("password=hunter2")
        return model.options()

    async with (
        ScriptedModel(lambda _: [working, "done"]) as model,
        running(Worker(desk.bus, factory, max_desks=1).run()),
    ):
        receipt = await desk.send("hello")
        assert "KeyError" in await reason(desk, receipt, "factory")
        await SteeringInbox(desk.bus, "first").send("hello")
        await model.request(0)
        second = SteeringInbox(desk.bus, "second")
        await reason(second, await second.send("hello"), "free place")
        mended = True
        working.set()
        assert (await final(desk, receipt)).state == "answered"
    assert (await desk.overview()).reason in (None, "no runner has the desk")
    assert not any("hunter2" in seen.body for seen in await desk.bus.history(desk.name))


async def test_timer_fires_on_a_released_desk_and_after_a_restart(inbox, location):
    def soon(seconds):
        return datetime.now(UTC) + timedelta(seconds=seconds)

    await inbox.send("wake up", not_before=soon(0.3))
    async with (
        ScriptedModel(lambda _: "awake") as model,
        EventBus(location) as other,
        running(Worker(other, lambda _: model.options(), idle=0).run()),
    ):
        await event(inbox, "reply")  # not `wait`, which itself notices that a timer is due
        await event(inbox, "released")
        await inbox.send("again", not_before=(due := soon(0.7)))
        await event(inbox, "reply", 2)
    assert (await event(inbox, "claimed", 2)).created_at >= due


async def test_failed_drain_is_raised_once_the_other_desks_have_drained(desk):
    class Stuck(Desk):
        async def visit(self, leave):
            try:
                await super().visit(leave)
            finally:
                raise OSError("could not end the CLI")

    def factory(name):
        return (Stuck if name == "a" else Desk)(SteeringInbox(desk.bus, name), model.options())

    async with ScriptedModel() as model:
        worker = asyncio.create_task(Worker(desk.bus, factory).run())
        await asyncio.gather(ask(desk.bus, "a"), ask(desk.bus, "b"))
        worker.cancel()
        with pytest.raises(OSError, match="could not end"):
            await worker
    assert await payloads(SteeringInbox(desk.bus, "b"), "released")


async def test_worker_takes_the_desk_of_a_killed_runner_before_its_lease_ends(
    inbox, location, tmp_path
):
    async with ScriptedModel([[asyncio.Event(), "never"], "done"]) as model:
        runner = RunnerProcess(location, inbox.name, model.url, str(tmp_path))
        try:
            receipt = await inbox.send("hello")
            await model.request(0)
            async with running(Worker(inbox.bus, lambda _: model.options()).run()):
                runner.signal(signal.SIGKILL)  # its CLI lives on
                killed_at = datetime.now(UTC)
                assert (await final(inbox, receipt)).state == "answered"
        finally:
            runner.close()
    waited = (await event(inbox, "claimed", 2)).created_at - killed_at
    assert waited.total_seconds() < LEASE_SECONDS - RENEW_SECONDS
