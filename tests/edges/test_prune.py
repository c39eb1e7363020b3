"""`midturn prune`."""

import os
import pty
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import apsw
import pytest

from midturn import EventBus, InvalidInputError, LogDamagedError, SteeringInbox
from midturn.audit import preview_prune, prune, report, story_of, to_cloudevent, verify
from midturn.bus.bus import logs_of
from tests.support.command import MIDTURN, midturn
from tests.support.floor import png
from tests.support.history import answer, faults, files_with, place, write_lines

EVER = datetime(2999, 1, 1, tzinfo=UTC)


async def test_prune_drops_only_settled_history_and_the_rest_verifies(inbox, location):
    await answer(inbox, "old", attachments=[png()])
    await inbox.configure(timezone="Asia/Kolkata")
    await inbox.send("still open", mode="note")
    on_desk = "equities", "--db", location, "--json"
    assert (await midturn("prune", *on_desk, "--before", "2001-01-01")).values() == [{"dropped": 0}]
    image = (await inbox.bus.history("equities"))[0].payload["attachments"][0]
    await midturn("prune", *on_desk, "--before", "2999-01-01", "--yes")
    assert [e.kind for e in await inbox.bus.history("equities")] == ["received", "pruned"]
    assert await logs_of(inbox.bus).store.blob("equities", image["sha256"]) is None
    assert (await midturn("audit", *on_desk)).values()[-1]["faults"] == []
    async with EventBus(location) as reopened:
        desk = await SteeringInbox(reopened, "equities").overview()
    assert ([m.text for m in desk.pending], desk.settings.timezone) == (
        ["still open"],
        "Asia/Kolkata",
    )


async def test_prune_spares_what_a_named_subscriber_has_not_had(desk):
    await desk.pause()
    events = desk.bus.subscribe("equities", name="archive")
    await anext(events)
    await desk.resume()
    await anext(events)
    await answer(desk, "unseen")
    assert await prune(desk.bus, "equities", datetime.now(UTC)) == 1
    assert "named subscriber" in (await preview_prune(desk.bus, "equities", EVER)).spared


async def test_prune_shows_what_would_go_and_needs_a_yes(desk, path):
    await answer(desk, "buy 5", attachments=[png()])
    await desk.send("still open", mode="note")
    before = await desk.bus.history("equities")
    command = "prune", "equities", "--db", path, "--before", "2999-01-01"
    result = await midturn(*command, stdin=b"y\n")
    assert (result.returncode, "--yes" in result.err) == (2, True)
    assert f"events 1 to {len(before) - 1}" in result.out
    assert "Messages: 1. Orders: 0. Attachments: 1." in result.out
    assert f"message {before[-1].payload['trigger_id']} was still open" in result.out
    for typed, code, first_seq in [(b"\n", 2, 1), (b" Yes \n", 0, len(before))]:
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        asked = subprocess.run([MIDTURN, *command], stdin=terminal, capture_output=True)
        os.close(keyboard), os.close(terminal)
        assert (asked.returncode, (await desk.bus.history("equities"))[0].seq) == (code, first_seq)


@pytest.mark.parametrize("before", ["soon", "0001-01-01"])
async def test_date_that_is_none_is_refused_by_name(path, before):
    result = await midturn("prune", "equities", "--db", path, "--before", before, "--yes")
    assert (result.returncode, f"{before!r} is not a date" in result.err) == (2, True)


async def test_prune_drops_no_more_than_its_preview(desk):
    await answer(desk, "old")
    preview = await preview_prune(desk.bus, "equities", EVER)
    await answer(desk, "sent while the question was on screen")
    assert await prune(desk.bus, "equities", EVER, through=preview.through) == preview.events


async def test_head_that_was_pruned_is_not_good_until_checked_against_the_archive(
    desk, path, tmp_path
):
    await answer(desk, "buy 5")
    on_desk, archive = ("equities", "--db", path), tmp_path / "old.jsonl"
    head = (await midturn("audit", *on_desk)).out.split()[-1]
    await midturn("prune", *on_desk, "--before", "2099-01-01", "--archive", archive, "--yes")
    result = await midturn("audit", *on_desk, "--head", head)
    assert (result.returncode, "cannot be checked" in result.out) == (1, True)
    assert (await midturn("verify", archive, "--head", head)).returncode == 0


async def test_archives_verify_alone_and_joined_with_their_attachments(inbox, tmp_path):
    archives = [tmp_path / f"{n}.jsonl" for n in range(3)]
    for archive in archives:
        await answer(inbox, "this chart", attachments=[png()])
        dropped = await prune(inbox.bus, "equities", EVER, archive=archive)
        verdict = verify(archive)
        assert (verdict.faults, verdict.events, verdict.attachments_checked) == ([], dropped, 1)
    lines = [to_cloudevent(event) for event in await inbox.bus.history("equities")]
    export, head = write_lines(tmp_path / "now.jsonl", lines), lines[-1]["id"]
    assert verify(*archives, export, head=head).faults == []
    assert verify(archives[0], archives[2], export, head=head).faults
    (image,) = Path(f"{archives[0]}.attachments").iterdir()
    assert image.read_bytes() == png().data
    image.write_bytes(b"another chart")
    assert verify(archives[0]).faults[0].endswith("does not match its hash")


@pytest.mark.parametrize("taken", ["old.jsonl", "old.jsonl.attachments"])
async def test_nothing_is_deleted_if_the_archive_cannot_be_written(desk, tmp_path, taken):
    await answer(desk, "this chart", attachments=[png()])
    before = await desk.bus.history("equities")
    (tmp_path / taken).write_text("last year's")
    with pytest.raises(InvalidInputError, match="File exists"):
        await prune(desk.bus, "equities", EVER, archive=tmp_path / "old.jsonl")
    assert await desk.bus.history("equities") == before
    assert [file.read_text() for file in tmp_path.glob("old*")] == ["last year's"]


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE midturn_events SET body = replace(body, 'buy 5', 'buy 9')",
        "DELETE FROM midturn_blobs",
    ],
)
async def test_prune_does_not_destroy_the_evidence_of_tampering(desk, path, tmp_path, sql):
    await answer(desk, "buy 5", attachments=[png()])
    apsw.Connection(path).execute(sql)
    with pytest.raises(LogDamagedError):
        await prune(desk.bus, "equities", EVER, archive=tmp_path / "old.jsonl")
    assert (bool(await faults(desk)), list(tmp_path.glob("old*"))) == (True, [])


async def test_pins_and_holds_do_not_stop_pruning_and_keep_their_story(inbox, location):
    await inbox.pin("never above 1600", key="limit", sender="rita")
    for _ in range(2):
        await answer(inbox, "old")
        assert await prune(inbox.bus, "equities", EVER)
    await inbox.pause(reason="lunch", sender="ben")
    cut = datetime.now(UTC)
    await inbox.resume(sender="ben")
    await inbox.send("buy 5")
    async with inbox.turn() as turn:
        await place(turn, "order-1")
    await inbox.unpin("limit", sender="rita")
    assert await prune(inbox.bus, "equities", cut)
    assert (await inbox.bus.history("equities"))[0].kind == "resumed"
    story = await story_of(inbox.bus, "equities", "order-1")
    assert [(m.sender, m.text) for m in story.order.had_read] == [
        ("rita", "never above 1600"),
        ("user", "buy 5"),
    ]
    assert [step.text for step in story.steps if step.who == "ben"] == ["lunch", ""]
    assert (story.faults, story.pruned_through > 0) == ([], True)
    assert [f.had_read async for f in report(inbox.bus, "equities") if f.type == "order"] == [
        story.order.had_read
    ]


async def test_pruned_desk_opens_without_its_snapshot(desk, path):
    pin = await desk.pin("never above 1600", key="limit", sender="rita")
    await answer(desk, "old")
    await prune(desk.bus, "equities", EVER)
    apsw.Connection(path).execute("DELETE FROM midturn_snapshots")
    async with EventBus(path) as reopened:
        inbox = SteeringInbox(reopened, "equities")
        assert [pin.text for pin in (await inbox.overview()).pins] == ["never above 1600"]
        assert (await inbox.status(pin.trigger_id)).state == "delivered"


async def test_order_with_an_unknown_outcome_is_kept_until_it_is_reconciled(desk):
    await desk.send("buy 5")
    async with desk.turn() as turn:
        await place(turn, "order-1", "unknown")
    await answer(desk, "what happened?")
    await prune(desk.bus, "equities", EVER)
    assert (await story_of(desk.bus, "equities", "order-1")).order.outcome == "unknown"
    await desk.reconcile("order-1", "filled", sender="ops")
    await answer(desk, "carry on")
    await prune(desk.bus, "equities", EVER)
    assert [event.kind for event in await desk.bus.history("equities")] == ["pruned"]


async def test_pruned_text_leaves_the_transcript_too_and_the_desk_goes_on(managed, path):
    async with managed(opening="my tax id is ZQX-7731") as s:
        await s.event("turn_ended")
        assert await prune(s.inbox.bus, s.inbox.name, EVER)
        assert files_with("ZQX-7731", Path(path).parent) == []
        await s.send("buy 5")
        assert (await s.inbox.wait(s.receipts[-1].trigger_id)).state == "answered"


async def test_format_1_log_is_told_archived_and_pruned(path, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "format-1.sqlite", path)
    async with EventBus(path) as bus:
        *findings, summary = [finding async for finding in report(bus, "equities")]
        blocked, filled = [finding for finding in findings if finding.type == "order"]
        story = await story_of(bus, "equities", filled.call_id)
        assert (summary.faults, blocked.detail, story.order.detail) == ([], "unread", "FILLED-50")
        assert [step.text for step in story.steps if step.kind == "reply"] == ["Bought 50."]
    async with EventBus(path) as bus:
        apsw.Connection(path).execute("DELETE FROM midturn_cursors")
        assert await prune(bus, "equities", EVER, archive=tmp_path / "old.jsonl") == 20
        assert verify(tmp_path / "old.jsonl").faults == []
        assert await faults(SteeringInbox(bus, "equities")) == []


async def test_log_that_format_1_pruned_audits_and_verifies(path, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "format-1-pruned.sqlite", path)
    async with EventBus(path) as bus:
        logs = {desk: await bus.history(desk) for desk in await bus.desks()}
        assert any(events[0].seq > 1 for events in logs.values())
        for desk, events in logs.items():
            export = write_lines(tmp_path / "log.jsonl", map(to_cloudevent, events))
            assert (await faults(SteeringInbox(bus, desk)), verify(export).faults) == ([], [])
