"""Promise 12: what was read stays read, through the real CLI."""

from midturn import ToolCall
from midturn.testing import Usage
from tests.support.floor import AGENTS, delegate, from_helper, order, png, quote, two_agents

FULL = Usage(input_tokens=990_000)


def forgetful(script):
    """Each summary leaves out every instruction."""

    def reply(request):
        summing_up = "<summary>" in str(request.body["messages"][-1:])
        return "<summary>We talked.</summary>" if summing_up else script(request)

    return reply


async def test_compaction_loses_no_open_instruction_pin_or_file_and_says_what_was_done(scene):
    steps = iter(["hello", order(7), quote(hold=True), quote(), [FULL, quote()]])

    def script(request):
        return next(steps, None) or (
            "done" if 50 in s.broker.orders else order(50 if "make it 50" in request.text else 500)
        )

    async with scene(forgetful(script), opening="good morning") as s:
        await s.states()
        s.broker.go.clear()
        pin = await s.inbox.pin("never over 100", key="limit")
        await s.send("buy 7, then 500", attachments=[png()])
        await s.during("quote")
        await s.send("make it 50")
        assert await s.states() == ["answered"] * 3
        assert (s.broker.orders, len(await s.payloads("compacted"))) == ([7, 50], 1)
        kept = ("> never over 100", "> buy 7, then 500", "> make it 50", "FILLED-7")
        assert [s.conversation.count(text) for text in kept] == [1] * 4
        assert "image/png" in s.conversation
        assert "good morning" not in s.conversation
        read = [pin.trigger_id, *(receipt.trigger_id for receipt in s.receipts[1:])]
        assert (await s.payloads("tool_started"))[-1]["had_read"] == read


async def test_compaction_keeps_the_reason_for_a_rejection(managed):
    steps = iter(["hello", order(500), quote(), [FULL, quote()]])
    script = forgetful(lambda _: next(steps, "done"))
    async with managed(script, opening="good morning", approve=["order"]) as s:
        await s.states()
        await s.send("buy 500")
        asked = (await s.event("approval_requested")).payload["call_id"]
        await s.inbox.reject(asked, reason="AT-MOST-100")
        await s.states()
        assert "good morning" not in s.conversation
        assert "AT-MOST-100" in s.conversation


async def test_subagent_gets_the_pins(managed):
    async with managed(two_agents([delegate()], [order(5)]), opening=None, **AGENTS) as s:
        await s.inbox.pin("never over 100", key="limit")
        await s.send("buy")
        await s.states()
        assert "> never over 100" in next(filter(from_helper, s.model.requests)).text
        assert s.broker.orders == [5]


async def test_pin_is_there_once_after_a_restart(managed):
    async with managed(opening=None) as s:
        await s.inbox.pin("never over 100", key="limit")
        for _ in range(2):
            await s.send("buy")
            await s.states()
            await s.restart()
        assert s.conversation.count("> never over 100") == 1


async def test_new_conversation_keeps_only_pins_and_unknown_outcomes(scene):
    async with scene(opening=None) as s:
        await s.restart(lose=ToolCall("c1", "order", {"qty": 9}))
        await s.inbox.pin("never over 100", key="limit")
        await s.send("yesterday's business")
        await s.states()
        await s.inbox.new_conversation()
        for _ in range(2):
            await s.send("good morning")
            await s.states()
            assert "yesterday's" not in s.conversation
            assert [s.conversation.count(t) for t in ("> never over 100", '"qty": 9')] == [1, 1]
        assert s.conversation.count("good morning") == 2


async def test_new_conversation_lets_the_running_turn_finish(scene):
    async with scene([quote(hold=True), order(500)]) as s:
        await s.during("quote")
        await s.inbox.new_conversation()
        await s.states()
        await s.send("next")
        assert await s.states() == ["answered"] * 2
        assert (s.broker.orders, "buy 500" in s.conversation) == ([500], False)
