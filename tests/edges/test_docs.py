"""The code in the docs runs, and their links and lists are whole."""

import asyncio
import re

import pytest

from midturn import EventKind, Settings
from midturn.base import errors
from midturn.claude import Desk
from midturn.testing import ScriptedModel
from tests.support.command import TOKEN, serving
from tests.support.docs import ROOT, run
from tests.support.floor import Broker, final, order, quote, running

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


async def test_runner_chat_frontend_and_subscriber_work_together(desk, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    broker, chat, audited = Broker(), [], asyncio.Queue()
    async with ScriptedModel([[quote(hold=True), order(500)], order(50), "Bought 50."]) as model:
        options = model.options(**broker.options())
        runner = run("docs/runners.md", "The hooks on your own runner", options=options)
        auditor = run("docs/events.md", "Subscribing", print=lambda *line: audited.put_nowait(line))
        with serving(path) as server:
            async with running(runner), running(auditor):
                await desk.send("buy 500")
                await broker.busy["quote"].wait()
                names = {"url": server.url, "token": TOKEN, "print": chat.append}
                async with running(run("docs/gateway.md", "A chat frontend", **names)) as frontend:
                    await desk.arrival()
                    broker.go.set()
                    await frontend
                assert (await audited.get())[1] == "blocked"
    assert (broker.fills, chat) == ([50], ["delivered", "steering", "settled", "Bought 50."])


async def test_readmes_desk_answers(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with (
        ScriptedModel(["All flat."]) as model,
        running(run("README.md", "A desk in a few lines", options=model.options())),
    ):
        assert (await final(desk, await desk.send("position?"))).reply == "All flat."


async def test_chat_guide_shows_the_answer(desk):
    shown = []
    async with ScriptedModel(["4,200."]) as model, running(Desk(desk, model.options()).run()):
        await run("docs/chat.md", "What comes out", inbox=desk, show=shown.append)
    assert shown[-1] == "4,200."


async def test_ten_line_test_passes(tmp_path):
    names = await run("docs/testing.md", "Testing your agent")
    await names["test_stop_blocks_the_order"](tmp_path)


async def test_blocking_send(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = await run("docs/messages.md", "From blocking code")
    assert (await desk.status(names["receipt"].trigger_id)).text == "make it 50"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                heading.lower().replace(" ", "-").replace("'", "") for heading in headings
            ]


def test_every_event_setting_and_error_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    failures = [name for name in dir(errors) if name.endswith("Error")]
    assert [
        n for n in (*EventKind, *Settings.model_fields, *failures) if f"`{n}`" not in text
    ] == []
