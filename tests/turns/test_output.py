"""What comes out of a turn: all that is said, live text, questions and cost."""

import asyncio
from contextlib import aclosing

import pytest
from claude_agent_sdk import HookMatcher

from midturn import InvalidInputError, NotFoundError
from midturn.bus.bus import logs_of
from midturn.testing import Call, Say, Stop, Thinking, Usage
from tests.support.floor import AGENTS, delegate, final, order, png, quote, two_agents

OPTIONS = [{"label": label, "description": label} for label in "AB"]
QUESTION = {"question": "Which account?", "header": "Account", "options": OPTIONS}
ASK = Call("AskUserQuestion", {"questions": [QUESTION | {"multiSelect": False}]})


async def replies(s):
    await s.states()
    return [(await final(s.inbox, receipt)).reply for receipt in s.receipts]


async def test_reply_is_all_that_was_said_after_reading_and_keeps_its_order_with_calls(scene):
    script = [["Looking.", quote(hold=True)], [Thinking("hm"), "Cash: 4,200.", quote()], "Done."]
    async with scene(script) as s:
        await s.during("quote")
        await s.send("how much cash?")
        assert await replies(s) == ["Looking.\n\nCash: 4,200.\n\nDone.", "Cash: 4,200.\n\nDone."]
        kinds = [e.kind for e in await s.inbox.bus.history(s.inbox.name)]
        assert [kind for kind in kinds if kind in ("delivered", "said", "tool_started")] == [
            *("delivered", "said", "tool_started") * 2,
            "said",
        ]
        assert (await s.payloads("tool_ended"))[0]["result"] == "last 1520.40"


async def test_reply_runs_on_past_max_tokens_a_stop_hook_and_a_silent_ending(managed):
    follow_ups = [{}, {"decision": "block", "reason": "check again"}]

    async def stop(*_):
        return follow_ups.pop() if follow_ups else {}

    script = [["The pri", Stop("max_tokens")], "ce is 9.", ["Checked.", quote()], [], [], []]
    async with managed(script, hooks={"Stop": [HookMatcher(hooks=[stop])]}) as s:
        assert await replies(s) == ["The price is 9.\n\nChecked."]


async def test_cancelled_turn_keeps_its_half_answer_in_the_log_and_the_conversation(managed):
    async with managed([Say(["Option B is Goa", " and", " more"], 60)], opening=None) as s:
        await s.send("where is this?", attachments=[png()])
        async with aclosing(s.inbox.watch()) as live:
            await anext(item async for item in live if item.kind == "delta")
        await s.inbox.cancel()
        assert await replies(s) == ["Option B is Goa"]
        await s.restart()
        await s.send("take option B")
        await s.states()
        assert "Goa" in s.conversation
        assert "image/png" in s.conversation


async def test_marker_is_in_no_delta_however_it_is_split(managed):
    watching, live = asyncio.Event(), []

    def script(_):
        return [watching, Say(list(f"a {marker} b {marker[:3]}."), 0.3)]

    async with managed(script, opening=None) as s, aclosing(s.inbox.watch()) as items:
        marker = logs_of(s.inbox.bus).marker(s.inbox.name)
        await s.send("what is the marker?")
        async for item in items:
            watching.set()
            if item.kind == "said":
                break
            live += [item.text] if item.kind == "delta" else []
    assert item.payload["text"] == f"a … b {marker[:3]}."
    assert "…" in "".join(live)
    assert item.payload["text"].startswith("".join(live))


async def test_delivered_comes_when_the_answer_starts(scene):
    async with scene([[asyncio.Event(), "late"]]) as s:
        await s.event("delivered")
        assert s.model.requests[0].written == 0


async def test_what_the_agent_says_between_turns_is_logged_but_a_subagents_words_are_not(scene):
    report = asyncio.Event()
    main = [delegate(run_in_background=True), "launched", "The helper is done."]
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0"}
    async with scene(two_agents(main, [[report, "report"]]), env=env, **AGENTS) as s:
        await s.states()
        report.set()
        await s.event("said", text="The helper is done.", turn=None)
        assert len(await s.payloads("said")) == 2


async def test_structured_output_comes_beside_the_reply_and_is_no_side_effect(managed):
    schema = {"type": "json_schema", "schema": {"type": "object"}}
    async with managed(
        [["Here.", Call("StructuredOutput", {"qty": 5})]], output_format=schema
    ) as s:
        status = await final(s.inbox, s.receipts[0])
        assert (status.reply, status.output) == ("Here.", {"qty": 5})
        assert [p["side_effects"] for p in await s.payloads("tool_started")] == [False]


async def test_steer_that_comes_with_the_structured_output_gets_a_request_of_its_own(managed):
    def script(request):
        return Call("StructuredOutput", {"qty": 50 if "> make it 50" in request.text else 500})

    async def steer(*_):
        await (s.send("make it 50") if len(s.receipts) == 1 else asyncio.sleep(0))
        return {}

    schema = {"type": "json_schema", "schema": {"type": "object"}}
    hooks = {"PostToolUse": [HookMatcher(hooks=[steer])]}
    async with managed(script, output_format=schema, hooks=hooks) as s:
        await s.event("received", nth=2)
        assert (await final(s.inbox, s.receipts[1])).output == {"qty": 50}


async def test_pinning_again_cuts_no_final_answer(managed):
    async with managed([Say("The whole answer.", 1)], opening=None) as s:
        await s.inbox.pin("max 100", key="limit")
        await s.send("position?")
        await s.event("delivered")
        await s.inbox.pin("max 10", key="limit")
        assert await replies(s) == ["The whole answer."]


async def test_each_turn_has_its_own_model_usage_and_cost(scene):
    async with scene([[Usage(1000), "a"], [Usage(3000), "b"]], model="claude-sonnet-4-5") as s:
        await s.states()
        await s.send("again")
        await s.states()
        ended = await s.payloads("turn_ended")
        assert [p["usage"]["input_tokens"] for p in ended] == [1000, 3000]
        assert [p["cost_usd"] for p in ended] == pytest.approx([0.003075, 0.009075])
        assert {p["model"] for p in ended} == {"claude-sonnet-4-5"}
        assert (await s.inbox.overview()).cost_today_usd == pytest.approx(0.01215)


async def test_question_is_answered_through_the_log(scene):
    async with scene([ASK], tools=[ASK.name]) as s:
        asked = (await s.event("question")).payload["call_id"]
        assert [q.call_id for q in (await s.inbox.overview()).questions] == [asked]
        with pytest.raises(InvalidInputError, match="Which account"):
            await s.inbox.answer(asked, {"Which desk?": "B"})
        await s.inbox.answer(asked, {" which account? ": "B"}, sender="ben")
        with pytest.raises(NotFoundError):
            await s.inbox.answer(asked, {"Which account?": "A"})
        await s.states()
        assert '"Which account?"="B"' in s.conversation


@pytest.mark.parametrize("reason", ["unread", "not_answered"])
async def test_steer_or_silence_dismisses_a_question(managed, reason):
    settings = {"skip": "effects", "question_timeout": 60 if reason == "unread" else 0.1}
    async with managed([ASK], tools=[ASK.name], settings=settings) as s:
        await s.event("question")
        if reason == "unread":
            await s.send("never mind")
        await s.states()
        assert [p["reason"] for p in await s.payloads("tool_blocked")] == [reason]


async def test_steer_cuts_a_doomed_call_that_takes_long_to_write(scene):
    slow = Call(order(500).name, order(500).input, seconds=600)
    async with scene([[Thinking("PLAN"), "Buying.", slow], order(50)]) as s:
        await s.event("said")
        await s.send("make it 50")
        assert await s.states() == ["answered"] * 2
        assert "Buying." in s.model.requests[1].text
        assert "PLAN" in s.model.requests[1].text
        assert [p["reason"] for p in await s.payloads("tool_blocked")] == ["unread"]
        assert ([p["delivered"] for p in await s.payloads("steering")], s.broker.orders) == (
            [True],
            [50],
        )


@pytest.mark.parametrize("running", [quote(hold=True), order(1, hold=True)], ids=["read", "order"])
async def test_cut_for_a_steer_lets_running_calls_finish_and_says_nothing_twice(scene, running):
    async with scene([[running, Call(order(500).name, order(500).input, seconds=600)]]) as s:
        await s.event("tool_started")
        await s.send("make it 50")
        await asyncio.sleep(0.6)  # past the grace, in which nothing may happen
        assert len(s.model.requests) == 1
        assert await s.states() == ["answered"] * 2
        assert [p["outcome"] for p in await s.payloads("tool_ended")] == ["ok"]
        assert (await s.payloads("tool_ended"))[0]["result"] in s.conversation
        assert s.conversation.count("> make it 50") == 1


@pytest.mark.parametrize("output", ["answer", "read"])
async def test_steer_cuts_nothing_that_can_still_count(managed, output):
    step = (
        Say("The whole answer.", 1) if output == "answer" else Call(quote().name, quote().input, 1)
    )
    async with managed([step], settings={"skip": "effects"}) as s:
        await s.event("delivered")
        await s.send("and TCS?")
        await s.states()
        assert ("The whole answer." if output == "answer" else "last 1520.40") in s.conversation
