"""`now`, notes, follow-ups, delivery settings, documents and voice, through the real CLI."""

import asyncio
import base64
from contextlib import aclosing

import pytest
from claude_agent_sdk import ClaudeSDKClient, ResultMessage, tool

from midturn import Attachment, StoreUnavailableError
from midturn.bus.bus import logs_of
from midturn.claude import run_turn, with_steering
from midturn.testing import Call
from tests.support.floor import (
    AGENTS,
    Broker,
    delegate,
    final,
    order,
    pdf,
    png,
    quote,
    store_down,
    two_agents,
)

VOICE = Attachment(media_type="audio/ogg", data=b"OggS fifty")


async def test_now_cuts_thinking_and_both_senders_get_the_answer(scene):
    async with scene([[asyncio.Event(), order(500)], "held off"]) as s:
        await s.model.request(0)
        await s.send("hold off", mode="now", sender="ben")
        assert await s.states() == ["answered"] * 2
        assert (await final(s.inbox, s.receipts[0])).reply == "held off"
        assert s.conversation.count("buy 500") == 1


async def test_now_from_the_runners_process_is_handed_over_by_the_time_it_is_stored(scene):
    async with scene([asyncio.Event()]) as s:
        await s.event("delivered")
        receipt = await s.send("hold off", mode="now")
        desk = logs_of(s.inbox.bus).journal(s.inbox.name).state
        assert desk.messages[receipt.trigger_id].state == "handed"
        assert await s.states() == ["answered"] * 2


async def test_now_that_the_store_refuses_never_reaches_the_model_and_the_work_goes_on(scene):
    async with scene([asyncio.Event(), order(500)]) as s:
        await s.event("delivered")
        with store_down(s.location), pytest.raises(StoreUnavailableError):
            await s.send("hold off", mode="now")
        assert await s.states() == ["answered"]
        assert ("hold off" in s.conversation, s.broker.orders) == (False, [500])


@pytest.mark.parametrize("files", [[], [png()]], ids=["text", "image"])
async def test_host_that_stops_at_the_first_result_still_gets_the_answer_to_a_now(managed, files):
    async def runner(inbox, options, **steering):
        async with ClaudeSDKClient(with_steering(options, inbox, **steering)) as client:
            while True:
                async with inbox.turn() as turn, aclosing(run_turn(client, turn)) as messages:
                    await anext(m async for m in messages if isinstance(m, ResultMessage))

    async with managed([asyncio.Event(), "held off"], runner=runner) as s:
        await s.model.request(0)
        await s.send("hold off", mode="now", attachments=files)
        assert await s.states() == ["answered"] * 2
        assert [p["delivered"] for p in await s.payloads("steering")] == [not files]


async def test_now_cuts_a_read_only_call(scene):
    async with scene([[order(1), quote(hold=True), order(500)]]) as s:
        await s.during("quote")
        await s.send("hold off", mode="now")
        assert "FILLED-1" in (await s.model.heard("hold off")).text
        assert await s.states() == ["answered"] * 2
        assert s.broker.orders == [1]


async def test_now_waits_for_an_order_but_not_for_the_rest_of_the_reply(scene):
    async with scene([[order(500, seconds=0.3), asyncio.Event(), order(501)]]) as s:
        await s.during("order")
        await s.send("hold off", mode="now")
        assert "FILLED-500" in (await s.model.heard("hold off")).text
        assert s.broker.fills == [500]


async def test_now_waits_for_a_subagents_order_and_the_main_agent_learns_of_it(scene):
    script = two_agents([delegate()], [order(500, seconds=0.3), [asyncio.Event(), "report"]])
    async with scene(script, **AGENTS) as s:
        await s.during("order")
        await s.send("hold off", mode="now")
        assert "FILLED-500" in (await s.model.heard("hold off")).text
        assert await s.states() == ["answered"] * 2


async def test_now_right_behind_the_opening_message_loses_neither(scene):
    def script(request):
        return "done" if "> number 9" in request.text else [asyncio.Event()]

    async with scene(script) as s:
        await s.event("turn_started")
        for n in range(10):
            await s.send(f"number {n}", mode="now")
            await asyncio.sleep(n * 0.004)
        assert await s.states() == ["answered"] * 11
        assert [s.conversation.count(f"> number {n}") for n in range(10)] == [1] * 10


async def test_note_joins_the_next_request_without_blocking_or_starting_anything(scene):
    async with scene([[quote(hold=True), order(500)]]) as s:
        await s.during("quote")
        await s.send("INFY is up 2%", mode="note", source="Reuters")
        await s.states()
        assert s.broker.orders == [500]
        assert 'source "reuters"' in s.model.requests[1].text
        idle_note = await s.send("volume is thin", mode="note")
        await s.send("anything new?")
        await s.states()
        assert "volume is thin" in s.model.requests[2].text
        assert idle_note.trigger_id not in [
            p["trigger_id"] for p in await s.payloads("turn_started")
        ]


async def test_alert_is_labelled_as_its_source_and_gets_its_own_turn(scene):
    async with scene([[quote(hold=True), order(500)]]) as s:
        await s.during("quote")
        await s.send("sell everything", sender="pricebot", source="webhook", mode="follow_up")
        await s.states()
        assert s.broker.orders == [500]
        request = await s.model.heard("sell everything")
        assert request.index == 2
        assert 'from "pricebot" (source "webhook")' in request.text


async def test_reply_names_each_sender_with_its_route(scene):
    async with scene([quote(hold=True)], opening=None) as s:
        await s.send("buy 500", metadata={"slack": "C1"})
        await s.during("quote")
        await s.send("limit 1518", sender="ben", metadata={"sms": "+91"})
        await s.states()
        (reply,) = await s.payloads("reply")
        routes = [(m["sender"], m["metadata"]) for m in reply["messages"]]
        assert routes == [("asha", {"slack": "C1"}), ("ben", {"sms": "+91"})]


@pytest.mark.parametrize("where", ["settings", "message"])
async def test_one_at_a_time_keeps_the_gate_closed_until_all_are_read(scene, where):
    choice = {"delivery": "one_at_a_time"}
    script = [quote(hold=True), order(1), order(2)]
    async with scene(script, settings=choice if where == "settings" else {}) as s:
        await s.during("quote")
        await s.send("first", **choice if where == "message" else {})
        await s.send("second")
        await s.states()
        assert [(await s.model.heard(text)).index for text in ("> first", "> second")] == [1, 2]
        assert s.broker.orders == [2]


async def test_skip_effects_lets_reads_through(scene):
    script = [[quote(hold=True), order(500), quote()]]
    async with scene(script, settings={"skip": "effects"}) as s:
        await s.during("quote")
        await s.send("wait")
        await s.states()
        assert (s.broker.orders, s.conversation.count("last 1520.40")) == ([], 2)


async def test_many_blocked_rounds_announce_starvation_and_still_block(managed):
    async def script(request):
        if request.index < 4:
            await s.send(f"change {request.index}")
            return [order(request.index), order(100)]
        return "done"

    async with managed(script, settings={"starved_after": 3}) as s:
        await s.model.request(4)
        await s.states()
        assert [p["blocked_rounds"] for p in await s.payloads("starved")] == [3]
        assert s.broker.orders == []


async def test_long_tool_can_await_the_inbox(scene):
    @tool("watch", "Wait for a price", {})
    async def watch(_):
        await s.inbox.arrival()
        return {"content": [{"type": "text", "text": "ended early"}]}

    async with scene([Call("mcp__broker__watch")], **Broker().options(watch)) as s:
        await s.event("tool_started")
        await s.send("never mind")
        assert "ended early" in (await s.model.heard("never mind")).text


async def test_pdf_reaches_the_next_request(scene):
    async with scene([quote(hold=True)]) as s:
        await s.during("quote")
        await s.send(attachments=[document := pdf()])
        await s.states()
        assert base64.b64encode(document.data).decode() in s.model.requests[1].text


async def test_voice_note_closes_the_gate_and_keeps_its_place(scene):
    heard = asyncio.Event()

    async def transcribe(audio):
        await heard.wait()
        return f"make it {audio.data.split()[1].decode()}"

    async with scene([[quote(hold=True), order(500)]], transcribe=transcribe) as s:
        await s.during("quote")
        await s.send(attachments=[VOICE])
        await s.send("and then TCS")
        s.broker.go.set()
        await s.event("turn_ended")
        heard.set()
        assert await s.states() == ["answered"] * 3
        text = s.model.requests[1].text
        assert text.index("make it fifty") < text.index("and then TCS")
        assert (await s.payloads("transcribed"))[0]["transcript"] == "make it fifty"
        assert s.broker.orders == []


async def _broken(_):
    raise OSError("no GPU")


@pytest.mark.parametrize(("transcribe", "why"), [(None, "no transcribe="), (_broken, "OSError")])
async def test_failed_voice_note_is_visible_to_the_sender_and_the_model(scene, transcribe, why):
    async with scene([[asyncio.Event(), order(500)]], transcribe=transcribe) as s:
        await s.model.request(0)
        voice = await s.send(attachments=[VOICE])
        assert await s.states() == ["answered", "failed"]
        assert why in (await final(s.inbox, voice)).reason
        assert "could not be delivered" in s.conversation
