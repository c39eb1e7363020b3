"""API errors, limits and rejected content, through the real CLI."""

import asyncio

import pytest

from midturn import ContentRejectedError
from midturn.testing import Fail
from tests.support.floor import final, order, own_runner, quote


def rejecting(word, otherwise=()):
    replies = iter(otherwise)
    return lambda request: Fail(400) if word in request.text else next(replies, "done")


async def test_queue_holds_in_order_through_rate_limits(scene):
    async with scene([Fail(429)] * 3, opening=None) as s:
        for n in range(5):
            await s.send(f"job {n}", mode="follow_up")
        assert await s.states() == ["answered"] * 5
        assert [(await s.model.heard(f"job {n}")).index for n in range(5)] == [0, 4, 5, 6, 7]
        first, second, third, fourth = (r.at for r in s.model.requests[:4])
        assert min(second - first, (third - second) / 2, (fourth - third) / 4) >= 0.25


async def test_cancel_stops_a_message_that_waits_to_be_retried(scene):
    async with scene(lambda _: Fail(529)) as s:
        await s.event("turn_ended", nth=2)
        await s.inbox.cancel(sender="ben")
        assert await s.states() == ["cancelled"]


@pytest.mark.parametrize("limit", [{}, {"max_turns": 1}], ids=["api_error", "max_turns"])
async def test_instruction_is_not_run_again_after_its_order_filled(scene, limit):
    async with scene([order(500), "done" if limit else Fail(500)], **limit) as s:
        assert await s.states() == ["interrupted"]
        await s.send("where are we?")
        await s.states()
        assert s.conversation.count("> buy 500") == 1
        assert "FILLED-500" in s.conversation
        assert "is not being run again" in s.conversation
        assert s.broker.orders == [500]


async def test_budget_result_cuts_no_order_and_leaves_no_outcome_open(scene):
    async with scene([order(500, seconds=0.3)], max_budget_usd=1e-7) as s:
        assert await s.states() == ["interrupted"]
        assert s.broker.orders == s.broker.fills
        assert (await s.inbox.overview()).unknown == []


async def test_rejected_message_fails_alone_and_history_survives(managed):
    async with managed(rejecting("UNREADABLE", ["bought"])) as s:
        await s.states()
        await s.inbox.pause()
        for text in ("before", "UNREADABLE", "after"):
            await s.send(text)
        await s.inbox.resume()
        assert await s.states() == ["answered", "answered", "failed", "answered"]
        assert "400" in (await final(s.inbox, s.receipts[2])).reason
        assert [
            s.conversation.count(t) for t in ("> buy 500", "bought", "> before", "> after")
        ] == [1] * 4


async def test_rejected_steer_does_not_rerun_the_order_before_it(managed):
    async with managed(rejecting("UNREADABLE", [order(500, hold=True)])) as s:
        await s.during("order")
        await s.send("UNREADABLE")
        assert await s.states() == ["interrupted", "failed"]
        await s.send("where are we?")
        await s.states()
        assert all(t in s.conversation for t in ("buy 500", "FILLED-500", "could not be delivered"))


async def test_rejected_steer_does_not_hold_up_the_work_before_it_for_ever(managed):
    def script(request):
        if "UNREADABLE" in request.text:
            return Fail(400)
        return "done" if s.broker.orders else order(500) if request.index else quote(hold=True)

    async with managed(script) as s:
        await s.during("quote")
        await s.send("UNREADABLE")
        assert await s.states() == ["answered", "failed"]


async def test_rejected_tool_result_fails_no_message(managed):
    async with managed(rejecting("FILLED-500", [order(500)])) as s:
        await s.states()
        await s.send("where are we?")
        assert await s.states() == ["interrupted", "answered"]
        assert '"mcp__broker__order" ran' in s.conversation


async def test_own_runner_is_told_that_its_conversation_is_spoilt(managed):
    with pytest.raises(ContentRejectedError):
        async with managed(rejecting("buy"), runner=own_runner) as s:
            await s.task


async def test_cancelling_the_runner_drains_it(scene):
    async with scene([[order(500, seconds=0.3), order(501)]]) as s:
        await s.during("order")
        unread = await s.send("and TCS?")
        for _ in range(2):
            s.task.cancel()
            await asyncio.sleep(0.01)
        await asyncio.wait([s.task])
        desk = await s.inbox.overview()
        assert (s.broker.orders, s.broker.fills) == ([500], [500])
        assert (desk.runner, desk.unknown) == (None, [])
        assert [(m.trigger_id, m.state) for m in desk.pending] == [(unread.trigger_id, "waiting")]
