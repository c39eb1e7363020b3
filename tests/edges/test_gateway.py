"""The gateway, from an HTTP client."""

import asyncio
import base64
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from midturn import EventBus, EventKind, InvalidInputError
from midturn.server import create_app
from midturn.testing import ScriptedModel
from tests.support.command import TOKEN, serving
from tests.support.floor import order, payloads, png
from tests.support.gateway import DESK, MESSAGES, client, in_process, problem, stream
from tests.support.postgres import Postgres


@pytest.fixture
async def http(path):
    with serving(path) as server:
        async with client(server) as opened:
            yield opened


async def test_send_is_stored_once_for_a_key(http, desk):
    keyed = {"Idempotency-Key": "click-17"}
    first = await http.post(MESSAGES, json={"text": "make it 50"}, headers=keyed)
    again = await http.post(MESSAGES, json={"text": "make it 50"}, headers=keyed)
    other = await http.post(MESSAGES, json={"text": "make it 5"}, headers=keyed)
    assert (first.status_code, again.json()) == (202, first.json())
    assert problem(other) == (409, "key_conflict")
    (stored,) = await desk.pending()
    assert (stored.trigger_id, stored.sender) == (first.json()["trigger_id"], "operator")


async def test_attachment_goes_in_as_base64_and_comes_back_whole(http, desk):
    data = png().data
    image = {"media_type": "image/png", "data": base64.b64encode(data).decode()}
    assert (await http.post(MESSAGES, json={"attachments": [image]})).status_code == 202
    (received,) = await payloads(desk, "received")
    sha256 = received["attachments"][0]["sha256"]
    assert (await http.get(f"/desks/equities/attachments/{sha256}")).content == data


async def test_each_refusal_is_a_problem_with_a_stable_code(http, desk):
    await desk.configure(max_waiting=1, max_text_bytes=10)
    handed = await desk.send("first")
    await desk.take_text()
    await desk.send("second")
    hello = {"json": {"text": "hello"}}
    cases = {
        (401, "unauthorized"): [hello | {"headers": {"Authorization": "Bearer wrong"}}],
        (403, "forbidden"): [
            hello | {"headers": {"Host": "rebound.example"}},
            hello | {"headers": {"Origin": "https://elsewhere.example"}},
            hello | {"headers": {"Origin": "null"}},
        ],
        (409, "turn_ended"): [{"json": {"text": "hello", "only_into": "gone"}}],
        (413, "too_large"): [{"json": {"text": "x" * 11}}],
        (422, "invalid_input"): [
            {"json": {"text": " "}},
            {"json": {"text": "hello", "sender": "the boss"}},
            {"json": {"text": "hello", "mode": "loudly"}},
            {"json": {"attachments": [{"media_type": "image/png", "data": "AAAA"}]}},
            {"content": b'{"text": "\\ud800"}', "headers": {"Content-Type": "application/json"}},
            {"content": b"{", "headers": {"Content-Type": "application/json"}},
            {"content": b'{"text": "hello"}', "headers": {"Content-Type": "text/plain"}},
        ],
        (429, "inbox_full"): [hello],
    }
    for expected, requests in cases.items():
        for request in requests:
            assert problem(response := await http.post(MESSAGES, **request)) == expected, request
    assert response.headers["retry-after"]
    assert problem(await http.delete(f"{MESSAGES}/{handed.trigger_id}")) == (409, "not_waiting")
    assert problem(await http.get(f"{MESSAGES}/nothing")) == (404, "not_found")
    assert len(await payloads(desk, "received")) == 2


async def test_store_that_is_down_gives_503_and_is_not_named(needs_postgres):
    with Postgres() as postgres, serving(postgres.new_database()) as server:
        async with client(server) as http:
            postgres.stop()
            response = await http.post(MESSAGES, json={"text": "stop"})
            assert problem(response) == (503, "store_unavailable")
            assert str(postgres.port) not in response.text
            postgres.start()
            assert (await http.post(MESSAGES, json={"text": "stop"})).status_code == 202


async def test_queue_and_controls_have_routes(http, desk):
    ids = [(await desk.send(text, mode="follow_up")).trigger_id for text in "abcd"]
    for method, route, body in [
        ("PATCH", f"messages/{ids[0]}", {"text": "edited"}),
        ("PUT", f"messages/{ids[0]}/priority", {"priority": 3}),
        ("DELETE", f"messages/{ids[1]}", None),
        ("POST", "discard", {"keep": ids[:1]}),
        ("PATCH", "settings", {"timezone": "asia/kolkata"}),
        ("POST", "pause", None),
        ("POST", "resume", None),
        ("POST", "cancel", {"reason": "why"}),
        ("POST", "pause", {"reason": "lunch"}),
        ("POST", "redirect", {"text": "instead"}),
    ]:
        (await http.request(method, f"/desks/equities/{route}", json=body)).raise_for_status()
    seen = (await http.get("/desks/equities")).json()
    assert [(m["text"], m["priority"]) for m in seen["pending"]] == [("edited", 3), ("instead", 0)]
    assert (seen["paused"], seen["runner"]) == (True, None)
    assert [(hold["by"], hold["reason"]) for hold in seen["holds"]] == [("operator", "lunch")]
    assert seen["settings"]["timezone"] == "Asia/Kolkata"
    assert [p["reason"] for p in await payloads(desk, "cancel_requested")] == [
        "why",
        "redirected",
    ]


async def test_there_is_no_gateway_without_a_token(path):
    with pytest.raises(InvalidInputError, match="MIDTURN_TOKEN"):
        create_app(EventBus(path))
    with serving(path, token="") as server:
        made = server.stdout.readline().split()[-1]
        async with client(server) as http:
            assert server.url.startswith("http://127.0.0.1:")
            for token, status in [(made, 200), (TOKEN, 401), ("-", 401)]:
                response = await http.get("/desks", headers={"Authorization": f"Bearer {token}"})
                assert response.status_code == status


async def test_serve_runs_the_desks_of_a_factory_and_drains_on_sigterm(path, desk, tmp_path):
    async with ScriptedModel([order(5, seconds=1)]) as model:
        (tmp_path / "floor.py").write_text(
            "from pathlib import Path\n"
            "from midturn.testing.sandbox import sealed_options\n"
            "from tests.support.floor import Broker\n"
            "def options(desk):\n"
            f"    return sealed_options({model.url!r}, Path.cwd(), **Broker().options())\n"
        )
        env = {"PYTHONPATH": str(Path(__file__).parents[2])}
        with serving(path, "floor:options", "--approve", "*order", cwd=tmp_path, env=env) as server:
            async with client(server) as http, stream(http) as events:
                await http.post(MESSAGES, json={"text": "buy 5"})
                async for frame in events:
                    event = frame.data
                    if event["kind"] == "approval_requested":
                        await http.post(
                            f"/desks/equities/calls/{event['payload']['call_id']}/approve"
                        )
                    if event["kind"] == "tool_started":
                        break
                server.terminate()
                assert await asyncio.to_thread(server.wait, 30) == 0
    assert [p["result"] for p in await payloads(desk, "tool_ended")] == ["FILLED-5"]


def test_schemathesis_finds_no_server_error(path, tmp_path):
    with serving(path) as server:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
        result = subprocess.run(
            [
                *command,
                *("--header", f"Authorization: Bearer {TOKEN}", "--checks", checks),
                *("--seed", "1", "--max-examples", "10", "--phases", "coverage,fuzzing"),
                *("--exclude-path-regex", "/(events|chat|stream|ag-ui)$"),  # they never end
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stdout


async def test_openapi_has_the_payload_of_every_event_and_no_loose_reference(desk):
    async with in_process(create_app(desk.bus, token=TOKEN)) as http:
        response = await http.get("/openapi.json")
    schemas = response.json()["components"]["schemas"]
    assert set(re.findall(r'"\$ref":"#/components/schemas/(.*?)"', response.text)) <= set(schemas)

    def follow(reference):
        return schemas[reference["$ref"].rpartition("/")[2]]

    events = [follow(event)["properties"] for event in schemas["LoggedEvent"]["anyOf"]]
    keys = {event["kind"]["const"]: follow(event["payload"])["properties"] for event in events}
    assert set(keys) == set(EventKind)
    assert {"call_id", "outcome", "result"} <= set(keys["tool_ended"])


async def test_send_can_refuse_a_desk_that_does_not_exist(http, desk):
    await desk.send("hello")
    for route in ("messages", "redirect"):
        typo = await http.post(f"/desks/equites/{route}?create=false", json={"text": "buy 5"})
        assert problem(typo) == (404, "not_found")
        assert (await http.post(f"{DESK}/{route}?create=false", json={"text": "buy 5"})).is_success
    assert problem(await http.post("/desks/equites/halt")) == (404, "not_found")
    assert await desk.bus.desks() == ["equities"]


async def test_timers_topics_pins_and_records_have_routes(http, desk):
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    file = {"name": "orders.csv", "data": base64.b64encode(b"INFY,50").decode()}
    for method, route, body in [
        ("POST", "messages", {"text": "wake", "not_before": tomorrow}),
        ("POST", "messages", {"text": "1520", "replaces": "INFY"}),
        ("POST", "messages", {"text": "1521", "replaces": "INFY", "attachments": [file]}),
        ("POST", "pins", {"key": "risk/size", "text": "At most 100"}),
        ("POST", "pins", {"key": "hours", "text": "No trades", "until": tomorrow}),
        ("DELETE", "pins/risk%2Fsize", None),
        ("POST", "records", {"name": "risk_check", "payload": {"passed": True}}),
        ("POST", "conversation", None),
    ]:
        (await http.request(method, f"{DESK}/{route}", json=body)).raise_for_status()
    seen = await desk.overview()
    timer, tick = (message for message in seen.pending if message.mode != "pin")
    assert (timer.not_before.isoformat(), tick.text) == (tomorrow, "1521")
    assert tick.attachments[0]["name"] == "orders.csv"
    assert [(pin.text, pin.sender) for pin in seen.pins] == [("No trades", "operator")]
    assert [p["payload"] for p in await payloads(desk, "recorded")] == [{"passed": True}]
    assert [p["by"] for p in await payloads(desk, "conversation_started")] == ["operator"]
