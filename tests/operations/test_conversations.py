"""A managed desk's conversation across connections, and what is left of it afterwards."""

import asyncio
import base64
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

import pytest
from claude_agent_sdk import InMemorySessionStore, project_key_for_directory

from midturn import Delta
from midturn.bus.bus import logs_of
from midturn.bus.transcripts import erase_transcripts, prune_transcripts
from midturn.claude import BusSessionStore, Desk
from midturn.stores.transcripts import Key, TranscriptTable
from midturn.testing import Call, Fail, Say, ScriptedModel, Usage
from tests.support.claude_code import claude
from tests.support.floor import (
    AGENTS,
    QUOTE,
    Broker,
    Scene,
    delegate,
    final,
    order,
    png,
    quote,
    running,
)

SECRET = "ZQX-7731"
FULL = Usage(990_000)
"""The next turn begins with a compaction."""


class Stage(Scene):
    """A desk whose CLI writes only under `home`."""

    def connected(self, **changes):
        options = self.broker.options() | changes
        return running(Desk(self.inbox, self.model.options(**options), read_only=[QUOTE]).run())

    async def ask(self, text, **fields):
        return await final(self.inbox, await self.send(text, **fields))

    async def visit(self, *texts, **options):
        async with self.connected(**options):
            for text in texts:
                assert (await self.ask(text)).state == "answered"

    @property
    def home(self):
        return Path(self.model.options().cwd)

    def files_with(self, content):
        found = []
        for folder, _, names in os.walk(self.home):
            for path in (Path(folder, name) for name in names):
                with suppress(OSError):  # a live CLI's temporary files come and go
                    found += [path] * (content in path.read_bytes())
        return found

    async def saved(self):
        store, name = BusSessionStore(self.inbox.bus), self.inbox.name
        keys = [{"project_key": name} | session for session in await store.list_sessions(name)]
        return str([await store.load(key) for key in keys]) if keys else ""


@asynccontextmanager
async def stage(inbox, script=()):
    async with ScriptedModel(script) as model:
        yield Stage(inbox, model, Broker())


async def test_resumed_desk_keeps_the_users_plugins_guards_and_skills(desk, tmp_path):
    guard = {"hooks": [{"type": "command", "command": "echo GUARDED >&2; exit 2"}]}
    files = {
        ".claude-plugin/marketplace.json": json.dumps(
            {"name": "firm", "owner": {"name": "x"}, "plugins": [{"name": "risk", "source": "./"}]}
        ),
        ".claude-plugin/plugin.json": '{"name": "risk"}',
        "hooks/hooks.json": json.dumps({"hooks": {"PreToolUse": [guard]}}),
    }
    for name, text in files.items():
        (path := tmp_path / "firm" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    async with stage(desk, ["hello", order(500)]) as s:
        for arguments in (["marketplace", "add", tmp_path / "firm"], ["install", "risk@firm"]):
            await claude(s.model, "plugin", *arguments)
        await s.visit("hello", setting_sources=["user"], tools=["Skill"])
        (skill := s.home / "skills" / "hedge" / "SKILL.md").parent.mkdir(parents=True)
        skill.write_text("---\nname: hedge\ndescription: HOW-TO-HEDGE\n---\nHedge.")
        await s.visit("buy 500", setting_sources=["user"], tools=["Skill"])
        assert s.broker.orders == []
        assert [t in s.conversation for t in ("> hello", "GUARDED", "HOW-TO-HEDGE")] == [True] * 3


async def test_file_checkpoints_are_made_and_outlast_a_connection(desk, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("the first draft")
    edit = {"file_path": str(notes), "old_string": "first", "new_string": "second"}
    script = ["hello", Call("Read", {"file_path": str(notes)}), Call("Edit", edit)]
    tools = {"tools": ["Read", "Edit"], "allowed_tools": ["Read", "Edit"]}
    async with stage(desk, script) as s:
        await s.visit("hello", enable_file_checkpointing=True, **tools)
        await s.visit("edit it", enable_file_checkpointing=True, **tools)
        assert notes.read_text() == "the second draft"
        assert [f.parts[-3] for f in s.files_with(b"the first draft")] == ["file-history"]
        await erase_transcripts(desk.bus, desk.name)
        assert s.files_with(b"the first draft") == []


async def test_hosts_own_session_store_holds_the_conversation(desk):
    store = InMemorySessionStore()
    async with stage(desk, [delegate(), "the helper's report", "first reply"]) as s:
        await s.visit("hello", session_store=store, **AGENTS)
        await s.visit("again", session_store=store, enable_file_checkpointing=True)
        assert s.conversation.count("first reply") == 1
        assert "desk's log" not in s.conversation
        project = {"project_key": project_key_for_directory(s.home)}
        (session,) = await store.list_sessions(project["project_key"])
        (subpath,) = await store.list_subkeys(project | session)
        assert "helper's report" in str(await store.load(project | session | {"subpath": subpath}))
        assert await s.saved() == ""


async def test_model_is_sent_the_same_whether_or_not_the_desk_reconnects(desk):
    def said():
        return re.findall(r"forgotten|KEPT|SUMMARY|toolu_\w+|1520|FILLED-7|> \w+", s.conversation)

    parallel = [quote(seconds=0.05), quote(), order(7)]
    script = ["forgotten", quote(), ["KEPT", FULL], "<summary>SUMMARY</summary>"]
    async with stage(desk, script) as s:
        async with s.connected():
            for text in ("one", "two", "three"):
                await s.ask(text)
            s.model.script = [*["used"] * len(s.model.requests), parallel]
            await s.ask("four")
        connected = said()
        await s.visit("five")
        assert said() == [*connected, "> five"]
        assert [connected.count(t) for t in ("forgotten", "KEPT", "1520")] == [0, 1, 2]


async def test_cli_is_given_only_the_live_context(inbox):
    script = ["OLD-REPLY", "more", ["full", FULL], "<summary>THE-SUMMARY</summary>"]
    async with stage(inbox, script) as s:
        await s.visit("one", "two", "three", "four")
        sizes = []
        for _ in range(3):
            async with s.connected():
                await s.ask("again")
                (copy,) = s.files_with(b"THE-SUMMARY")
                assert b"OLD-REPLY" not in copy.read_bytes()
            sizes.append(len(await s.saved()))
        assert "OLD-REPLY" in await s.saved()
        assert sizes[2] - sizes[1] < 5000  # each connection also writes 10 kB that none needs


async def test_saving_goes_on_when_the_cli_trims_its_own_file(desk):
    script = [*["x " * 1_400_000] * 2, ["full", FULL], "<summary>THE-SUMMARY</summary>"]
    async with stage(desk, script) as s:
        async with s.connected(env={"CLAUDE_CODE_TRANSCRIPT_LOCAL_GC": "1"}):
            for text in ("one", "two", "three", "four", "five"):
                await s.ask(text)
            assert s.files_with(b"THE-SUMMARY")[0].stat().st_size < 1_000_000
        await s.visit("six")
        assert [t in s.conversation for t in ("THE-SUMMARY", "> five")] == [True, True]


async def test_turn_that_the_api_rejected_is_not_saved(desk):
    async with stage(desk, lambda r: Fail(400) if SECRET in r.text else "fine") as s:
        async with s.connected():
            states = [(await s.ask(text)).state for text in ("hello", SECRET, "again")]
        assert states == ["answered", "failed", "answered"]
        assert SECRET not in await s.saved()


async def test_cancelled_turn_keeps_its_picture_half_answer_and_results(desk):
    async with stage(desk, [order(7), Say(["Half an answer", "never"], 600)]) as s:
        async with s.connected(), aclosing(desk.watch()) as live:
            receipt = await s.send("where is this?", attachments=[png()])
            await anext(item async for item in live if isinstance(item, Delta))
            await desk.cancel()
            await final(desk, receipt)
        await s.visit("go on")
        kept = (base64.b64encode(png().data).decode(), "Half an answer", "tool_result")
        assert [s.conversation.count(text) for text in kept] == [1] * 3


async def test_no_local_copy_outlives_its_connection(desk):
    long_output = Call("Bash", {"command": f"seq 40000; echo {SECRET}"})
    async with stage(desk, [long_output, delegate(), SECRET, "done"] * 2) as s:
        for _ in range(2):
            tools = {"tools": ["Agent", "Bash"], "allowed_tools": ["Agent", "Bash"]}
            async with s.connected(**AGENTS | tools):
                await s.ask(SECRET, attachments=[png()])
                assert len(s.files_with(SECRET.encode())) >= 3
                assert s.files_with(png().data)
            assert s.files_with(SECRET.encode()) == s.files_with(png().data) == []


RUNNER = """
import asyncio, sys
from pathlib import Path
from midturn import EventBus, SteeringInbox
from midturn.claude import Desk
from midturn.testing.sandbox import sealed_options

async def main(path, url, home):
    async with EventBus(path) as bus:
        options = sealed_options(url, Path(home))
        await Desk(SteeringInbox(bus, "equities"), options).run()

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("then", ["connect", "erase"])
async def test_what_a_runner_killed_in_its_first_turn_left_is_cleared(desk, path, then):
    async with stage(desk, [asyncio.Event()]) as s:
        (theirs := s.home / "projects" / "other" / "notes.jsonl").parent.mkdir(parents=True)
        theirs.write_text("another session")
        command = [sys.executable, "-c", RUNNER, path, s.model.url, s.home]
        with subprocess.Popen(command, start_new_session=True) as runner:
            try:
                await s.send(SECRET)
                async with asyncio.timeout(30):
                    while not s.files_with(SECRET.encode()):
                        await asyncio.sleep(0.02)
            finally:
                os.killpg(runner.pid, signal.SIGKILL)
        if then == "erase":
            await erase_transcripts(desk.bus, desk.name)
        else:
            await s.visit("hello")
        assert s.files_with(SECRET.encode()) == []
        assert theirs.exists()


async def test_erasing_takes_the_saved_turns_and_the_folders_that_the_sdk_resumed_in(
    inbox, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    session, other = (f"{n}9ecb207-e90a-40bb-96e3-d965666c3916" for n in "12")
    for name in (session, other):
        (folder := tmp_path / f"claude-resume-{name[0]}" / "projects" / "-desk").mkdir(parents=True)
        (folder / f"{name}.jsonl").write_text(SECRET)
    store = BusSessionStore(inbox.bus)
    for project, name in [("equities", session), ("equities", ""), ("metals", other)]:
        await store.append({"project_key": project, "session_id": name}, [{"type": "user"}])
    await erase_transcripts(inbox.bus, "equities")
    assert [folder.name for folder in tmp_path.glob("claude-resume-*")] == ["claude-resume-2"]
    assert [len(await store.list_sessions(name)) for name in ("equities", "metals")] == [0, 1]


async def test_runner_that_has_lost_the_desk_saves_nothing(inbox):
    async with stage(inbox) as s:
        await s.visit("hello")
        table, key = TranscriptTable(logs_of(inbox.bus).store), Key(inbox.name, "late")
        await table.append_as((await s.event("claimed")).payload["runner"], key, [SECRET], 0)
        assert SECRET not in await s.saved()


async def test_erasing_under_a_running_desk_leaves_nothing_and_the_desk_goes_on(desk):
    async with stage(desk, [SECRET, [SECRET, quote(hold=True)]]) as s, s.connected():
        await s.ask("hello")
        await s.send(SECRET)
        await s.during("quote")
        await desk.erase(sender="asha")
        assert (await s.ask("again")).state == "answered"
        assert SECRET not in s.conversation + await s.saved()
        assert s.files_with(SECRET.encode()) == []


async def test_desk_goes_on_from_the_log_when_a_prune_takes_part_of_its_conversation(inbox):
    async with stage(inbox, [SECRET, "second reply"]) as s:
        await s.visit("one", "two")
        await prune_transcripts(inbox.bus, inbox.name, await s.event("turn_ended"))
        assert [t in await s.saved() for t in (SECRET, "second reply")] == [False, True]
        await s.visit("three")
        assert "desk's log" in s.conversation
        assert s.conversation.count("second reply") == 1


async def test_prune_of_compacted_history_leaves_the_conversation_as_it_is(desk):
    script = [SECRET, "more", ["full", FULL], "<summary>THE-SUMMARY</summary>"]
    async with stage(desk, script) as s:
        await s.visit("one", "two", "three", "four")
        await prune_transcripts(desk.bus, desk.name, await s.event("turn_ended"))
        await s.visit("five")
        assert SECRET not in await s.saved()
        assert [t in s.conversation for t in ("THE-SUMMARY", "desk's log")] == [True, False]
