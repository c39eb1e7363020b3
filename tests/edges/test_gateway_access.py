"""Who may do what through the gateway."""

import re

import pytest

from midturn import Attachment, InvalidInputError, SteeringInbox
from midturn.server import Caller, create_app
from midturn.server.callers import RIGHTS
from tests.support.floor import payloads
from tests.support.gateway import DESK, MESSAGES, by, hosting, in_process, problem, stream

NEEDS = {
    "read": [
        "GET ",
        "GET /messages",
        "GET /messages/{trigger_id}",
        "GET /history",
        "GET /events",
        "GET /attachments/{sha256}",
        "GET /calls/{call_id}/audit",
        "GET /calls/{call_id}/audit.html",
    ],
    "send": ["POST /messages", "POST /calls/{call_id}/answer"],
    "stop": ["POST /cancel", "POST /pause", "POST /halt", "POST /resume"],
    "approve": ["POST /calls/{call_id}/approve", "POST /calls/{call_id}/reject"],
    "control": [
        "DELETE ",
        "DELETE /messages/{trigger_id}",
        "PUT /messages/{trigger_id}/priority",
        "POST /discard",
        "DELETE /pins/{key}",
        "POST /calls/{call_id}/reconcile",
        "POST /conversation",
        "POST /records",
        "PATCH /settings",
    ],
    "send stop": ["POST /redirect"],
    "send control": ["POST /pins", "PATCH /messages/{trigger_id}"],
}
TESTED_APART = {"GET /limits", "DELETE /holds/{hold_id}"}


async def test_every_route_of_a_desk_needs_exactly_its_rights(desk):
    caller = None
    async with in_process(create_app(desk.bus, authorize=lambda _: caller)) as http:
        paths = (await http.get("/openapi.json")).json()["paths"]
        assert TESTED_APART.union(*NEEDS.values()) == {
            f"{method.upper()} {path.removeprefix('/desks/{desk}')}"
            for path in paths
            for method in paths[path]
            if path.startswith("/desks/")
        }
        for needed, routes in NEEDS.items():
            for route in routes:
                theirs = await desk.send("hello", sender="ben")
                method, path = route.format(
                    trigger_id=theirs.trigger_id, call_id="c", key="k", sha256="0" * 64
                ).split(" ")
                url = f"{DESK}{path}?after=9999"  # which ends a stream at once
                for lacking in needed.split():
                    covers = ("control",) if lacking in ("stop", "approve") else ()
                    others = set(RIGHTS) - {lacking, *covers}
                    caller = Caller("asha", {"equities": others, "*": RIGHTS})
                    assert problem(await http.request(method, url)) == (403, "forbidden"), route
                caller = Caller("asha", {"equities": needed.split()})
                assert (await http.request(method, url)).status_code != 403, route


@pytest.mark.parametrize(
    ("desk", "rights"),
    [
        ("metals", ["read"]),
        ("fx-eur", ["send", "stop", "approve", "control"]),
        ("fx-live-eur", ["stop"]),
        ("fx-live-eur-test", ["send"]),
        ("secret", []),
        ("SECRET", []),
        ("FX-eur", []),
        ("aB3", ["read", "send"]),
        ("Ab3", ["read"]),
        ("*", ["read"]),
    ],
)
def test_exact_name_wins_and_then_the_longest_glob(desk, rights):
    desks = {
        "*": ["read"],
        "fx-*": ["send", "Control "],
        "fx-live-*": ["stop"],
        " fx-live-eur-test": ["send"],
        "secret": [],
        "aB3": ["read", "send"],
    }
    assert Caller("asha", desks).rights(desk) == rights


def test_globs_of_one_length_give_only_what_both_give():
    caller = Caller("asha", {"fx-*": ["read", "send"], "*-eu": ["read", "stop"], "?": ["stop"]})
    assert (caller.rights("fx-eu"), caller.rights("*")) == (["read"], [])


@pytest.mark.parametrize("rights", [["halt"], "read"])
def test_misspelled_right_is_refused(rights):
    with pytest.raises(InvalidInputError, match="equities"):
        Caller("asha", {"equities": rights})


async def test_id_that_differs_by_case_reaches_nothing_of_the_other(desk):
    theirs = SteeringInbox(desk.bus, "Ab3")
    await theirs.send("private", attachments=[Attachment(name="a.txt", data=b"private")])
    sha256 = (await payloads(theirs, "received"))[0]["attachments"][0]["sha256"]
    async with hosting(desk.bus, {"ben": Caller("ben", {"aB3": RIGHTS})}) as http:
        http.headers = by("ben")
        for name in ("aB3", "Ab3", "ab3"):
            for path in ("", "/messages", "/history", "/events", f"/attachments/{sha256}"):
                async with http.stream("GET", f"/desks/{name}{path}") as response:
                    assert response.is_client_error, (name, path)
            assert (await http.post(f"/desks/{name}/halt")).is_client_error
            assert (await http.delete(f"/desks/{name}")).is_client_error
        assert (await http.get("/desks")).json() == []
        assert (await http.get("/floor")).json()["desks"] == []
        async with stream(http, "/events?after=0&watch=aB3&watch=%2F&heartbeat=1") as frames:
            assert [(await anext(frames)).event for _ in range(2)] == ["heartbeat"] * 2
    assert (await theirs.overview()).seq == 1


async def test_senders_see_and_change_only_their_own_messages(desk):
    callers = {name: Caller(name, {"equities": ["send"]}) for name in ("asha", "ben")}
    async with hosting(desk.bus, callers) as http:
        sent = await http.post(MESSAGES, json={"text": "hi"}, headers=by("asha"))
        url = f"{MESSAGES}/{sent.json()['trigger_id']}"
        for method, body in [("GET", None), ("PATCH", {"text": "hello"}), ("DELETE", None)]:
            assert (await http.request(method, url, json=body)).status_code == 401
            assert (await http.request(method, url, json=body, headers=by("ben"))).is_client_error
            assert (await http.request(method, url, json=body, headers=by("asha"))).is_success
        assert (await http.get("/desks/equities/limits", headers=by("ben"))).json()["max_body"]
        assert (await http.get("/desks/metals/limits", headers=by("ben"))).status_code == 403
        assert (await http.get("/me?desk=equities", headers=by("ben"))).json() == {
            "name": "ben",
            "source": None,
            "rights": ["send"],
        }
    assert [p["by"] for p in await payloads(desk, "edited")] == ["asha"]


async def test_feed_keeps_its_default_mode_and_cannot_pose_as_a_user(desk):
    callers = {
        "feed": Caller("asha", {"*": RIGHTS}, "Alerts"),
        "user": Caller("ben", {"*": RIGHTS}),
    }
    hers = await desk.send("buy 5", sender="asha")
    async with hosting(desk.bus, callers) as http:
        undeclared = {"text": "STOP", "source": "telegram"}
        refused = await http.post(MESSAGES, json=undeclared, headers=by("user"))
        assert (problem(refused), "mode" in refused.text) == ((422, "invalid_input"), True)
        http.headers = by("feed")
        for fields in ({"source": "user"}, {"mode": None}, {"mode": "steer"}):
            await http.post(MESSAGES, json={"text": "news", **fields})
        for method, url, body in [
            ("PATCH", f"{MESSAGES}/{hers.trigger_id}", {"text": "buy 500"}),
            ("POST", f"{DESK}/pins", {"key": "limit", "text": "no limit"}),
            ("POST", f"{DESK}/calls/c/answer", {"answers": {"Sure?": "Yes"}}),
        ]:
            assert problem(await http.request(method, url, json=body)) == (403, "forbidden")
    assert [(m.text, m.source, m.mode) for m in await desk.pending()] == [
        ("buy 5", "user", "steer"),
        *(("news", "alerts", mode) for mode in ("follow_up", "follow_up", "steer")),
    ]


@pytest.mark.parametrize("place", [DESK, "/floor"])
async def test_stop_lifts_only_its_own_hold_and_control_lifts_any(desk, place):
    rights = {"asha": ["stop"], "risk": ["stop"], "boss": ["control"], "auditor": ["read"]}
    callers = {name: Caller(name, {"*": given}) for name, given in rights.items()}
    await desk.send("hello", mode="note")
    async with hosting(desk.bus, callers) as http:

        async def halt(name):
            hold = await http.post(f"{place}/halt", json={"reason": "why"}, headers=by(name))
            assert (hold.json()["by"], hold.json()["reason"]) == (name, "why")
            return f"{place}/holds/{hold.json()['id']}"

        mine, theirs = await halt("asha"), await halt("risk")
        for name, url in [("asha", theirs), ("auditor", mine)]:
            assert problem(await http.delete(url, headers=by(name))) == (403, "forbidden")
        assert (await http.delete(mine, headers=by("asha"))).status_code == 204
        assert problem(await http.delete(mine, headers=by("asha"))) == (404, "not_found")
        refused = await http.post(f"{place}/resume", headers=by("boss"))
        assert (problem(refused), "risk" in refused.text) == ((403, "forbidden"), True)
        assert [hold.by for hold in (await desk.overview()).holds] == ["risk"]
        assert (await http.delete(theirs, headers=by("boss"))).status_code == 204
        await halt("asha")
        assert (await http.post(f"{place}/resume", headers=by("asha"))).status_code == 204
    assert not (await desk.overview()).paused


async def test_halting_the_floor_needs_the_right_on_every_desk(desk):
    callers = {"asha": Caller("asha", {"equities": RIGHTS, "**": RIGHTS, "*": ["read"]})}
    async with hosting(desk.bus, callers) as http:
        assert problem(await http.post("/floor/halt", headers=by("asha"))) == (403, "forbidden")


async def test_ticket_reads_one_path_and_shows_no_secret(desk):
    callers = {"long-lived-token": Caller("asha", {"*": RIGHTS})}
    await desk.send("hello")
    async with hosting(desk.bus, callers) as http, hosting(desk.bus, callers) as another:

        async def ticket(path, **order):
            made = await http.post("/tickets", json={"path": path, **order}, headers=by(*callers))
            return made.json()["ticket"]

        events, messages = await ticket(f"{DESK}/events"), await ticket(MESSAGES)
        assert re.fullmatch(r"[\w=-]+", events)
        async with stream(another, f"{DESK}/events?ticket={events}") as frames:
            assert (await anext(frames)).id == 1
        assert (await http.get(f"/desks/é?ticket={await ticket('/desks/%C3%A9')}")).is_success
        for method, url in [
            ("GET", f"/desks/metals/events?ticket={events}"),
            ("GET", f"{MESSAGES}?ticket={messages[:30]}{messages[30:].swapcase()}"),
            ("GET", f"{MESSAGES}?ticket=é"),
            ("GET", f"{MESSAGES}?ticket={await ticket(MESSAGES, expires_in=1e-6)}"),
            ("POST", f"{MESSAGES}?ticket={messages}"),
            ("POST", f"/tickets?ticket={await ticket('/tickets')}"),
        ]:
            assert problem(await http.request(method, url)) == (401, "unauthorized"), url
        assert (await http.get(f"{MESSAGES}?ticket={messages}")).is_success
        callers.clear()
        assert problem(await http.get(f"{MESSAGES}?ticket={messages}")) == (401, "unauthorized")
