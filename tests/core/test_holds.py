"""Promise 10 with no CLI: holds, the floor, and the gate as any loop gets it."""

import asyncio

import pytest

from midturn import (
    EventBus,
    Floor,
    NotAllowedError,
    NotFoundError,
    SteeringInbox,
    ToolCall,
)
from tests.support.floor import event, running, soon

ORDER = ToolCall("c1", "order", {"qty": 500})


async def states(inbox, receipts):
    return [(await inbox.status(receipt.trigger_id)).state for receipt in receipts]


async def test_each_hold_is_lifted_on_its_own(inbox):
    await inbox.configure(timezone="UTC")
    halt = await inbox.halt(sender="compliance", reason="limit breach")
    pause = await inbox.pause(sender="lunch")
    assert await inbox.pause(sender="Lunch", reason="again") == pause
    await inbox.resume(sender="lunch")
    with pytest.raises(NotAllowedError, match=f"{halt.id}, a halt by 'compliance'"):
        await inbox.resume(sender="lunch")
    assert (await inbox.overview()).holds == [halt]
    assert "limit breach" in (await inbox.status((await inbox.send("buy")).trigger_id)).reason
    with pytest.raises(NotFoundError):
        await inbox.resume(pause.id)
    await inbox.resume(f" {halt.id.upper()}", sender="head of desk")
    assert not (await inbox.overview()).paused


async def test_senders_pause_goes_before_their_halt(desk):
    await desk.pause(sender="risk")
    await desk.halt(sender="risk")
    await desk.resume(sender="risk")
    assert [hold.kind for hold in (await desk.overview()).holds] == ["halt"]


async def test_halt_cancels_all_that_waits_but_notes_and_pins(inbox):
    opener = await inbox.send("watch INFY")
    async with inbox.turn():
        handed = await inbox.send("buy 900", sender="ben")
        await inbox.take_text()
        queue = [
            await inbox.send("buy 901", sender="cy", mode="now"),
            await inbox.send("report", source="cron", mode="follow_up"),
            await inbox.send("wake up", not_before=soon(3600)),
        ]
        kept = [await inbox.send("tick", mode="note"), await inbox.pin("max 100", key="limit")]
        await inbox.halt(sender="risk", reason="fat finger")
        await inbox.resume(sender="risk")
    assert await states(inbox, [opener, handed, *queue]) == ["cancelled"] * 5
    assert await states(inbox, kept) == ["waiting"] * 2
    await inbox.send("what happened?")
    async with inbox.turn() as turn:
        assert '"risk" halted the desk' in turn.prompt
        assert "> fat finger" in turn.prompt
        assert "buy 901" not in turn.prompt


@pytest.mark.parametrize("stop", ["halt", "cancel"])
async def test_stop_aimed_at_no_desk_is_an_error(inbox, stop):
    with pytest.raises(NotFoundError, match="equities"):
        await getattr(inbox, stop)()
    assert await inbox.bus.desks() == []


async def test_floor_halt_reaches_running_idle_and_later_desks(bus, location):
    busy, idle = SteeringInbox(bus, "busy"), SteeringInbox(bus, "idle")
    own = await idle.pause(sender="lunch")
    sent = [await busy.send("buy 500"), await idle.send("buy 1")]
    async with EventBus(location) as other:
        floor = Floor(other)
        async with busy.turn() as turn:
            hold = await floor.halt(sender="risk", reason="market crash")
            assert not await turn.admit(ORDER)
        assert await states(busy, sent[:1]) + await states(idle, sent[1:]) == ["cancelled"] * 2

        async def work():
            async with later.turn() as turn:
                return bool(await turn.admit(ORDER))

        later = SteeringInbox(bus, "later")
        waiting = await later.send("buy 2")
        assert "market crash" in (await later.status(waiting.trigger_id)).reason
        async with running(work()) as task:
            await event(later, "paused")
            with pytest.raises(NotAllowedError, match="floor"):
                await later.resume(hold.id, sender="risk")
            with pytest.raises(NotAllowedError, match=hold.id):
                await floor.resume(sender="asha")
            seen = await floor.overview()
            assert (seen.holds, [d.paused for d in seen.desks]) == ([hold], [True] * 3)
            assert not task.done()
            await floor.resume(sender="risk")
            assert await asyncio.wait_for(task, 30)
    assert (await idle.overview()).holds == [own]


async def test_erasing_lifts_nobody_elses_hold(desk):
    await desk.send("hello")
    await desk.halt(sender="risk", reason="private words")
    await desk.erase(sender="asha")
    assert [(h.kind, h.by, h.reason) for h in (await desk.overview()).holds] == [
        ("halt", "risk", "")
    ]


async def test_resume_never_accepts_an_unknown_outcome(inbox):
    await inbox.send("buy 500")
    async with inbox.turn() as turn:
        await turn.admit(ORDER)
    await inbox.pause()
    await inbox.resume()
    await inbox.send("buy 1")
    async with inbox.turn() as turn:
        assert "unknown" in (await turn.admit(ToolCall("c2", "order", {}))).reason
        assert await turn.admit(ToolCall("c3", "quote", {}, side_effects=False))
    await inbox.reconcile("c1", "Filled 500.", sender="ops")
    with pytest.raises(NotFoundError):
        await inbox.reconcile("c1", "Filled 0.")
    await inbox.send("buy 1")
    async with inbox.turn() as turn:
        assert "Filled 500." in turn.prompt
        assert await turn.admit(ToolCall("c4", "order", {}))
