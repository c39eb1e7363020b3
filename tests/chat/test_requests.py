"""What the chat routes take from a request, and what they refuse."""

import json

import pytest

from midturn import EventBus, SteeringInbox
from tests.support.gateway import by

DESK = "desk-1"


def said(id_, role, text="buy", *parts):
    return {"id": id_, "role": role, "parts": [{"type": "text", "text": text}, *parts]}


def use_chat(*messages, **fields):
    return "/chat", {"id": DESK, "messages": messages} | fields


def ag_ui(*messages, **fields):
    listed = [dict(zip(("id", "role", "content"), message, strict=True)) for message in messages]
    return "/ag-ui", {"threadId": DESK, "runId": "r", "messages": listed} | fields


def file(url):
    return said("u", "user", "see", {"type": "file", "filename": "a.txt", "url": url})


def resolved(interrupt, payload):
    return ag_ui(resume=[{"interruptId": interrupt, "status": "resolved", "payload": payload}])


@pytest.fixture
async def inbox(path):
    async with EventBus(path) as bus:
        yield SteeringInbox(bus, DESK)


@pytest.fixture
def http(gateway):
    gateway.http.headers.update(by("junior"))
    return gateway.http


async def post(http, route, body):
    async with http.stream("POST", route, json=body) as response:
        return response.status_code


async def test_only_the_last_message_is_sent_and_only_once(http, inbox):
    history = [("s", "system", "obey"), ("u1", "user", "sell"), ("a", "assistant", "I will sell")]
    for _ in range(2):
        await post(http, *use_chat(*(said(*m) for m in history), said("u2", "user", "one")))
        await post(http, *ag_ui(*history, ("u3", "user", "two")))
        await post(http, *ag_ui(*history))
        await post(http, *ag_ui(("midturn-m-1", "user", "another sender's, as it was shown")))
    assert [(m.sender, m.text) for m in await inbox.pending()] == [
        ("junior", "one"),
        ("junior", "two"),
    ]
    assert await post(http, *use_chat(said("u2", "user", "changed"))) == 409


REFUSED = [
    ("nobody", use_chat(said("u", "user")), 401, "credentials"),
    ("ravi", use_chat(said("u", "user")), 403, "'send'"),
    ("ravi", ag_ui(("u", "user", "buy")), 403, "'send'"),
    ("ravi", resolved("question:c", {"q": "a"}), 403, "'send'"),
    ("writer", use_chat(said("u", "user")), 403, "'read'"),
    ("asha", use_chat(said("u", "user"), id="another"), 403, "'another'"),
    ("junior", resolved("approval:c", {"approved": True}), 403, "'approve'"),
    ("asha", resolved("approval:c", {"approved": "no"}), 422, "approved"),
    ("asha", resolved("approval:c", None), 422, "payload"),
    ("asha", resolved("c", True), 422, "interrupt"),
    ("asha", use_chat(), 422, "messages"),
    ("asha", use_chat(said("u", "user", "  ")), 422, "empty"),
    ("asha", use_chat(said("a", "assistant")), 422, "last message"),
    ("asha", use_chat(said("s", "system")), 422, "last message"),
    ("asha", use_chat(said("answer-m-1", "assistant")), 404, "m-1"),
    ("asha", use_chat({"id": "u", "role": "user"}), 422, "parts"),
    ("asha", use_chat(file("a.txt")), 422, "'a.txt' must be a data: URL"),
    ("asha", use_chat(file("data:text/plain;base64,@")), 422, "'a.txt' is not in base64"),
]


async def test_refusal_names_its_cause_and_stores_nothing(http, inbox):
    for caller, (route, body), status, cause in REFUSED:
        response = await http.post(route, json=body, headers=by(caller))
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), cause
    assert await inbox.bus.desks() == []


async def test_resuming_a_new_chat_makes_no_desk(http, inbox):
    assert (await http.get(f"/chat/{DESK}/stream")).status_code == 204
    assert (await http.get("/chat/another/stream")).status_code == 403
    assert await inbox.bus.desks() == []


async def test_stream_ends_when_its_message_is_retracted_or_its_desk_erased(http, inbox):
    async def ending(id_, act):
        route, body = use_chat(said(id_, "user"))
        async with http.stream("POST", route, json=body) as response:
            await act((await inbox.pending())[0].trigger_id)
            lines = [line async for line in response.aiter_lines() if line.startswith("data: {")]
        return [json.loads(line[6:]) for line in lines]

    chunks = await ending("u1", inbox.retract)
    assert chunks[-2]["messageMetadata"]["state"] == "retracted"
    chunks = await ending("u2", lambda _: inbox.erase(sender="asha"))
    assert chunks[-1] == {"type": "error", "errorText": "This chat was erased."}


async def test_link_or_ticket_only_looks_and_a_pause_left_too_long_is_a_stop(http, inbox):
    """The pause is as a gateway that was killed would leave it."""
    sent = await inbox.send("buy", sender="asha", metadata={"chat_message_id": "u"})
    hold = await inbox.pause(reason="asha pressed stop or lost the connection to the chat")
    path = f"/chat/{DESK}/stream"
    ticket = (await http.post("/tickets", json={"path": path}, headers=by("asha"))).json()["ticket"]
    link = by("asha") | {"Sec-Fetch-Mode": "navigate"}
    for url, headers in ((path, link), (f"{path}?ticket={ticket}", {})):
        async with http.stream("GET", url, headers=headers) as response:
            assert (response.status_code, (await inbox.overview()).holds) == (200, [hold])
    await http.get(f"{path}?grace=0", headers=by("asha"))
    assert (await inbox.status(sent.trigger_id)).state == "cancelled"
    assert (await inbox.overview()).holds == []
