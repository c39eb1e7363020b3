"""What the console takes for granted about the gateway, checked with no browser."""

import re
from importlib.resources import files
from typing import get_args

import pytest

from midturn import EventBus
from midturn.server import create_app
from midturn.server.board import DeskCard, FloorView, Need
from midturn.server.callers import Right
from midturn.values import payloads
from midturn.values.calls import Approval, OpenQuestion, ToolCall
from midturn.values.events import KIND_OF
from midturn.values.views import Hold, Overview, Receipt, Status
from tests.support.gateway import by, in_process

TYPES = (files("midturn.server") / "console" / "gateway.d.ts").read_text()


def body(name):
    return re.search(rf"^interface {name} {{\n(.*?)^}}", TYPES, re.M | re.S)[1]


@pytest.mark.parametrize(
    "model",
    [Hold, Overview, Receipt, Status, DeskCard, FloorView, Approval, OpenQuestion, ToolCall],
)
def test_it_reads_only_fields_that_exist(model):
    assert set(re.findall(r"^  (\w+)\??:", body(model.__name__), re.M)) <= set(
        model.__annotations__
    )


def test_it_knows_every_kind_of_event_and_reads_only_keys_that_exist():
    _, *parts = re.split(r"^  (\w+):", body("Payloads"), flags=re.M)
    declared = dict(zip(parts[::2], parts[1::2], strict=True))
    assert declared.keys() == set(KIND_OF.values())
    for payload, kind in KIND_OF.items():
        assert set(re.findall(r"(\w+)\??:", declared[kind])) <= set(payload.__annotations__), kind


def test_it_knows_every_word_for_a_state():
    shared = ("Mode", "CallOutcome", "MessageState", "BlockReason", "TurnOutcome")
    literals = {"Need": Need, "Right": Right} | {name: getattr(payloads, name) for name in shared}
    for name, literal in literals.items():
        declared = re.search(rf"^type {name} =(.*?);", TYPES, re.M | re.S)[1]
        assert set(re.findall(r'"(\w+)"', declared)) == set(get_args(literal)), name


async def test_markdown_needs_a_caller_and_cannot_be_made_to_explode(path):
    table = "|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250
    links = f"[a]: /{'b' * 10_000}\n\n" + "[a] " * 1000
    async with EventBus(path) as bus, in_process(create_app(bus, token="asha")) as http:

        async def render(*texts, token="asha"):
            return await http.post("/markdown", json={"texts": texts}, headers=by(token))

        assert (await render("*a*", "")).json() == ["<p><em>a</em></p>\n", ""]
        assert len((await render(table, links)).text) < 2 * len(table + links)
        assert (await render("a" * 30_000, "b" * 30_000)).status_code == 422
        assert (await render("a", token="wrong")).status_code == 401
