"""No request and no stalled client takes the gateway's memory or holds up a halt."""

import asyncio
import base64
import json
import re
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from midturn.server import Caller, create_app
from midturn.server.weight import Weight
from tests.support.command import TOKEN, serving
from tests.support.floor import payloads
from tests.support.gateway import BEARER, DESK, MESSAGES, client, in_process, problem, stream

JSON = {"Content-Type": "application/json"}
MB = 1_000_000


def peak_memory(process):
    if not (status := Path(f"/proc/{process.pid}/status")).exists():
        pytest.skip("/proc is missing")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024


class Upload:
    """A body that counts how much of it was taken."""

    def __init__(self, start, filler):
        self.start, self.chunk, self.taken = start, filler * (50_000 // len(filler)), 0

    async def __aiter__(self):
        yield self.start
        while True:
            self.taken += len(self.chunk)
            yield self.chunk


@pytest.mark.parametrize(
    ("start", "filler", "most"),
    [
        (b'{"metadata": {"a": [', b"[],", MB),
        (b'{"metadata": {"data": [', b'"",', MB),
        (b'{"metadata": {"a": "', b"a", 9 * MB),
        (b'{"text": "', b'\\"', 9 * MB),
        ('{"attachments": [{"data": "😀'.encode(), b"A", 9 * MB),
        (b'{"attachments": [{"data": "\\ud83d\\ude00', b"A", 9 * MB),
        (b'{"attachments": [{"data": "', b"A", 21 * MB),
        (b"", b" ", 21 * MB),
    ],
)
async def test_costly_body_is_refused_while_it_arrives(desk, start, filler, most):
    body = Upload(start, filler)
    async with in_process(create_app(desk.bus, token=TOKEN, max_body=20 * MB)) as http:
        response = await http.post(MESSAGES, content=body, headers=BEARER | JSON)
    assert (problem(response), body.taken < most) == ((413, "too_large"), True)


async def test_no_body_is_read_from_a_caller_without_the_right(desk):
    app = create_app(desk.bus, authorize=lambda _: Caller("auditor", {"*": ["read"]}))
    refused = 0
    async with in_process(app) as http:
        for path, methods in (await http.get("/openapi.json")).json()["paths"].items():
            for method in methods.keys() - {"get"} if path.startswith(("/desks", "/floor")) else ():
                body, url = Upload(b"", b" "), re.sub("{.*?}", "x", path)
                response = await http.request(method, url, content=body, headers=JSON)
                assert (problem(response), body.taken) == ((403, "forbidden"), 0), path
                refused += 1
    assert refused > 10


async def test_uploads_in_progress_are_bounded_and_keep_no_small_request_out(desk):
    file = {"name": "a.bin", "data": base64.b64encode(bytes(700_000)).decode()}
    body, go = json.dumps({"attachments": [file]}).encode(), asyncio.Event()
    arrived = asyncio.Barrier(3)

    async def slowly():
        yield body[:-1]
        await arrived.wait()
        await go.wait()
        yield body[-1:]

    async with in_process(create_app(desk.bus, token=TOKEN, max_body=MB)) as http:
        http.headers = BEARER | JSON
        slow = asyncio.gather(*(http.post(MESSAGES, content=slowly()) for _ in range(2)))
        await arrived.wait()
        third = await http.post(MESSAGES, content=body)
        assert (problem(third), third.headers["retry-after"]) == ((429, "busy"), "1")
        assert (await http.post(MESSAGES, json={"text": "stop"})).status_code == 202
        go.set()
        assert [response.status_code for response in await slow] == [202, 202]
        assert (await http.post(MESSAGES, content=body)).status_code == 202
    assert len(await payloads(desk, "received")) == 4


async def test_file_is_not_taken_for_text_however_its_json_is_escaped(desk):
    data = base64.b64encode(bytes(range(256)) * 15_001).decode()
    escaped = data.replace("/", "\\/").replace("+", "\\u002B").replace("=", "\\u003d")
    files = ",".join([f'{{"name": "a.bin",\n "data" : "{escaped}"}}'] * 3)
    async with in_process(create_app(desk.bus, token=TOKEN)) as http:
        body = f'\ufeff{{"attachments": [{files}]}}'.encode()
        (await http.post(MESSAGES, content=body, headers=BEARER | JSON)).raise_for_status()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('"\\ ,[x')), st.integers(1, 9))
def test_weight_does_not_depend_on_where_a_body_is_cut(strings, size):
    text, weight = json.dumps(strings).encode(), Weight()
    for start in range(0, len(text), size):
        weight.add(text[start : start + size])
    assert weight.text == sum(len(json.dumps(string)) - 2 for string in strings)
    assert weight.structure == len(json.dumps([""] * len(strings), separators=",:"))


async def test_clients_that_never_read_hold_little_and_stop_nobody(path, desk):
    await desk.configure(max_waiting=200)
    for _ in range(130):  # 26 MB
        await desk.send("x" * 200_000, mode="note")
    with serving(path) as server, ExitStack() as sockets:
        before = peak_memory(server)
        for url in [f"{DESK}/events?deltas=true", "/events?after=0"] * 15:
            stalled = sockets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            headers = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}"
            stalled.sendall(f"GET {url} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        async with client(server) as http, stream(http) as frames:
            assert [(await anext(frames)).id for _ in range(131)] == list(range(1, 132))
        assert peak_memory(server) - before < 100 * MB
