"""The gateway's view of the floor."""

import asyncio
from datetime import UTC, datetime, timedelta

from claude_agent_sdk import tool

from midturn import OutcomeUnknownError, SteeringInbox
from midturn.claude import Worker
from midturn.server import Caller
from midturn.server.callers import RIGHTS
from midturn.testing import Call, Usage
from tests.support.floor import ORDER, Broker, order, running
from tests.support.gateway import by, hosting, stream

CALLERS = {
    "asha": Caller("asha", {"fx-*": ["read"], "fx-Eur": ["read", "stop"]}),
    "risk": Caller("risk", {"*": RIGHTS}),
    "feed": Caller("feed", {"*": ["send"]}, source="alerts"),
}


async def until(frames, wanted):
    """The next view of the floor that is `wanted`."""
    async with asyncio.timeout(20):
        async for frame in frames:
            if frame.event == "floor" and wanted(frame.data):
                return frame.data
    raise AssertionError("the stream ended")


def needs(view):
    return {card["desk"]: card["needs"] for card in view["desks"]}


async def test_floor_shows_readable_desks_and_then_only_those_that_change(bus):
    for name in ("fx-Eur", "fx-yen", "metals"):
        await SteeringInbox(bus, name).send("for later", mode="note")
    async with hosting(bus, CALLERS) as http, stream(http, "/events?floor=1", by("asha")) as frames:
        first = (await anext(frames)).data
        assert first == (await http.get("/floor", headers=by("asha"))).json()
        assert [(card["desk"], card["rights"], card["needs"]) for card in first["desks"]] == [
            ("fx-Eur", ["read", "stop"], []),
            ("fx-yen", ["read"], []),
        ]
        await SteeringInbox(bus, "metals").send("buy 5")
        await SteeringInbox(bus, "fx-Eur").pause()
        assert needs(await until(frames, bool)) == {"fx-Eur": ["hold"]}
        await SteeringInbox(bus, "fx-New").send("buy 5")
        assert needs(await until(frames, bool)) == {"fx-New": ["no_runner"]}
        await http.post("/floor/halt", json={"reason": "crash"}, headers=by("risk"))
        view = await until(frames, lambda view: view["holds"])
        assert [(hold["by"], hold["reason"]) for hold in view["holds"]] == [("risk", "crash")]
        assert (await http.get("/floor", headers=by("feed"))).json()["holds"] == []
        view = (await http.get("/floor", headers=by("asha"))).json()
        assert needs(view) == dict.fromkeys(["fx-Eur", "fx-New", "fx-yen"], ["hold"])  # noqa: RUF024


async def test_floor_notices_what_changes_with_no_event(desk):
    await desk.send("open", mode="follow_up", not_before=datetime.now(UTC) + timedelta(seconds=1))
    async with (
        hosting(desk.bus, CALLERS) as http,
        stream(http, "/events?floor=1", by("risk")) as frames,
    ):
        await until(frames, lambda view: needs(view) == {"equities": ["no_runner"]})
        async with running(Worker(desk.bus, lambda _: None).run()):
            await until(frames, lambda view: view["workers"] == 1)
        await until(frames, lambda view: view["workers"] == 0)


async def test_order_is_followed_from_approval_to_cost_audit_and_erasure(managed):
    script = [order(5), [Usage(input_tokens=100_000), "Bought <b>5</b>."]]
    async with managed(script, approve=[ORDER]) as s, hosting(s.inbox.bus, CALLERS) as http:
        http.headers, desk = by("risk"), f"/desks/{s.inbox.name}"
        call = f"{desk}/calls/{(await s.event('approval_requested')).payload['call_id']}"
        assert needs((await http.get("/floor")).json()) == {s.inbox.name: ["approval"]}
        (await http.post(f"{call}/approve")).raise_for_status()
        cost = (await s.event("turn_ended")).payload["cost_usd"]
        view = (await http.get("/floor")).json()
        assert (needs(view), view["cost_today_usd"]) == ({s.inbox.name: []}, cost)
        assert (await http.get("/floor", headers=by("asha"))).json()["cost_today_usd"] == 0 < cost
        for story in [
            await http.get(f"{call}/audit"),
            page := await http.get(f"{call}/audit.html"),
        ]:
            assert [
                word for word in ("buy 500", "risk", "FILLED-5") if word not in story.text
            ] == []
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert (await http.delete(desk)).status_code == 204
        assert "buy 500" not in (await http.get(f"{desk}/history")).text
        assert (await http.get(f"{call}/audit")).status_code == 404
        assert (await http.get("/floor")).json()["cost_today_usd"] == 0


async def test_what_needs_a_person_is_shown_and_can_be_settled(managed):
    @tool("transfer", "Move cash", {})
    async def transfer(_):
        raise OutcomeUnknownError

    options = [{"label": label, "description": label} for label in ("NSE", "BSE")]
    question = {"question": "Where?", "header": "Venue", "options": options, "multiSelect": False}
    ask = Call("AskUserQuestion", {"questions": [question]})
    script, tools = [ask, order(500), Call("mcp__broker__transfer")], Broker().options(transfer)
    async with (
        managed(script, approve=[ORDER], tools=[ask.name], **tools) as s,
        hosting(s.inbox.bus, CALLERS) as http,
    ):
        http.headers = by("risk")
        for need, event, route, body in [
            ("question", s.event("question"), "answer", {"answers": {"Where?": "At the BSE"}}),
            ("approval", s.event("approval_requested"), "reject", {"reason": "Too large"}),
            (
                "unknown_outcome",
                s.event("tool_ended", outcome="unknown"),
                "reconcile",
                {"result": "ok"},
            ),
        ]:
            call = f"/desks/{s.inbox.name}/calls/{(await event).payload['call_id']}"
            assert needs((await http.get("/floor")).json()) == {s.inbox.name: [need]}
            (await http.post(f"{call}/{route}", json=body)).raise_for_status()
        assert needs((await http.get("/floor")).json()) == {s.inbox.name: []}
        assert "At the BSE" in (await s.model.heard("Too large")).text
