"""Cancel, pause and approvals, through the real CLI."""

import asyncio

import pytest
from claude_agent_sdk import ClaudeSDKClient

from midturn import NotFoundError, TurnCancelledError
from midturn.claude import run_turn, with_steering
from tests.support.floor import ORDER, final, order, quote


async def test_cancel_takes_only_this_senders_unread_steers(scene):
    async with scene([quote(hold=True)]) as s:
        await s.during("quote")
        await s.send("buy 5000")
        await s.send("hedge it", sender="ben")
        await s.send("daily report", mode="follow_up")
        await s.inbox.cancel(sender="Asha", reason="wrong account")
        await s.send("what is my position?")
        await s.event("turn_ended", outcome="cancelled")
        assert await s.states() == ["cancelled"] * 2 + ["answered"] * 3
        assert "buy 5000" not in s.conversation
        assert "was cancelled" in s.conversation
        assert (await final(s.inbox, s.receipts[0])).reason == "wrong account"


async def test_cancel_before_the_cli_has_started_the_turn_reaches_the_hosts_loop(managed):
    seen = []

    async def runner(inbox, options, **steering):
        async with ClaudeSDKClient(with_steering(options, inbox, **steering)) as client:
            async with inbox.turn() as turn:
                await inbox.cancel(reason="fat finger", sender="ben")
                with pytest.raises(TurnCancelledError) as caught:
                    _ = [message async for message in run_turn(client, turn)]
            seen.append(caught.value.reason)

    async with managed([order(500)], runner=runner) as s:
        await s.task
        assert (seen, s.broker.orders, await s.states()) == (["fat finger"], [], ["cancelled"])


async def test_redirect_replaces_the_work(scene):
    async with scene([[asyncio.Event(), order(500)], order(7)]) as s:
        await s.model.request(0)
        s.receipts.append(await s.inbox.redirect("buy 7 TCS", sender="asha"))
        assert await s.states() == ["cancelled", "answered"]
        assert s.broker.orders == [7]


@pytest.mark.parametrize(("steer", "orders"), [(False, [500]), (True, [50])])
async def test_pause_holds_a_call_and_a_steer_voids_it(scene, steer, orders):
    thought = asyncio.Event()
    async with scene([[thought, order(500)], order(50) if steer else "done"]) as s:
        await s.model.request(0)
        await s.inbox.pause()
        thought.set()
        await s.event("delivered")  # committed by the gate, which now holds the order
        if steer:
            await s.event("delivered", trigger_id=(await s.send("make it 50")).trigger_id)
        assert await s.payloads("tool_started") == []
        await s.inbox.resume()
        await s.states()
        assert s.broker.orders == orders


async def test_halt_ends_a_held_call_and_starts_no_turn(scene):
    async with scene([order(500)], approve=[ORDER]) as s:
        await s.event("approval_requested")
        await s.inbox.halt()
        waiting = await s.send("still there?")
        await s.event("turn_ended")
        assert (await s.inbox.status(waiting.trigger_id)).state == "waiting"
        await s.inbox.resume()
        assert (await s.states(), s.broker.orders) == (["cancelled", "answered"], [])


@pytest.mark.parametrize(("verdict", "orders"), [("approve", [500]), ("reject", [])])
async def test_approval_shows_the_exact_input_and_settles_the_call(scene, verdict, orders):
    async with scene([order(500)], approve=[ORDER]) as s:
        request = (await s.event("approval_requested")).payload
        assert request["input"] == order(500).input
        await getattr(s.inbox, verdict)(request["call_id"], sender="risk")
        await s.states()
        assert s.broker.orders == orders
        assert (await s.payloads("approval_settled"))[0]["by"] == "risk"


async def test_silence_denies(scene):
    async with scene([order(500)], approve=[ORDER], settings={"approval_timeout": 0.1}) as s:
        await s.states()
        assert (await s.payloads("tool_blocked"))[0]["reason"] == "not_approved"
        assert s.broker.orders == []


async def test_yes_approves_nothing_whether_it_comes_before_or_after(scene):
    thought = asyncio.Event()
    async with scene([[thought, order(500)], order(500)], approve=[ORDER]) as s:
        await s.model.request(0)
        await s.send("yes")
        thought.set()
        request = (await s.event("approval_requested")).payload
        await s.send("yes, approved")
        with pytest.raises(NotFoundError):
            await s.inbox.approve(request["call_id"])
        await s.states()
        assert s.broker.orders == []
