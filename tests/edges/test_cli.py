"""The command line, as a subprocess."""

import asyncio
import subprocess
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from claude_agent_sdk import tool

from midturn import InvalidInputError, OutcomeUnknownError, SteeringInbox
from midturn.cli.times import moment
from midturn.testing import Call, Say
from tests.support.command import MIDTURN, midturn
from tests.support.floor import ORDER, Broker, order, payloads, png


@pytest.fixture(autouse=True)
def _database(monkeypatch, path, _no_inherited_settings):
    monkeypatch.setenv("MIDTURN_DB", path)


async def test_send_waits_for_the_reply(managed):
    async with managed(["All\x1b[2J flat."], opening=None) as s:
        result = await midturn("send", s.inbox.name, "position?", "--wait", "--sender", "asha")
    assert result.returncode == 0
    assert result.out.splitlines()[-1] == r"  All\x1b[2J flat."


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
async def test_standard_input_is_the_text_however_it_was_saved(desk, start, end):
    await midturn("send", "equities", stdin=f"{start}रुको{end}make it 50 {end}{end}".encode())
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
    assert taken.attachments == (png().model_copy(update={"name": "Chart 1.PNG"}),)


async def test_exit_code_and_message_name_the_cause(desk, tmp_path):
    await desk.configure(max_waiting=2)
    handed = await desk.send("first", key="k")
    await desk.take_text()
    (fake := tmp_path / "fake.png").write_text("not an image")
    for code, cause, *args in [
        (2, "text: is empty", "send", "equities", " "),
        (2, "'fake.png' is not a whole image/png", "send", "equities", "--attach", fake),
        (2, "IANA", "configure", "equities", "timezone=Mumbai"),
        (3, "no desk 'equitees'", "halt", "equitees"),
        (3, "no message", "status", "equities", "m-1"),
        (4, "'handed'", "retract", "equities", handed.trigger_id),
        (4, "other content", "send", "equities", "second", "--key", "k", "--sender", "user"),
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
        for nth, verdict in enumerate([("reject", "--reason", "too early"), ("approve",)], 1):
            await s.event("approval_requested", nth)
            line = (await midturn("status", s.inbox.name)).out.splitlines()[1]
            assert f"needs approval: order(qty={nth}" in line
            await midturn(*verdict, s.inbox.name, line.split()[0])
        await s.states()
    assert s.broker.fills == [2]
    assert "too early" in s.model.requests[1].text


@asynccontextmanager
async def following(*args):
    follower = await asyncio.create_subprocess_exec(
        MIDTURN, "events", *args, stdout=subprocess.PIPE
    )
    try:
        yield follower.stdout
    finally:
        follower.kill()
        await follower.wait()


async def test_events_follow_another_process(desk):
    await desk.send("one")
    async with following("equities", "--follow") as lines:
        assert b'"one"' in await lines.readline()
        await desk.send("two")
        assert b'"two"' in await lines.readline()


async def test_text_shows_as_it_is_written_and_cannot_pass_for_an_event(managed):
    watching = asyncio.Event()
    async with (
        managed([[watching, Say("Flat.\n  9 fake\x1b[2J" + " and so on" * 99, 60)]]) as s,
        following(s.inbox.name, "--deltas") as lines,
    ):
        await lines.readuntil(b"turn_started")
        watching.set()
        await lines.readuntil(rb"        |   9 fake\x1b[2J and")
        assert not await payloads(s.inbox, "said")


@pytest.mark.parametrize("name", ["-100123", "-Nabh"])
async def test_desk_is_found_as_chat_systems_name_it_and_in_any_case(desk, name):
    assert (await midturn("send", name, "one")).returncode == 0
    assert (await midturn("send", "--mode", "note", "--json", name.upper(), "two")).returncode == 0
    assert [m.text for m in await SteeringInbox(desk.bus, name).pending()] == ["one", "two"]
    assert (await midturn("send", name, "--moed=note")).returncode == 2


async def test_holds_are_shown_and_lifted_one_by_one(desk):
    await desk.send("buy")
    held = await midturn("pause", "equities", "--reason", "lunch", "--sender", "asha")
    hold, *rest = held.out.splitlines()[1].split()
    assert rest == ["pause", "by", "asha:", "lunch"]
    assert (await midturn("resume", "equities", "--sender", "ben")).returncode == 8
    assert (await midturn("halt")).returncode == 2
    await midturn("halt", "--all", "--reason", "outage", "--sender", "risk")
    floor = (await midturn("status", "--all")).out
    assert "halt on all desks by risk: outage" in floor
    assert f"  {hold} pause by asha" in floor
    lifted = await midturn("resume", "equities", "--hold", hold, "--sender", "ben")
    assert lifted.out.startswith("still held")
    await midturn("resume", "--all", "--sender", "risk")
    assert not (await desk.overview()).paused
    assert "on all desks by risk: outage" in (await midturn("events", "equities")).out


async def test_pins_timers_topics_and_records_have_commands(desk):
    await desk.configure(timezone="Asia/Kolkata")
    for command, *args in [
        ("pin", "size", "never over 100", "--until", "2035-01-01 09:15"),
        ("pin", "other", "no WIPRO"),
        ("unpin", "other"),
        ("send", "square off", "--not-before", "2035-01-01T15:20"),
        ("send", "at 1500", "--replaces", "INFY", "--source", "ticks", "--mode", "note"),
        ("send", "at 1501", "--replaces", "INFY", "--source", "ticks", "--mode", "note"),
        ("record", "limit", '{"by": "risk"}'),
        ("new-conversation",),
    ]:
        result = await midturn(command, "equities", *args, "--sender", "asha")
        assert result.returncode == 0, result.err
    shown = (await midturn("status", "equities")).out
    assert 'pin "size" by asha until 2035-01-01 09:1' in shown
    assert "2035-01-01 15:20:00 IST" in shown
    assert [text in shown for text in ("WIPRO", "at 1500", "at 1501")] == [False, False, True]
    events = (await midturn("events", "equities")).out
    assert 'asha: limit {"by": "risk"}' in events
    assert "conversation_started by asha" in events


async def test_question_is_shown_and_answered(managed):
    options = [{"label": name, "description": name} for name in ("NSE", "BSE")]
    question = {"question": "Where?", "header": "Venue", "options": options, "multiSelect": False}
    script = [Call("AskUserQuestion", {"questions": [question]})]
    async with managed(script, tools=["AskUserQuestion"]) as s:
        await s.event("question")
        call, shown = (await midturn("status", s.inbox.name)).out.splitlines()[1].split(" ", 1)
        assert shown == "needs an answer: Where? (NSE / BSE)"
        assert (await midturn("answer", s.inbox.name, call, "on", "BSE")).returncode == 2
        await midturn("answer", s.inbox.name, call, "BSE, the cheaper")
        await s.model.heard("BSE, the cheaper")


async def test_unknown_outcome_is_shown_and_reconciled(managed):
    @tool("wire", "Send money", {})
    async def wire(_):
        raise OutcomeUnknownError("the bank hung up")

    async with managed([Call("mcp__broker__wire")], **Broker().options(wire)) as s:
        await s.event("turn_ended")
        call, shown = (await midturn("status", s.inbox.name)).out.splitlines()[1].split(" ", 1)
        assert shown == "outcome unknown: wire() on broker"
        await midturn("reconcile", s.inbox.name, call, "not sent", "--sender", "asha")
        assert not (await s.inbox.overview()).unknown
        assert "says asha: not sent" in (await midturn("events", s.inbox.name)).out


async def test_text_file_in_another_encoding_is_refused_until_it_is_named(desk, tmp_path):
    (basket := tmp_path / "basket.csv").write_bytes(b"Tea;\xa33")
    (book := tmp_path / "book.xlsx").write_bytes(b"PK")
    send = "send", "equities", "--attach", basket, "--attach", book
    assert "'basket.csv' is not utf-8" in (await midturn(*send)).err
    await midturn(*send, "--encoding", "cp1252")
    (taken,) = await desk.take_undelivered()
    assert [(file.name, file.media_type[-14:]) for file in taken.attachments] == [
        ("basket.csv", "charset=cp1252"),
        ("book.xlsx", "dsheetml.sheet"),
    ]


SATURDAY = datetime(2027, 3, 13, 15, tzinfo=UTC)
"""10:00 in New York, on the day before its clocks go forward."""


@pytest.mark.parametrize(
    ("typed", "utc"),
    [
        ("15:30", "2027-03-13T20:30"),
        (" 9:15 ", "2027-03-14T13:15"),
        ("10:00:01", "2027-03-13T15:00:01"),
        ("2027-07-01 09:15", "2027-07-01T13:15"),
        ("2027-07-01t09:15z", "2027-07-01T09:15"),
        ("2027-11-07T01:30-05:00", "2027-11-07T06:30"),
    ],
)
def test_time_is_read_on_the_desks_clock(typed, utc):
    assert moment(typed, "America/New_York", SATURDAY) == datetime.fromisoformat(f"{utc}Z")


@pytest.mark.parametrize(
    "typed", ["", "25:00", "3:30 pm", "01/02/2027", "2:30", "2027-11-07 01:30", "9999-12-31 23:59"]
)
def test_time_that_is_unclear_is_refused(typed):
    with pytest.raises(InvalidInputError):
        moment(typed, "America/New_York", SATURDAY)
