"""The gate on `Turn`, for a loop without the SDK."""

import asyncio
import sys
from itertools import count

import pytest

from midturn import NotAllowedError, ToolCall
from tests.support.floor import event, payloads, store_down

_ids = count()

SLOW_ORDER = """
import asyncio, os, signal, sys
from midturn import EventBus, SteeringInbox, ToolCall
async def main():
    async with EventBus(sys.argv[1]) as bus, SteeringInbox(bus, "equities").turn() as turn:
        await turn.admit(ToolCall("c1", "order", {}))
        os.kill(os.getpid(), signal.SIGTERM)
        await asyncio.sleep(0.3)
        await turn.end_call("c1", "ok", "FILLED")
        await asyncio.Event().wait()
asyncio.run(main())
"""


def call(name="order", **arguments):
    return ToolCall(f"c{next(_ids)}", name, arguments, side_effects=name == "order")


async def run(turn, tool_call, outcome="ok"):
    if admission := await turn.admit(tool_call):
        await turn.end_call(tool_call.call_id, outcome, "result")
    return bool(admission)


async def test_turn_that_asked_no_model_answers_nothing(inbox):
    receipt = await inbox.send("cancel all my orders")
    async with inbox.turn():
        pass
    assert (await inbox.status(receipt.trigger_id)).state == "waiting"
    assert await payloads(inbox, "delivered") == []


async def test_call_is_stale_until_the_model_has_answered_the_correction(inbox):
    await inbox.send("buy 500")
    async with inbox.turn() as turn:
        await turn.admit(first := call(qty=1))
        assert (await inbox.send("make it 50")).in_flight == [first]
        await turn.end_call(first.call_id)
        assert "a new message arrived" in (await turn.admit(call(qty=500))).reason
        await inbox.take_text()
        assert not await turn.admit(call(qty=501))  # handed is not read
        await inbox.confirm()
        assert await run(turn, call(qty=50))


async def test_no_call_is_admitted_while_the_store_is_down(desk, path):
    await desk.send("buy 500")
    async with desk.turn() as turn:
        with store_down(path):
            admission = await turn.admit(call())
    assert "store is unavailable" in admission.reason


async def test_sigterm_waits_for_the_order(desk, path):
    await desk.send("buy 500")
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", SLOW_ORDER, path)
    assert await child.wait() == 0
    assert [p["result"] for p in await payloads(desk, "tool_ended")] == ["FILLED"]


@pytest.mark.parametrize("news", ["nothing", "sibling", "failure", "note", "result", "message"])
async def test_failed_order_is_repeated_only_on_new_knowledge(desk, news):
    await desk.send("buy 500")
    async with desk.turn() as turn:
        await run(turn, call(qty=500, symbol="INFY"), "error")
        if news != "sibling":
            await desk.confirm()
        if news in ("sibling", "result", "failure"):
            await run(turn, call(qty=7), "error" if news == "failure" else "ok")
        elif news != "nothing":
            await desk.send("try again", mode="steer" if news == "message" else "note")
            await desk.take_text()
        assert not await run(turn, call(symbol="INFY", qty=500))  # planned before any of that
        await desk.confirm()
        assert await run(turn, call(symbol="INFY", qty=500)) == (news in ("result", "message"))


async def test_without_self_approval_a_second_person_must_approve(desk):
    await desk.configure(self_approval=False)
    await desk.pin("max 1000", key="limit", sender="risk")
    await desk.edit((await desk.send("buy 5", sender="asha")).trigger_id, "buy 500", sender="ben")
    async with desk.turn() as turn:
        admitting = asyncio.create_task(turn.admit(order := call(), needs_approval=True))
        await event(desk, "approval_requested")
        for author in ("ASHA", "ben"):
            with pytest.raises(NotAllowedError, match="someone else"):
                await desk.approve(order.call_id, sender=author)
        await desk.approve(order.call_id, sender="risk")
        assert (await admitting).approved


async def test_log_grows_no_faster_than_the_turn(desk):
    async def bytes_for(steers):
        start = (await desk.send("go")).seq
        async with desk.turn() as turn:
            await turn.admit(big := call(memo="x" * 20_000))
            for n in range(steers):
                receipt = await desk.send(f"change {n}", key=f"{steers}-{n}")
                await desk.take_text()
                await desk.confirm()
                await run(turn, call("quote"))
            assert receipt.in_flight == [big]
            assert await desk.send(f"change {n}", key=f"{steers}-{n}") == receipt
            await turn.end_call(big.call_id)
        return sum(len(e.body) for e in await desk.bus.history(desk.name, start)) - 40_000

    few = await bytes_for(30)
    assert few < 30 * 5000
    assert await bytes_for(300) < 11.5 * few
    last = (await payloads(desk, "tool_started"))[-1]
    assert len(last["had_read"]) + last["had_read_earlier"] == 301
