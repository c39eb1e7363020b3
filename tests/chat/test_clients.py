"""`useChat` 6 and 7 and AG-UI, each against the gateway and a desk on the real CLI."""

import asyncio
import base64
from functools import partial

import pytest

from midturn.testing import Call, Fail, Say
from tests.support.floor import ORDER, order, png, quote

UNREAD = "Not run: the agent had not read a newer message"
QUOTED = "quote(): last 1520.40"
LONG = "Nifty 📈 rose, सेंसेक्स fell.\u2028" * 40
ONE_OF_EACH = pytest.mark.parametrize("kind", ["ai6", "agui"], indirect=True)


@pytest.fixture
def desk(managed):
    return partial(managed, opening=None)


async def texts(s):
    return [message["text"] for message in await s.payloads("received")]


async def test_message_sent_mid_turn_steers_it_and_nothing_is_shown_twice(desk, connect):
    script = [["Checking.", quote(hold=True), order(500)], order(50), "Bought 50.", "You hold 50."]
    async with desk(script) as s:
        chat = await connect(s)
        await chat.do("send", "buy 500")
        await chat.shows("quote(): runs")
        await chat.do("send", "make it 50")
        await s.event("received", 2)
        s.broker.go.set()
        await chat.shows("assistant: Bought 50.")
        await chat.idle()
        await chat.do("send", "position?")
        shown = await chat.idle()
        shown.lines.remove(f"order(500): {UNREAD}")  # AG-UI has it below the correction
        assert shown.lines == [
            "user: buy 500",
            "assistant: Checking.",
            QUOTED,
            "user: make it 50",
            "order(50): FILLED-50",
            "assistant: Bought 50.",
            "user: position?",
            "assistant: You hold 50.",
        ]
        assert (shown.errors, shown.ending, shown.requests) == ([], "answered", 3)
        assert (await texts(s), s.broker.fills) == (["buy 500", "make it 50", "position?"], [50])


@ONE_OF_EACH
async def test_burst_of_messages_holds_few_connections_and_gets_one_answer(desk, connect):
    async with desk([quote(hold=True), "Heard all."]) as s:
        chat = await connect(s)
        await chat.do("send", "buy")
        await chat.shows("quote(): runs")
        for n in range(8):
            await chat.do("send", f"and {n}")
            await s.event("received", text=f"and {n}")
        await chat.until(lambda shown: shown.busy <= 2)  # a browser allows a host six
        s.broker.go.set()
        sent = [f"user: and {n}" for n in range(8)]
        assert (await chat.idle()).lines == ["user: buy", QUOTED, *sent, "assistant: Heard all."]


@ONE_OF_EACH
async def test_photo_sent_while_the_model_writes_splits_no_text(desk, connect):
    async with desk([Say(LONG, seconds=2), "A teal square."]) as s:
        chat = await connect(s)
        await chat.do("send", "news?")
        await chat.until(lambda shown: len(shown.lines) == 2)
        photo = base64.b64encode(png().data).decode()
        await chat.do("send", "and this?", [["chart.png", "image/png", photo]])
        shown = await chat.idle()
        first, second = [f"assistant: {said['text']}" for said in await s.payloads("said")]
        assert (shown.lines, shown.errors) == (
            ["user: news?", first, "user: and this?", second],
            [],
        )


@ONE_OF_EACH
async def test_two_approvals_in_a_reply_that_is_still_being_written(desk, connect):
    script = [[order(1), order(2), Say(LONG, seconds=1)], "Done."]
    async with desk(script, approve=[ORDER]) as s:
        chat = await connect(s)
        await chat.do("send", "buy")
        for qty in (1, 2):
            await chat.until(
                lambda shown, qty=qty: shown.idle and f"order({qty}): asks" in shown.lines
            )
            await chat.do("decide", True)
        await chat.shows("assistant: Done.")
        shown = await chat.idle()
        said = [line[11:] for line in shown.lines if line.startswith("assistant: ")]
        assert ("".join(said), s.broker.fills, shown.requests) == (f"{LONG}Done.", [1, 2], 3)


async def test_approval_and_rejection(desk, connect):
    script = [["Buying.", order(500)], order(50), "Bought 50."]
    async with desk(script, approve=[ORDER]) as s:
        chat = await connect(s)
        await chat.do("send", "buy")
        assert (await chat.idle()).lines[-1] == "order(500): asks"
        assert (await chat.idle()).waiting[-1] is None
        await chat.do("decide", False, "too many")
        await chat.until(lambda shown: shown.idle and "order(50): asks" in shown.lines)
        assert ("too many" in s.conversation, s.broker.orders) == (True, [])
        await chat.do("decide", True)
        await chat.shows("assistant: Bought 50.")
        shown = await chat.idle()
        assert shown.lines.pop(2).startswith("order(500): Not run")
        assert shown.lines == [
            "user: buy",
            "assistant: Buying.",
            "order(50): FILLED-50",
            "assistant: Bought 50.",
        ]
        assert (shown.errors, shown.requests, s.broker.fills) == ([], 3, [50])


@ONE_OF_EACH
async def test_approval_is_left_to_someone_who_has_the_right(desk, connect):
    async with desk([order(500), "Bought."], approve=[ORDER]) as s:
        junior, ravi = await connect(s, "junior"), await connect(s, "ravi")
        await junior.do("send", "buy")
        await junior.until(lambda shown: "approv" in str(shown.waiting))
        await ravi.do("reconnect")
        assert (await ravi.idle()).lines == ["junior: buy", "order(500): asks"]
        await ravi.do("decide", True)
        done = ["order(500): FILLED-500", "assistant: Bought."]
        assert (await junior.idle()).lines == ["user: buy", *done]
        assert (await ravi.shows(done[1])).lines == ["junior: buy", *done]


@ONE_OF_EACH
async def test_new_message_dismisses_an_approval(desk, connect):
    async with desk([order(500), "Dropped."], approve=[ORDER]) as s:
        chat = await connect(s)
        await chat.do("send", "buy")
        await chat.idle()
        await chat.do("send", "no, wait")
        shown = await chat.idle()
        assert shown.lines[2:] == ["user: no, wait", "assistant: Dropped."]
        assert (shown.errors, s.broker.orders) == ([], [])


async def test_question_is_answered_once(desk, connect):
    options = [{"label": label, "description": label} for label in ("NSE", "BSE")]
    question = {"question": "Where?", "header": "Venue", "options": options, "multiSelect": False}
    script = [Call("AskUserQuestion", {"questions": [question]}), "On it."]
    async with desk(script, tools=["AskUserQuestion"]) as s:
        chat = await connect(s)
        await chat.do("send", "buy")
        assert (await chat.idle()).lines[-1] == "AskUserQuestion(): asks"
        await chat.do("answer", {"Where?": "BSE"})
        await chat.shows("assistant: On it.")
        shown = await chat.idle()
        assert [p["answers"] for p in await s.payloads("question_answered")] == [{"Where?": "BSE"}]
        assert ("BSE" in shown.lines[1], shown.errors, shown.requests) == (True, [], 2)


async def test_client_that_is_cut_off_or_joins_mid_answer_ends_with_the_exact_text(
    desk, connect, gateway
):
    async with desk([[Say(LONG, seconds=2), order(50)], "Done."]) as s:
        chat, watcher = await connect(s), await connect(s, "ravi")
        await watcher.idle()
        await chat.do("send", "news?")
        shown = await chat.until(lambda shown: len(shown.lines) == 2 and len(shown.lines[1]) > 20)
        assert len(shown.lines[1]) < len(LONG)
        gateway.cut()
        await s.event("paused")
        await chat.idle()
        await chat.do("reconnect")
        await watcher.do("reconnect")
        answer = [f"assistant: {LONG}", "order(50): FILLED-50", "assistant: Done."]
        assert (await chat.idle()).lines == ["user: news?", *answer]
        assert (await watcher.idle()).lines == ["asha: news?", *answer]
        for again in ("reconnect", "again"):
            await chat.do(again)
            assert (await chat.idle()).lines == ["user: news?", *answer]
        assert (await texts(s), s.broker.fills) == (["news?"], [50])
        assert not (await s.inbox.overview()).holds


async def stopped(s, connect, query=""):
    """A client that pressed stop while an order waited behind a quote, which has now ended."""
    chat = await connect(s, query=query)
    await chat.do("send", "buy 500")
    await chat.shows("quote(): runs")
    await chat.do("stop")
    await s.event("paused")
    s.broker.go.set()
    return chat


async def test_stop_keeps_the_order_from_going_out(desk, connect):
    async with desk([[quote(hold=True), order(500)]]) as s:
        chat = await stopped(s, connect, "grace=1")
        await s.event("settled", state="cancelled", by="asha")
        await s.event("resumed")
        await chat.do("reconnect")
        assert ((await chat.idle()).ending, s.broker.orders) == ("cancelled", [])


@ONE_OF_EACH
async def test_stop_works_after_a_steer(desk, connect):
    async with desk([quote(hold=True), order(50)]) as s:
        chat = await connect(s, query="grace=0")
        await chat.do("send", "buy 500")
        await chat.shows("quote(): runs")
        await chat.do("send", "make it 50")
        await s.event("received", 2)
        await chat.do("stop")
        await s.event("resumed")
        s.broker.go.set()
        await s.event("settled", 2, state="cancelled")
        assert ((await chat.idle()).errors, s.broker.orders) == ([], [])


@ONE_OF_EACH
async def test_message_after_a_stop_replaces_the_work(desk, connect):
    async with desk([[quote(hold=True), order(500)], "You have 9 lakh."]) as s:
        chat = await stopped(s, connect)
        await chat.do("send", "cash?")
        assert (await chat.idle()).lines[-1] == "assistant: You have 9 lakh."
        assert [p["state"] for p in await s.payloads("settled")] == ["cancelled", "answered"]
        assert s.broker.orders == []


@ONE_OF_EACH
async def test_reload_lifts_no_pause_that_a_person_placed(desk, connect):
    async with desk([[quote(hold=True), order(500)], "Bought."]) as s:
        await stopped(s, connect)
        hold = await s.inbox.pause(reason="lunch", sender="asha")
        reloaded = await connect(s)
        await reloaded.do("reconnect")
        await reloaded.until(lambda shown: "lunch" in str(shown.waiting))
        assert ((await s.inbox.overview()).holds, s.broker.orders) == ([hold], [])
        await s.inbox.resume(sender="asha")
        assert (await reloaded.idle()).lines[-2:] == [
            "order(500): FILLED-500",
            "assistant: Bought.",
        ]


@ONE_OF_EACH
async def test_newer_connection_takes_over_so_that_the_older_one_stops_nothing(desk, connect):
    async with desk([quote(hold=True), "Done."]) as s:
        first, second = await connect(s, query="grace=0"), await connect(s)
        await first.do("send", "price?")
        await first.shows("quote(): runs")
        await second.do("reconnect")
        assert "newer connection" in (await first.idle()).errors[0]
        s.broker.go.set()
        assert (await second.idle()).lines[-2:] == [QUOTED, "assistant: Done."]


@pytest.mark.parametrize("kind", ["ai6"], indirect=True)
@pytest.mark.parametrize(("caller", "query"), [("junior", ""), ("asha", "on_close=continue")])
async def test_work_goes_on_without_the_right_or_the_wish_to_stop_it(desk, connect, caller, query):
    async with desk([[quote(hold=True), order(500)], "Bought."]) as s:
        chat = await connect(s, caller, query)
        await chat.do("send", "buy")
        await chat.shows("quote(): runs")
        await chat.do("stop")
        await chat.idle()
        s.broker.go.set()
        await s.event("settled", state="answered")
        assert (await s.payloads("paused"), s.broker.fills) == ([], [500])


async def test_message_of_another_sender_is_shown_where_it_was_read(desk, connect, kind):
    async with desk([quote(hold=True), "Holding off."]) as s:
        chat = await connect(s, query="steering=true" if kind == "ai7" else "")
        await chat.do("send", "buy")
        await chat.shows("quote(): runs")
        await s.send("limit hit", sender="risk")
        s.broker.go.set()
        heard = "risk steers: limit hit" if kind == "ai7" else "risk: limit hit"
        assert (await chat.idle()).lines == ["user: buy", QUOTED, heard, "assistant: Holding off."]


@ONE_OF_EACH
async def test_file_reaches_the_model_once_and_a_refusal_reaches_the_user(desk, connect):
    async with desk(["Read.", Fail(400, "bad request"), "ok"]) as s:
        chat = await connect(s)
        csv = base64.b64encode("symbol,qty\nइन्फी,50\n".encode()).decode()
        await chat.do("send", "orders", [["orders.csv", "text/csv", csv]])
        await chat.idle()
        assert "इन्फी,50" in s.conversation
        await chat.do("send", "chart", [["chart.png", "image/png", csv]])
        assert "chart.png" in (await chat.idle()).errors[0]
        assert await texts(s) == ["orders"]


@ONE_OF_EACH
async def test_user_is_told_why_a_message_waits_and_that_it_failed(desk, connect):
    recovered = asyncio.Event()

    def script(_):
        return quote() if recovered.is_set() else Fail(529, "Overloaded")

    async with desk(script, max_turns=1) as s:
        chat = await connect(s)
        await chat.do("send", "buy")
        await chat.until(lambda shown: "Overloaded" in str(shown.waiting))
        recovered.set()
        shown = await chat.idle()
        assert shown.waiting[-1] is None
        assert [error.partition(":")[0] for error in shown.errors] == [
            "The message ended as interrupted"
        ]
