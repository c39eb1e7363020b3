"""The command line, as a subprocess."""

import asyncio
import subprocess

import pytest

from tests.support.command import MIDTURN, midturn
from tests.support.floor import ORDER, order, payloads, png


@pytest.fixture(autouse=True)
def _database(monkeypatch, path, _no_inherited_settings):
    monkeypatch.setenv("MIDTURN_DB", path)


async def test_send_waits_for_the_reply(managed):
    async with managed(["All\x1b[2J flat."], opening=None) as s:
        result = await midturn("send", s.inbox.name, "position?", "--wait", "--sender", "asha")
    assert result.returncode == 0
    assert result.out.splitlines()[-1] == r"  All\x1b[2J flat."


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_standard_input_is_the_text_however_it_was_saved(desk, start, end):
    await midturn("send", "Equities", stdin=f"{start}रुको{end}make it 50 {end}{end}".encode())
    assert [m.text for m in await desk.pending()] == ["रुको\nmake it 50"]


async def test_standard_input_past_the_limit_is_refused_and_never_cut(desk):
    await desk.configure(max_text_bytes=10)
    result = await midturn("send", "equities", stdin=b"buy 500          only if it drops")
    assert (result.returncode, await desk.pending()) == (2, [])


async def test_send_takes_files_and_fields(desk, tmp_path):
    (chart := tmp_path / "Chart 1.PNG").write_bytes(png().data)
    fields = "--mode", "Follow-up", "--metadata", '{"room": 4}', "--expires-in", 60, "--json"
    (receipt,) = (await midturn("send", "equities", "--attach", chart, *fields)).values()
    (taken,) = await desk.take_undelivered()
    assert (taken.id, taken.mode, taken.metadata) == (
        receipt["trigger_id"],
        "follow_up",
        {"room": 4},
    )
    assert taken.attachments == (png(),)


async def test_exit_code_and_message_name_the_cause(desk, tmp_path):
    await desk.configure(max_waiting=2)
    handed = await desk.send("first", key="k")
    await desk.take_text()
    (fake := tmp_path / "fake.png").write_text("not an image")
    for code, cause, *args in [
        (2, "text: is empty", "send", "equities", " "),
        (2, "not a whole image/png", "send", "equities", "--attach", fake),
        (2, "IANA", "configure", "equities", "timezone=Mumbai"),
        (3, "no desk 'equitees'", "halt", "equitees"),
        (3, "no message", "status", "equities", "m-1"),
        (4, "'handed'", "retract", "equities", handed.trigger_id),
        (4, "other content", "send", "equities", "second", "--key", "k"),
        (6, "not a midturn store", "status", "equities", "--db", fake),
        (7, "no runner", "send", "equities", "anyone?", "--wait", "--timeout", 0.1),
        (0, "no runner", "send", "equities", "one more"),
        (5, "max_waiting", "send", "equities", "too many"),
    ]:
        result = await midturn(*args)
        assert (result.returncode, cause in result.err) == (code, True), result.err
    assert (await midturn("send", "equities", stdin=b"caf\xe9")).returncode == 2


@pytest.mark.parametrize("command", ["status", "events", "audit", "halt"])
async def test_mistyped_path_is_an_error_and_creates_nothing(tmp_path, command):
    result = await midturn(command, "equities", "--db", tmp_path / "dekss.db")
    assert (result.returncode, "dekss.db" in result.err) == (3, True)
    assert list(tmp_path.iterdir()) == []


async def test_queue_and_controls_have_commands(desk):
    ids = [(await desk.send(text, mode="follow_up")).trigger_id for text in "abc"]
    for command, *args in [
        ("edit", ids[0], "edited\x1b]0;title\x07"),
        ("prioritize", ids[0], 3),
        ("retract", ids[1]),
        ("discard", "--keep", ids[0]),
        ("pause",),
        ("resume",),
        ("cancel", "--reason", "why"),
        ("redirect", "instead"),
    ]:
        assert (await midturn(command, "equities", *args, "--sender", "asha")).returncode == 0
    assert [(m.text[:6], m.priority) for m in await desk.pending()] == [
        ("edited", 3),
        ("instea", 0),
    ]
    assert [p["by"] for p in await payloads(desk, "resumed")] == ["asha"]
    assert (await midturn("desks")).out == "equities\n"
    for command in ("status", "events"):
        shown = (await midturn(command, "equities")).out
        assert "edited" in shown
        assert "\x1b" not in shown


async def test_status_shows_the_call_to_approve(managed):
    async with managed([order(1), order(2)], approve=[ORDER]) as s:
        for nth, verdict in enumerate(["reject", "approve"], 1):
            await s.event("approval_requested", nth)
            line = (await midturn("status", s.inbox.name)).out.splitlines()[1]
            assert f"needs approval: order(qty={nth}" in line
            await midturn(verdict, s.inbox.name, line.split()[0])
        await s.states()
    assert s.broker.fills == [2]


async def test_events_follow_another_process(desk):
    await desk.send("one")
    command = MIDTURN, "events", "equities", "--follow"
    follower = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    try:
        assert b'"one"' in await follower.stdout.readline()
        await desk.send("two")
        assert b'"two"' in await follower.stdout.readline()
    finally:
        follower.kill()
        await follower.wait()
