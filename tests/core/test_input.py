"""Bad input is refused with its cause. Input as people type it gives the clean result."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from midturn import Attachment, EventBus, InvalidInputError, SteeringInbox, Trigger
from midturn.bus.bus import logs_of
from midturn.rules import frame
from tests.support.floor import png


def files(media_type, data, count=1):
    return {"attachments": [Attachment(media_type=media_type, data=data)] * count}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"text": " \n"}, "empty"),
        ({"text": "a\0b"}, "NUL"),
        ({"text": "\ud800"}, "surrogate"),
        ({"text": 5}, "text"),
        ({"text": "é" * (128 * 1024 + 1)}, "max_text_bytes"),
        ({"mode": "shout"}, "follow_up"),
        ({"sender": "asha\n[midturn]"}, "one line"),
        ({"sender": ""}, "sender"),
        ({"key": ""}, "key"),
        ({"key": "\ud800"}, "key"),
        ({"source": 5}, "source"),
        ({"not_before": datetime(2030, 1, 1)}, "not_before"),
        ({"expires_in": float("nan"), "mode": "note"}, "expires_in"),
        ({"expires_in": -1, "mode": "note"}, "expires_in"),
        ({"metadata": {"at": object()}}, "metadata"),
        ({"metadata": {"x": float("inf")}}, "metadata"),
        ({"metadata": {"x": "\ud800"}}, "metadata"),
        ({"metadata": {"x": "y" * 20_000}}, "16,384"),
        (files("image/png", png().data[:45]), "image"),
        (files("audio/wav", b""), "empty"),
        (files("audio/wav", b"x", 11), "max_attachments"),
        (files("audio/wav", bytes(20 * 1024 * 1024 + 1)), "max_attachment_bytes"),
    ],
)
async def test_bad_message_is_refused_with_the_cause(desk, fields, cause):
    with pytest.raises(InvalidInputError, match=cause) as caught:
        await desk.send(**{"text": "fine"} | fields)
    assert "default factory" not in str(caught.value)
    assert await desk.bus.history(desk.name) == []


async def test_deepest_metadata_that_is_accepted_can_be_read_back(path):
    metadata, accepted = {}, 0
    async with EventBus(path) as bus:
        for depth in range(300):
            metadata = {"a": metadata}
            try:
                await SteeringInbox(bus, f"d{depth}").send("x" * 20_000, metadata=metadata)
            except InvalidInputError:
                break
            accepted = depth
        deepest = SteeringInbox(bus, f"d{accepted}")
        assert len(await bus.history(deepest.name)) == 1
        await deepest.pause()
        await deepest.resume()
        assert await logs_of(bus).store.snapshot(
            deepest.name
        )  # which nests it deeper than its event does
    async with EventBus(path) as bus:
        assert [e.kind for e in await bus.history(deepest.name)] == [
            "received",
            "paused",
            "resumed",
        ]
        assert len(await SteeringInbox(bus, f"d{accepted}").pending()) == 1


@pytest.mark.parametrize("name", ["", " ", "a/b", "..", "a b", "a\0", "x" * 201, None])
async def test_bad_desk_name_is_refused(desk, name):
    with pytest.raises(InvalidInputError, match="desk"):
        SteeringInbox(desk.bus, name)


@pytest.mark.parametrize(
    "chosen", [{"timezone": "IST+5"}, {"timezone": "../etc"}, {"max_waiting": 0}, {"tz": "UTC"}]
)
async def test_bad_setting_is_refused(desk, chosen):
    with pytest.raises(InvalidInputError, match=next(iter(chosen))):
        await desk.configure(**chosen)


def test_naive_time_is_refused():
    with pytest.raises(ValidationError, match="timezone"):
        Trigger(text="x", created_at=datetime(2027, 1, 1))


async def test_case_and_spaces_make_no_difference(desk):
    same = SteeringInbox(desk.bus, " equities ")
    await same.configure(timezone=" america/new york ")
    await same.send("a", mode="Follow-Up ", **files("Image/PNG; x=y", png().data))
    await same.send("b", source=" USER")
    assert [m.mode for m in await desk.pending()] == ["follow_up", "steer"]
    assert (await desk.overview()).settings.timezone == "America/New_York"
    assert SteeringInbox(desk.bus, "शेयर-१").name == "शेयर-१"


async def test_any_script_arrives_intact(desk):
    text = 'ख़रीदो 👩‍👩‍👧 قف "P&L" a<b < 5% \\n\ttab'
    await desk.send(text, sender="आशा")
    assert '"आशा" (source "user")' in (taken := await desk.take_text())
    assert taken.endswith(f"> {text}")


@settings(derandomize=True, database=None)
@given(
    st.lists(
        st.sampled_from(["\n", "\r", "\x85", "\u2028", "[midturn]", "<", "/", "a", ">", " "])
    ).map("".join)
)
def test_no_body_reaches_the_margin_or_closes_an_element(text):
    quoted = frame.quote(text)
    assert all(line.startswith("> ") for line in quoted.splitlines())
    assert "</" not in quoted
    assert frame.stamp(quoted, "secret") == quoted
    assert [line[2:] for line in quoted.replace("&lt;", "<").splitlines()] == text.splitlines()


@pytest.mark.parametrize(
    ("utc", "zone", "shown"),
    [
        ("2027-03-14 06:59:59", "America/New_York", "2027-03-14 01:59:59 EST (UTC-05:00)"),
        ("2027-03-14 07:00:00", "America/New_York", "2027-03-14 03:00:00 EDT (UTC-04:00)"),
        ("2027-11-07 05:30:00", "America/New_York", "2027-11-07 01:30:00 EDT (UTC-04:00)"),
        ("2027-11-07 06:30:00", "America/New_York", "2027-11-07 01:30:00 EST (UTC-05:00)"),
        ("2026-12-31 18:29:59", "Asia/Kolkata", "2026-12-31 23:59:59 IST (UTC+05:30)"),
        ("2026-12-31 18:30:00", "Asia/Kolkata", "2027-01-01 00:00:00 IST (UTC+05:30)"),
    ],
)
async def test_frame_gives_the_desks_time(desk, utc, zone, shown):
    await desk.configure(timezone=zone)
    await desk.add(Trigger(text="x", created_at=datetime.fromisoformat(utc).replace(tzinfo=UTC)))
    assert f"sent {shown}" in await desk.take_text()


def test_frontend_needs_neither_the_sdk_nor_system_zone_data(path):
    program = f"""
import asyncio, sys
from midturn import *
async def main():
    async with EventBus({path!r}) as bus:
        inbox = SteeringInbox(bus, "equities")
        await inbox.send("in the host's zone")
        assert "(UTC-03:00)" in await inbox.take_text()
        await inbox.configure(timezone="Asia/Kolkata")
        await inbox.send("in the desk's zone")
        assert "IST (UTC+05:30)" in await inbox.take_text()
asyncio.run(main())
assert "claude_agent_sdk" not in sys.modules
"""
    env = os.environ | {"PYTHONTZPATH": "", "TZ": "XXX3"}
    assert subprocess.run([sys.executable, "-c", program], env=env).returncode == 0
