"""Keys, caps, timers, topics, pins and expiry."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from midturn import (
    EventBus,
    InboxFullError,
    InvalidInputError,
    NotFoundError,
    SteeringInbox,
    ToolCall,
    Trigger,
)
from tests.support.floor import event, final, payloads, soon


async def prompt(inbox):
    async with asyncio.timeout(30), inbox.turn() as turn:
        turn.reply = "done"
        return turn.prompt


async def test_other_source_needs_a_mode(desk):
    with pytest.raises(InvalidInputError, match=r"mode.*'telegram'"):
        await desk.send("STOP", source="Telegram")
    with pytest.raises(InvalidInputError, match="mode"):
        await desk.redirect("STOP", source="telegram")


async def test_key_belongs_to_its_sender_however_long_ago_it_was_used(inbox):
    first = await inbox.send("buy 500", sender="asha", key="click-17")
    assert (await inbox.send("stop", sender="ben", key="click-17")).seq == 2
    await inbox.discard()
    for _ in range(2):
        await asyncio.gather(*(inbox.send("tick", mode="note") for _ in range(70)))
        await inbox.discard()
        assert await inbox.send("buy 500", sender="asha", key="click-17") == first


async def test_feeds_cannot_use_up_a_persons_room(desk):
    await desk.configure(max_waiting=2)
    sends = [desk.send("tick", source=f"feed{n // 3}", mode="steer") for n in range(60)]
    results = await asyncio.gather(*sends, return_exceptions=True)
    assert sum(not isinstance(result, InboxFullError) for result in results) == 20
    for _ in range(2):
        await desk.send("later", not_before=soon(3600))
    await desk.send("stop")


async def test_topic_keeps_only_the_newest_unread_tick(inbox):
    for n in range(150):
        await inbox.send(f"INFY {n}", source="prices", mode="follow_up", replaces="INFY")
    await inbox.send("INFY elsewhere", source="news", mode="follow_up", replaces="INFY")
    for sender in ("asha", "ben"):
        await inbox.send(f"{sender} says", sender=sender, replaces="INFY")
    texts = [m.text for m in await inbox.pending()]
    assert texts == ["INFY 149", "INFY elsewhere", "asha says", "ben says"]


async def test_timer_closes_no_gate_until_its_time_and_outlives_a_restart(location):
    async with EventBus(location) as bus:
        inbox = SteeringInbox(bus, "equities")
        far = await inbox.send("close out", not_before=soon(3600))
        await inbox.send("buy 500")
        async with inbox.turn() as turn:
            assert "close out" not in turn.prompt
            assert await turn.admit(ToolCall("c1", "order", {}))
            await turn.end_call("c1")
            await inbox.send("stop", not_before=soon(0.3))
            await event(inbox, "due")
            assert not await turn.admit(ToolCall("c2", "order", {}))
        await prompt(inbox)
        await inbox.send("wake up", not_before=soon(0.5), expires_in=60)
        assert "it is set for" in (await inbox.status(far.trigger_id)).reason
    async with EventBus(location) as bus:
        assert (await prompt(SteeringInbox(bus, "equities"))).endswith("> wake up")


async def test_steer_that_expires_unread_still_blocks_what_was_planned(inbox):
    opener = await inbox.send("buy 500")
    async with inbox.turn() as turn:
        await inbox.confirm()
        assert (await final(inbox, await inbox.send("wait", expires_in=0.05))).state == "expired"
        assert not await turn.admit(ToolCall("c1", "order", {}))
    assert "expired unread" in await prompt(inbox)
    assert (await inbox.status(opener.trigger_id)).state == "answered"


async def test_message_can_be_changed_after_a_failed_turn_and_the_model_is_told(desk):
    sent = [await desk.send(text, sender="asha") for text in ("buy 500", "buy TCS")]
    with pytest.raises(ZeroDivisionError):
        async with desk.turn():
            raise ZeroDivisionError
    await desk.edit(sent[0].trigger_id, "buy 5000", sender="ravi")
    await desk.edit(sent[0].trigger_id, "buy 5001", sender="asha")
    await desk.retract(sent[1].trigger_id)
    text = await prompt(desk)
    assert 'edited by "ravi", in its latest wording' in text
    assert "no longer stands" in text
    assert "buy TCS" not in text
    assert (await desk.status(sent[0].trigger_id)).edited_by == "asha"


async def test_order_is_not_tried_again_without_its_expired_correction(desk):
    order = await desk.send("buy 500")
    with suppress(ZeroDivisionError):
        async with desk.turn():
            correction = await desk.send("make it 50", expires_in=1)
            await desk.take_text()
            await desk.confirm()
            raise ZeroDivisionError
    assert [(await final(desk, r)).state for r in (correction, order)] == ["expired", "interrupted"]


@pytest.mark.parametrize(
    ("seconds", "shown"), [(30, None), (90, "1 min ago"), (21_700, "6 h ago"), (3e5, "3 days ago")]
)
async def test_old_message_shows_its_age(desk, seconds, shown):
    await desk.add(Trigger(text="buy", created_at=datetime.now(UTC) - timedelta(seconds=seconds)))
    text = await desk.take_text()
    assert f", {shown}:" in text if shown else " ago" not in text


async def test_pin_closes_the_gate_starts_no_turn_and_stands_until_it_ends(inbox):
    await inbox.send("buy 500")
    async with inbox.turn() as turn:
        pin = await inbox.pin("max 100", key="Limit", sender="risk")
        assert not await turn.admit(ToolCall("c1", "order", {}))
    assert not (await inbox.overview()).has_work
    assert (await inbox.pin("max 100", key="limit", sender="risk")).seq == pin.seq
    await inbox.discard()
    for n in (2, 3):
        await inbox.send("buy")
        async with inbox.turn() as turn:
            assert "> max 100" in turn.prompt  # such a loop may keep no history
            await turn.admit(ToolCall(f"c{n}", "order", {}))
            await turn.end_call(f"c{n}")
    assert [pin.trigger_id in p["had_read"] for p in await payloads(inbox, "tool_started")] == [
        True
    ] * 2
    newer = await inbox.pin("max 10", key="limit", until=soon(0.5))
    assert [m.text for m in (await inbox.overview()).pins] == ["max 10"]
    assert (await final(inbox, newer)).state == "expired"
    with pytest.raises(NotFoundError):
        await inbox.unpin("limit")
    await inbox.send("buy")
    assert "no longer stands" in await prompt(inbox)


async def test_debounce_gathers_a_burst_but_never_delays_a_now(desk):
    await desk.configure(debounce=60)
    await desk.send("one")
    waiting = asyncio.create_task(prompt(desk))
    await event(desk, "claimed")
    await desk.send("two")
    await desk.send("three", mode="now")
    assert (await waiting).count("\n> ") == 3


async def test_debounce_has_a_ceiling(desk):
    await desk.configure(debounce=0.1, max_waiting=10_000)
    waiting = asyncio.create_task(prompt(desk))
    while not waiting.done():
        await desk.send("more")
        await asyncio.sleep(0.02)
    assert (await waiting).count("> more") > 1


async def test_record_is_in_the_chain_and_not_in_the_prompt(desk):
    recorded = await desk.record("risk check", {"limit": 100}, sender="risk")
    with pytest.raises(InvalidInputError, match="payload"):
        await desk.record("big", {"x": "y" * 20_000})
    assert (await desk.bus.history(desk.name))[0].hash == recorded.hash
    await desk.send("hello")
    assert "limit" not in await prompt(desk)
