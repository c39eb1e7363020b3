"""Sending and the queue, on both stores."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from midturn import (
    BlockingBus,
    EventBus,
    InboxFullError,
    KeyConflictError,
    NotFoundError,
    NotWaitingError,
    SteeringInbox,
    Trigger,
    TurnCancelledError,
    TurnEndedError,
)
from tests.support.floor import payloads, png


async def test_same_key_gives_the_first_receipt_even_after_a_restart(location):
    async with EventBus(location) as bus:
        inbox = SteeringInbox(bus, "equities")
        first = await inbox.send("buy 50", key="click-17")
        async with inbox.turn():
            await inbox.confirm()
    async with EventBus(location) as bus:
        inbox = SteeringInbox(bus, "equities")
        assert await inbox.send("buy 50", key="click-17") == first
        with pytest.raises(KeyConflictError):
            await inbox.send("buy 51", key="click-17")
        assert len(await payloads(inbox, "received")) == 1


async def test_racing_sends_with_one_key_store_one_message(inbox, location):
    async with EventBus(location) as other:
        inboxes = [inbox, SteeringInbox(other, "equities")] * 10
        receipts = await asyncio.gather(*(i.send("buy 50", key="k") for i in inboxes))
    assert {receipt.seq for receipt in receipts} == {1}


async def test_one_past_the_cap_is_refused_and_crowds_out_nothing(inbox):
    sends = [inbox.send(f"alert {n}", source="feed", mode="follow_up") for n in range(101)]
    *accepted, refused = await asyncio.gather(*sends, return_exceptions=True)
    assert isinstance(refused, InboxFullError)
    assert (refused.mode, refused.limit) == ("follow_up", 100)
    await inbox.send("stop")
    await inbox.configure(max_waiting=1)
    await inbox.redirect("sell", sender="ben")
    await inbox.pause()
    assert [m.trigger_id for m in await inbox.pending()][:100] == [r.trigger_id for r in accepted]


async def test_edit_keeps_the_original_and_is_refused_once_handed(inbox):
    receipt = await inbox.send("buy 500", sender="asha")
    await inbox.edit(receipt.trigger_id, "buy 50", sender="ben")
    async with inbox.turn() as turn:
        assert turn.prompt.endswith("> buy 50")
        with pytest.raises(NotWaitingError, match="handed"):
            await inbox.retract(receipt.trigger_id)
        await inbox.confirm()
    with pytest.raises(NotWaitingError, match="answered"):
        await inbox.edit(receipt.trigger_id, "buy 5")
    with pytest.raises(NotFoundError):
        await inbox.retract("m-none")
    assert (await payloads(inbox, "received"))[0]["text"] == "buy 500"
    assert (await payloads(inbox, "edited"))[0]["by"] == "ben"
    assert (await inbox.status(receipt.trigger_id)).text == "buy 50"


async def test_priority_discard_and_retract_decide_what_runs(inbox):
    sent = {
        t: await inbox.send(t, mode="follow_up", source=t[0])
        for t in ("a1", "a2", "a3", "a4", "b1")
    }
    await inbox.prioritize(sent["a3"].trigger_id, 5)
    await inbox.retract(sent["a2"].trigger_id)
    assert await inbox.discard(keep=lambda m: m.source == "a") == [sent["b1"].trigger_id]
    ran = []
    while await inbox.pending():
        async with inbox.turn() as turn:
            ran.append(turn.trigger.text)
            await inbox.confirm()
    assert ran == ["a3", "a1", "a4"]


async def test_follow_up_expires_with_no_runner(inbox):
    receipt = await inbox.send("stale quote", mode="follow_up", expires_in=0.05)
    assert (await inbox.wait(receipt.trigger_id)).state == "expired"


async def test_only_into_needs_that_turn_to_be_running(inbox):
    opener = await inbox.send("buy 500")
    async with inbox.turn():
        await inbox.send("make it 50", only_into=opener.trigger_id)
    with pytest.raises(TurnEndedError):
        await inbox.send("make it 5", only_into=opener.trigger_id)


async def test_losing_the_race_with_a_turn_loses_nothing(inbox):
    await inbox.add(Trigger(text="make it 50"), running_trigger_id="m-over")
    async with inbox.turn() as turn:
        assert turn.trigger.text == "make it 50"
    (steering,) = await payloads(inbox, "steering")
    assert (steering["into_trigger_id"], steering["delivered"]) == ("m-over", False)


async def test_send_that_races_with_the_finalizer_is_never_stranded(inbox, location):
    async with EventBus(location) as other:
        frontend = SteeringInbox(other, "equities")
        sending = asyncio.create_task(frontend.send("0"))
        for n in range(30):
            async with asyncio.timeout(10), inbox.turn() as turn:
                assert turn.trigger.text == str(n)
                await inbox.confirm()
                await sending
                sending = asyncio.create_task(frontend.send(str(n + 1)))
                await asyncio.sleep(n % 3 / 2000)
        await sending


async def test_loop_without_the_sdk_takes_confirms_and_requeues(inbox):
    await inbox.send("buy 500")
    async with inbox.turn() as turn:
        assert await inbox.take_text() is None
        read = await inbox.send("make it 50", metadata={"route": 7})
        assert "> make it 50" in await inbox.take_text()
        await inbox.confirm()
        await inbox.send("this chart", attachments=[png()])
        assert await inbox.take_text() is None
        turn.reply = "bought 50"
    assert (await inbox.status(read.trigger_id)).reply == "bought 50"
    steering = await payloads(inbox, "steering")
    assert [(p["delivered"], p["metadata"]) for p in steering] == [
        (True, {"route": 7}),
        (False, {}),
    ]
    async with inbox.turn() as turn:
        assert turn.attachments == [png()]
        await inbox.cancel(reason="enough")
        with pytest.raises(TurnCancelledError, match="enough"):
            await inbox.take_text()


async def test_host_with_its_own_queue_takes_the_unread_ones(inbox):
    read = await inbox.send("read")
    await inbox.take_text()
    await inbox.confirm()
    handed = await inbox.send("handed")
    await inbox.take_text()
    await inbox.send("waiting", attachments=[png()])
    taken = await inbox.take_undelivered()
    assert [(t.text, t.attachments) for t in taken] == [("handed", ()), ("waiting", (png(),))]
    assert [(await inbox.status(r.trigger_id)).state for r in (read, handed)] == [
        "answered",
        "taken",
    ]
    assert [p["delivered"] for p in await payloads(inbox, "steering")] == [True, False, False]


async def test_turn_that_raises_is_tried_again_as_a_possible_repeat(inbox):
    receipt = await inbox.send("buy 500")
    with pytest.raises(ZeroDivisionError):
        async with inbox.turn():
            raise ZeroDivisionError
    async with inbox.turn() as turn:
        assert turn.trigger.id == receipt.trigger_id
        assert "possible repeat" in turn.prompt


async def test_pause_and_settings_outlive_the_process(location, monkeypatch):
    async with EventBus(location) as bus:
        await SteeringInbox(bus, "equities").pause()
        await SteeringInbox(bus, "equities").configure(skip="all")
    monkeypatch.setenv("MIDTURN_SKIP", "effects")
    monkeypatch.setenv("MIDTURN_DELIVERY", "One-at-a-time ")
    async with EventBus(location) as bus:
        desk = await SteeringInbox(bus, "equities").overview()
    assert (desk.paused, desk.settings.skip, desk.settings.delivery) == (
        True,
        "all",
        "one_at_a_time",
    )


def test_threads_share_a_blocking_bus(location):
    with BlockingBus(location) as desks, ThreadPoolExecutor(8) as pool:
        inbox = desks.inbox("equities")
        receipts = pool.map(lambda n: desks.call(inbox.send, f"n{n}"), range(100))
        assert sorted(receipt.seq for receipt in receipts) == list(range(1, 101))
        with pytest.raises(InboxFullError):
            desks.call(inbox.send, "one more")
