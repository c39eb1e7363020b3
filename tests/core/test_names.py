"""A desk keeps its first spelling, so two ids never share one."""

import asyncio

import pytest

from midturn import EventBus, InvalidInputError, SteeringInbox
from midturn.base.names import FLOOR
from midturn.bus.bus import logs_of
from midturn.rules import holds
from tests.support import floor


async def test_names_keep_their_spelling(bus):
    names = ["+919800000000", "-1001234", "_draft", "Ab3De", "asha+1@example.com", "ΣΟΦΟΣ"]
    for name in names:
        await SteeringInbox(bus, f" {name} ").send("x")
    assert await bus.desks() == [event.desk async for event in bus.replay()] == names
    assert [await logs_of(bus).store.spelling(n) for n in ("aB3dE", "none")] == ["Ab3De", None]


@pytest.mark.parametrize("name", ["*", "-", ".hidden", ":a", "@a", "a b", "a/b", "\u0301a"])
def test_what_is_no_name_is_refused(name):
    with pytest.raises(InvalidInputError, match="desk"):
        SteeringInbox(EventBus(), name)


async def test_other_spelling_can_neither_read_nor_write(bus):
    early = SteeringInbox(bus, "aB3dE")
    assert await early.pending() == []
    waiting = asyncio.create_task(anext(bus.subscribe("aB3dE")))
    photo = floor.png()
    sent = await SteeringInbox(bus, "Ab3De").send("private", attachments=[photo])
    (event,) = await bus.history("Ab3De")
    for attempt in (
        waiting,
        early.send("mine"),
        early.pending(),
        early.halt(),
        early.status(sent.trigger_id),
        SteeringInbox(bus, "ab3de").overview(),
        bus.history("ab3de"),
        bus.history("ab3de", after=5),
        bus.page("ab3de"),
        logs_of(bus).store.blob("ab3de", event.payload["attachments"][0]["sha256"]),
    ):
        with pytest.raises(InvalidInputError, match="differs only by case from the desk 'Ab3De'"):
            await attempt
    assert await bus.history("Ab3De") == [event]


async def test_of_racing_creators_one_spelling_wins(location):
    async with EventBus(location) as one, EventBus(location) as two:
        for n in range(10):
            inboxes = [
                SteeringInbox(b, f"{s}{n}") for b, s in ((one, "ab"), (one, "aB"), (two, "AB"))
            ]
            await asyncio.gather(*(inbox.pending() for inbox in inboxes))
            sent = await asyncio.gather(*(i.send("x") for i in inboxes), return_exceptions=True)
            refused = [isinstance(outcome, InvalidInputError) for outcome in sent]
            assert sorted(refused) == [False, True, True]
            winner = inboxes[refused.index(False)].name
            assert [event.desk for event in await two.history(winner)] == [winner]


async def test_floor_is_no_desk(bus):
    await logs_of(bus).journal(FLOOR).run(lambda d: holds.halt(d, "closed", "asha"))
    assert await bus.desks() == []
