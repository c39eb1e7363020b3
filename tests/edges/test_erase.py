"""`midturn erase`."""

import asyncio
import random
import shutil
import signal
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from midturn import Attachment, DeskBusyError, EventBus, NotFoundError, SteeringInbox, ToolCall
from midturn.audit import erase, to_cloudevent, verify
from midturn.bus.bus import logs_of
from midturn.stores.folder import folder_for
from midturn.testing import Call, ScriptedModel
from tests.support.command import midturn
from tests.support.floor import ORDER, event, order, running
from tests.support.history import answer, faults, files_with, write_lines
from tests.support.runner_process import RunnerProcess

SECRET = "ZQX-7731"
SHEET = Attachment(media_type="application/zip", name="tax.zip", data=b"PK\0" + SECRET.encode())


async def test_only_the_fact_its_author_and_the_last_hash_remain(inbox, tmp_path):
    await inbox.pin(SECRET, key="id", sender="asha")
    await answer(inbox, SECRET * 3000, attachments=[SHEET])
    await SteeringInbox(inbox.bus, "metals").send("another desk's")
    last = (await inbox.bus.page("equities"))[0]
    erasure = await erase(inbox.bus, "equities", "asha")
    (erased,) = await inbox.bus.history("equities")
    assert erased.payload == {"through": last.seq, "hash": last.hash, "by": "asha"}
    assert SECRET not in await logs_of(inbox.bus).store.snapshot("equities")
    assert not await logs_of(inbox.bus).store.read("SELECT 1 FROM midturn_blobs")
    assert files_with(SECRET, tmp_path) == []
    assert len(await inbox.bus.history("metals")) == 1
    await answer(inbox, "a fresh start")
    assert await faults(inbox) == []
    lines = map(to_cloudevent, await inbox.bus.history("equities"))
    export = write_lines(tmp_path / "export.jsonl", lines)
    assert verify(export, head=erasure.head).faults == []
    assert "cannot be checked" in verify(export, head=f"{last.seq}:{last.hash}").faults[0]


async def test_running_desk_finishes_its_order_forgets_all_and_goes_on(managed, path):
    async with managed([order(500, hold=True), order(50)], opening=None) as s:
        await s.send(f"buy 500 for {SECRET}", attachments=[SHEET])
        await s.during("order")
        saved = folder_for(logs_of(s.inbox.bus).store.name, s.inbox.name)
        places = Path(path).parent, s.options.env["CLAUDE_CONFIG_DIR"], saved
        assert files_with(SECRET, saved)
        erasing = asyncio.create_task(s.inbox.erase(sender="asha"))
        await s.event("cancel_requested")
        assert not (await asyncio.wait([erasing], timeout=0.3))[0]
        s.broker.go.set()
        await erasing
        assert (s.broker.fills, files_with(SECRET, *places)) == ([500], [])
        asked = len(s.model.requests)
        await s.inbox.wait((await s.send("who am I?")).trigger_id)
        assert [SECRET in request.text for request in s.model.requests[asked:]] == [False] * 2
        s.task.cancel()
        await asyncio.wait([s.task])
        assert files_with(SECRET, *places) == []
        assert await faults(s.inbox) == []


async def test_idle_desk_writes_nothing_back_when_it_stops(managed, path):
    async with managed(opening=f"my tax id is {SECRET}") as s:
        await s.event("turn_ended")
        result = await midturn("erase", s.inbox.name, "--db", path, "--yes")
        s.task.cancel()
        await asyncio.wait([s.task])
        assert result.returncode == 0
        assert files_with(SECRET, Path(path).parent, s.options.env["CLAUDE_CONFIG_DIR"]) == []


@pytest.mark.parametrize(
    ("location", "fate"),
    [("sqlite", "SIGKILL"), ("postgres", "SIGSTOP")],  # frozen, it might hold SQLite's lock
    indirect=["location"],
)
async def test_lost_runner_neither_holds_it_up_nor_writes_back(inbox, location, tmp_path, fate):
    (broker := tmp_path / "broker").mkdir()
    async with ScriptedModel([[SECRET, Call(ORDER, {"qty": 5, "seconds": 1})]]) as model:
        with closing(RunnerProcess(location, "equities", model.url, str(broker))) as runner:
            await inbox.send(SECRET)
            await event(inbox, "tool_started")
            runner.signal(signal.Signals[fate])
            await inbox.erase(sender="asha")
            if fate == "SIGSTOP":
                runner.signal(signal.SIGCONT)
                await event(inbox, "claimed")
            assert {e.kind for e in await inbox.bus.history("equities")} <= {"erased", "claimed"}
            assert files_with(SECRET, tmp_path) == []


async def test_order_that_does_not_end_leaves_the_desk_halted_and_whole(desk):
    admitted = asyncio.Event()

    async def stuck():
        async with desk.turn() as turn:
            await turn.admit(ToolCall("order-1", "order", {"qty": 5}))
            admitted.set()
            await asyncio.Event().wait()

    await desk.send("buy 5")
    async with running(stuck()):
        await admitted.wait()
        with pytest.raises(DeskBusyError):
            await erase(desk.bus, "equities", "asha", patience=0.3)
        assert [hold.kind for hold in (await desk.overview()).holds] == ["halt"]
        assert (await desk.bus.history("equities"))[0].payload["text"] == "buy 5"


async def test_other_processes_and_subscribers_go_on(inbox, location):
    async with EventBus(location) as other_bus:
        other = SteeringInbox(other_bus, "equities")
        sent = await other.send(SECRET, key="first")
        waiter = asyncio.create_task(other.wait(sent.trigger_id))
        behind = other_bus.subscribe("equities", name="compliance")
        await anext(behind)
        await inbox.send(SECRET)
        await inbox.erase(sender="asha")
        assert await other.pending() == []
        with pytest.raises(NotFoundError):
            await asyncio.wait_for(waiter, 10)
        await other.send("anew", key="first")
        while (seen := await anext(behind)).kind != "erased":
            assert seen.seq == 2
        assert (await anext(behind)).payload["text"] == "anew"
        await behind.aclose()
    assert [message.text for message in await inbox.pending()] == ["anew"]


async def test_erasure_that_was_interrupted_is_a_fault_until_it_is_repeated(desk, path, tmp_path):
    await desk.send(SECRET)
    fail = "CREATE TRIGGER broken BEFORE DELETE ON midturn_events BEGIN SELECT raise(FAIL, ''); END"
    apsw.Connection(path).execute(fail)
    assert (await midturn("erase", "equities", "--db", path, "--yes")).returncode == 6
    assert ["erase again" in fault for fault in await faults(desk)] == [True]
    apsw.Connection(path).execute("DROP TRIGGER broken")
    await desk.erase(sender="asha")
    assert (await faults(desk), files_with(SECRET, tmp_path)) == ([], [])


async def test_erase_shows_what_would_go_and_needs_a_yes_and_a_desk(desk, path):
    await desk.send("buy 5")
    result = await midturn("erase", "equities", "--db", path)
    assert (result.returncode, "Events: 1. Unread messages: 1." in result.out) == (2, True)
    assert len(await desk.pending()) == 1
    with pytest.raises(NotFoundError):
        await erase(desk.bus, "equites", "asha")
    assert await desk.bus.desks() == ["equities"]


async def test_no_copy_is_left_in_pages_shared_with_other_desks(desk, tmp_path):
    chance, desks = random.Random(0), [SteeringInbox(desk.bus, name) for name in "abc"]
    for inbox in desks:
        await inbox.configure(max_waiting=1000)
    for _ in range(30):
        texts = [(inbox, f"{SECRET}{inbox.name} ") for inbox in chance.choices(desks, k=20)]
        await asyncio.gather(*(inbox.send(text * chance.randint(1, 60)) for inbox, text in texts))
    for inbox in desks:
        await inbox.erase(sender="asha")
        assert files_with(SECRET + inbox.name, tmp_path) == []


async def test_what_format_1_deleted_goes_too(path, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "format-1.sqlite", path)
    old = apsw.Connection(path)
    old.execute("INSERT INTO midturn_blobs VALUES ('equities', '', 1, ?)", (SECRET * 100_000,))
    old.execute("DELETE FROM midturn_blobs WHERE sha256 = ''")
    old.close()
    assert files_with(SECRET, tmp_path)
    async with EventBus(path) as bus:
        await erase(bus, "equities", "asha")
        assert files_with(SECRET, tmp_path) == files_with("make it 50", tmp_path) == []
