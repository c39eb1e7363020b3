"""The gateway's event streams and history."""

import asyncio

import pytest

from midturn import SteeringInbox
from midturn.bus.bus import logs_of
from midturn.server import Caller
from midturn.values.events import Delta
from tests.support.gateway import DESK, by, hosting, problem, stream


@pytest.fixture
def callers():
    return {"asha": Caller("asha", {"equities": ["read"], "fx-*": ["read"]})}


@pytest.fixture
async def http(desk, callers):
    async with hosting(desk.bus, callers) as opened:
        opened.headers = by("asha")
        yield opened


async def test_events_resume_after_the_last_id_with_no_gap_or_repeat(http, desk):
    for text in ("one", "two\n\nid: 99\ndata: {}\r\u2028"):
        await desk.send(text)
    async with stream(http, headers={"Last-Event-ID": "1"}) as frames:
        first = await anext(frames)
        assert (first.id, first.data["payload"]["text"]) == (2, text)
        await desk.send("three")
        assert (await anext(frames)).id == 3
    for url in (f"{DESK}/events", "/events"):
        beyond = await http.get(url, headers={"Last-Event-ID": "4"})
        assert problem(beyond) == (422, "invalid_input")


async def test_one_stream_has_every_readable_desk_and_resumes(http, desk):
    async def send(*desks):
        for name in desks:
            await SteeringInbox(desk.bus, name).send("hello")

    await send("fx-past")
    async with stream(http, "/events") as frames:
        await send("metals", "fx-eur", "metals", "equities")
        seen = [await anext(frames), await anext(frames)]
    assert [frame.data["desk"] for frame in seen] == ["fx-eur", "equities"]
    await send("metals", "fx-yen", "equities")
    async with stream(http, "/events", {"Last-Event-ID": str(seen[1].id)}) as frames:
        assert (await anext(frames)).data["desk"] == "fx-yen"
    async with stream(http, "/events?after=0&watch=fx-yen&watch=metals&only_watched=1") as frames:
        assert (await anext(frames)).data["desk"] == "fx-yen"


@pytest.mark.parametrize(
    "url", [f"{DESK}/events?after=1&deltas=true", "/events?watch=equities&watch=metals"]
)
async def test_text_comes_as_it_is_written_from_readable_desks_only(http, desk, url):
    await desk.send("position?")
    await SteeringInbox(desk.bus, "metals").send("position?")

    async def write():
        for offset in range(1000):
            for name, letter in (("metals", "x"), ("equities", "é")):
                logs_of(desk.bus).publish(Delta(name, None, "block", offset, letter, 1))
            await asyncio.sleep(0.02)

    async with stream(http, url) as frames:
        writing, text = asyncio.create_task(write()), ""
        while len(text) < 5:
            frame = await anext(frames)
            assert (frame.event, frame.id, frame.data["offset"]) == ("delta", None, len(text))
            text += frame.data["text"]
        writing.cancel()
    assert set(text) == {"é"}


async def test_page_can_ask_for_a_heartbeat(http):
    for url in (f"{DESK}/events", "/events"):
        async with stream(http, f"{url}?heartbeat=true") as frames:
            assert (await anext(frames)).event == "heartbeat"


async def test_streams_end_once_their_access_is_revoked(http, desk, callers):
    reader = callers["asha"]
    callers |= {"left": reader, "demoted": reader, "narrowed": reader, "unchanged": reader}
    order = {"path": f"{DESK}/events", "expires_in": 3}
    ticket = (await http.post("/tickets", json=order)).json()["ticket"]
    async with (
        stream(http, headers=by("left")) as left,
        stream(http, headers=by("demoted")) as demoted,
        stream(http, "/events", by("narrowed")) as narrowed,
        stream(http, f"{DESK}/events?ticket={ticket}") as expired,
        stream(http, headers=by("unchanged")) as unchanged,
    ):
        del callers["left"]
        callers["demoted"] = Caller("asha", {"equities": ["send"]})
        callers["narrowed"] = Caller("asha", {"equities": ["read"]})
        async with asyncio.timeout(15):
            for frames in (left, demoted, narrowed, expired):
                assert [frame async for frame in frames] == []
        await desk.send("still here")
        assert (await anext(unchanged)).id == 1


async def test_history_goes_back_in_pages_with_no_gap(http, desk):
    for size in (1, 200_000, 200_000, 200_000, 1, 1, 1):
        await desk.send("x" * size)
    pages, query = [], {"limit": 3}
    while query.get("before", True):
        page = (await http.get(f"{DESK}/history", params=query)).json()
        pages.append([event["seq"] for event in page["events"]])
        query["before"] = page["before"]
    assert pages == [[7, 6, 5], [4, 3], [2, 1]]
    assert (await http.get("/desks/fx-new/history")).json() == {"events": [], "before": None}
