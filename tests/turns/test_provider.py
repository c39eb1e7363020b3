"""Each kind of failure of the provider, through the real CLI."""

import asyncio

import pytest

from midturn.testing import Drop, Fail, Stop, Usage
from tests.support.floor import OLDER, final, order, pdf, png

ACCOUNT = {
    "overloaded": Fail(529, "overloaded"),
    "dead key": Fail(401, "invalid x-api-key"),
    "forbidden": Fail(403, "not allowed"),
    "retired model": Fail(404, "model: gone"),
    "no credit": Fail(400, "Your credit balance is too low"),
    "cap": Fail(400, "You have reached your specified API usage limits."),
    "disabled": Fail(400, "This organization has been disabled."),
    "unheard of": Fail(400, "A wording that nobody has seen."),
    "dropped": [Drop()],
}


@pytest.mark.parametrize("failure", ACCOUNT)
async def test_queue_holds_says_why_and_blames_nobody(managed, failure, caplog):
    down = False
    async with managed(lambda _: ACCOUNT[failure] if down else "done", model=OLDER) as s:
        await s.states()
        down = True
        for n in range(3):
            await s.send(f"job {n}", mode="follow_up")
        async with asyncio.timeout(60):
            async for event in s.inbox.bus.subscribe(s.inbox.name):
                if event.kind == "turn_ended" and event.payload["retry_at"]:
                    break
        assert (await s.inbox.status(s.receipts[-1].trigger_id)).reason == event.payload["detail"]
        down = False
        assert await s.states() == ["answered"] * 4
        assert s.conversation.count("> buy 500") == s.conversation.count("> job 0") == 1
        assert caplog.text.count("holds its queue") == 1
        assert (await s.inbox.overview()).reason is None


@pytest.mark.parametrize("retries", ["0", "10"], ids=["ours", "the CLI's"])
@pytest.mark.parametrize("change", ["expired", "retracted"])
async def test_unread_order_is_taken_back_during_an_outage(managed, change, retries):
    down, env = True, {"CLAUDE_CODE_MAX_RETRIES": retries}
    async with managed(lambda _: Fail(500) if down else "done", opening=None, env=env) as s:
        await s.event("claimed")
        sent = await s.send("buy 500", expires_in=3 if change == "expired" else None)
        if change == "retracted":
            await s.event("turn_ended" if retries == "0" else "stalled")
            await s.inbox.pause()
            while retries == "0" and (await s.inbox.overview()).turn:
                await asyncio.sleep(0.01)
            await s.inbox.retract(sent.trigger_id)
            await s.inbox.resume()
        assert (await final(s.inbox, sent)).state == change
        down = False
        await s.send("where are we?")
        await s.states()
        assert "buy 500" not in s.conversation or "no longer stands" in s.conversation


async def test_refused_history_gives_a_new_conversation_with_a_recap(managed):
    def script(request):
        spoilt = len(s.receipts) > 1 and "image/png" in request.text
        return Fail(400, "bad history") if spoilt else order(7) if not request.index else "done"

    async with managed(script, opening=None, model=OLDER) as s:
        await s.send("buy 7 of this", attachments=[png()])
        await s.states()
        await s.send("where are we?")
        assert await s.states() == ["answered"] * 2
        assert all(text in s.conversation for text in ("> buy 7 of this", "FILLED-7"))
        assert [p["by"] for p in await s.payloads("conversation_started")] == ["midturn"]


@pytest.mark.parametrize("company", [False, True])
async def test_file_that_the_cli_drops_is_reported_to_its_sender(managed, company):
    def script(request):
        has_pdf = '"document"' in str(request.body["messages"]).replace("'", '"')
        why = "messages.0.content.1.pdf.source.base64.data: The PDF specified was not valid."
        return Fail(400, why) if has_pdf else "done"

    async with managed(script, opening=None, model=OLDER) as s:
        await s.inbox.pause()
        await s.send("read this", attachments=[pdf()])
        if company:
            await s.send("and this", attachments=[png()])
        await s.inbox.resume()
        assert await s.states() == ["failed", "answered"][: 1 + company]
        assert "attachment did not reach" in (await final(s.inbox, s.receipts[0])).reason


async def test_every_queued_image_is_in_some_request(managed):
    async with managed(opening=None, model=OLDER) as s:
        await s.inbox.pause()
        for n in range(12):
            await s.send(f"album {n}", attachments=[png(n * 10 + i) for i in range(10)])
        await s.inbox.resume()
        await s.states()
        sent = "".join(request.text for request in s.model.requests)
        assert all(
            png(n).model_dump(mode="json")["data"].replace("-", "+").replace("_", "/") in sent
            for n in range(120)
        )


async def test_refused_context_blames_no_message(managed):
    async with managed(lambda _: Fail(400), context=lambda: "positions", model=OLDER) as s:
        await s.event("turn_ended", nth=4)
        assert await s.payloads("settled") == []


async def test_refused_pin_pauses_the_desk(managed):
    async with managed(
        lambda r: Fail(400) if "max 100" in r.text else order(500), opening=None, model=OLDER
    ) as s:
        await s.inbox.pin("max 100", key="limit")
        await s.send("buy 500")
        assert "'limit'" in (await s.event("paused")).payload["reason"]
        assert s.broker.orders == []


async def test_outage_during_a_compaction_keeps_the_conversation(managed):
    down = False

    def script(request):
        return Fail(529) if down else [Usage(999_000 if request.index == 1 else 10), "done"]

    async with managed(script) as s:
        await s.states()
        await s.send("fill the context")
        await s.states()
        down = True
        await s.send("where are we?")
        await s.event("turn_ended", nth=5)
        assert {p["outcome"] for p in await s.payloads("turn_ended")} == {"completed", "api_error"}


async def test_output_limit_ends_in_a_final_state(scene):
    async with scene(lambda _: ["and", Stop("max_tokens")]) as s:
        assert await s.states() == ["interrupted"]
        assert "limit" in (await final(s.inbox, s.receipts[0])).reason


async def test_each_turn_has_the_budget_to_itself(managed):
    async with managed(lambda _: [Usage(20_000), "done"], model=OLDER, max_budget_usd=0.1) as s:
        for n in range(3):
            await s.send(f"job {n}", mode="follow_up")
        assert await s.states() == ["answered"] * 4
        assert "buy 500" in s.conversation
