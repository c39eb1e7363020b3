"""Many desks on few CLIs."""

import asyncio
from collections import Counter

import pytest

from midturn import EventBus, SteeringInbox
from midturn.bus.bus import logs_of
from midturn.claude import Worker
from midturn.testing import ScriptedModel
from tests.support.floor import event, final, running


async def ask(bus, desk, text="hello"):
    inbox = SteeringInbox(bus, desk)
    return await final(inbox, await inbox.send(text))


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
    owned = 0
    async for seen in bus.replay():
        owned += (seen.kind == "claimed") - (seen.kind == "released")
        assert owned <= 2
    assert owned == 0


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
        while await logs_of(bus).leases.workers() != 2:
            await asyncio.sleep(0.01)
        asking = asyncio.gather(*(ask(bus, f"d{n}") for n in range(6)))
        await asyncio.gather(one.request(1), two.request(1))
        hold.set()
        await asking
        assert len(one.requests) + len(two.requests) == 6
