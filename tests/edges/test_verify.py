"""Exports, and `midturn verify`."""

import asyncio
import csv
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from midturn import EventBus, SteeringInbox
from midturn.audit import prune, to_cloudevent, verify
from tests.support.command import midturn
from tests.support.docs import run
from tests.support.floor import png
from tests.support.history import answer, write_lines

AWKWARD = {"price": 1520.4, "tiny": 1e-7, "huge": 10**30, "one": 1, "yes": True, "é\u2028": [None]}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@pytest.fixture(scope="module", params=["whole", "pruned"])
def export(request, tmp_path_factory):
    """The lines of an export, and a file to write changed ones to."""
    folder = tmp_path_factory.mktemp("export")

    async def lines():
        async with EventBus(folder / "desks.db") as bus:
            inbox = SteeringInbox(bus, "इक्विटी")
            await answer(inbox, "buy 5")
            if request.param == "pruned":
                assert await prune(bus, inbox.name, datetime.now(UTC))
            await answer(inbox, 'रुको "now"\r\n\x85', metadata=AWKWARD, attachments=[png()])
            return [to_cloudevent(event) for event in await bus.history(inbox.name)]

    return asyncio.run(lines()), folder / "changed.jsonl"


def places(value, path=()):
    """The path to each value inside a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def changed(lines, path, change):
    """A copy, with `change(container, key)` done at a path."""
    inner = copy = json.loads(json.dumps(lines))
    for key in path[:-1]:
        inner = inner[key]
    change(inner, path[-1])
    return copy


def nudge(container, key):
    """The least change: to Python, 1 == 1.0 == True."""
    value = container[key]
    if isinstance(value, str):
        container[key] = value[:-1] + ("1" if value.endswith("0") else "0")
    elif isinstance(value, int):
        container[key] = int(value) if isinstance(value, bool) else float(value)
    else:
        container[key] = 0


def test_an_export_verifies_however_its_json_is_spelled(export):
    lines, file = export
    respelled = (json.dumps(line, sort_keys=True, ensure_ascii=False) for line in lines)
    file.write_bytes("\r\n".join(respelled).encode("utf-8-sig"))
    verdict = verify(file, head=f" {lines[-2]['id'].upper()}\n")
    assert (verdict.faults, verdict.events, verdict.head) == ([], len(lines), lines[-1]["id"])
    assert (verdict.attachments_checked, verdict.attachments_not_checked) == (0, 1)


@pytest.mark.parametrize("change", [nudge, lambda container, key: container.pop(key)])
def test_every_value_and_every_line_is_covered(export, change):
    lines, file = export
    missed = [
        path
        for path in places(lines)
        if not verify(write_lines(file, changed(lines, path, change)), head=lines[-1]["id"]).faults
    ]
    assert missed == []


@settings(max_examples=300, deadline=None, derandomize=True)
@given(data=st.data())
def test_any_one_change_to_an_export_is_caught(export, data):
    lines, file = export
    some, edited = st.integers(0, len(lines) - 1), list(lines)
    match data.draw(st.sampled_from(["set", "add", "move", "repeat", "cut start", "cut end"])):
        case "set":
            path, value = data.draw(st.sampled_from(list(places(lines)))), data.draw(JSON)
            edited = changed(lines, path, lambda inner, key: inner.__setitem__(key, value))
        case "add":
            name = data.draw(st.sampled_from(["subject", "follows"]) | st.text(max_size=5))
            line = data.draw(some)
            edited[line] = lines[line] | {name: data.draw(JSON)}
        case "move":
            edited.insert(data.draw(some), edited.pop(data.draw(some)))
        case "repeat":
            edited.insert(data.draw(some), lines[data.draw(some)])
        case "cut start":
            edited = lines[data.draw(some) :]
        case "cut end":
            edited = lines[: data.draw(some)]
    is_changed = json.dumps(edited) != json.dumps(lines)
    assert bool(verify(write_lines(file, edited), head=lines[-1]["id"]).faults) == is_changed


@settings(max_examples=300, deadline=None, derandomize=True)
@given(data=st.data())
def test_any_changed_byte_is_caught_unless_the_json_means_the_same(export, data):
    lines, file = export
    text = bytearray(write_lines(file, lines).read_bytes())
    text[data.draw(st.integers(0, len(text) - 1))] = data.draw(st.integers(0, 255))
    file.write_bytes(text)
    if not verify(file).faults:
        assert [json.loads(line) for line in text.strip().split(b"\n")] == lines


def test_a_key_given_twice_cannot_show_readers_two_values(export):
    lines, file = export
    text = write_lines(file, lines).read_text()
    file.write_text(text.replace('"data": {', '"data": {"text": "sell all"}, "data": {', 1))
    assert verify(file).faults


def test_a_cut_start_cannot_pass_for_an_archive_when_a_head_is_given(export):
    lines, file = export
    write_lines(file, [lines[2] | {"follows": lines[1]["id"]}, *lines[3:]])
    assert "were not pruned" in verify(file, head=lines[-1]["id"]).faults[0]


async def test_the_guides_checker_accepts_an_export_and_no_changed_one(export):
    outsiders_check = (await run("docs/auditing.md", "The hash"))["check"]
    lines, head = export[0], export[0][-1]["id"]
    events = outsiders_check(map(json.dumps, lines), head)
    assert [event["payload"] for event in events] == [line["data"] for line in lines]
    forged = changed(lines, (1, "data"), nudge)
    for bad in (lines[1:], lines[:-1], [*lines[:2], *lines[3:]], lines[::-1], forged):
        with pytest.raises(AssertionError):
            outsiders_check(map(json.dumps, bad), head)


async def test_verify_needs_no_store_and_says_what_is_wrong(desk, path, tmp_path):
    await answer(desk, "buy 5")
    file, empty = tmp_path / "log.jsonl", tmp_path / "empty"
    exported = await midturn(
        "audit", "equities", "--db", path, "--export", "cloudevents", "-o", file
    )
    head = exported.out.split()[-1]
    empty.mkdir()
    assert (await midturn("verify", file, "--head", head, cwd=empty)).returncode == 0
    assert (list(empty.iterdir()), file.stat().st_mode & 0o777) == ([], 0o600)
    file.write_text(file.read_text().replace("buy 5", "buy 9", 1))
    result = await midturn("verify", file)
    assert result.returncode == 1
    assert f"line 1 of {file} differs from the event that was hashed, in data" in result.out
    assert (await midturn("verify", file, "--head", "yesterday's")).returncode == 2


@pytest.mark.parametrize("content", [b"", b"desk,seq\r\n", b"\xff\x00", b"[" * 100_000, b"null"])
def test_a_file_that_is_no_export_is_not_good(tmp_path, content):
    (file := tmp_path / "log").write_bytes(content)
    assert ["no line is an event" in fault for fault in verify(file).faults] == [True]


async def test_two_stores_never_share_a_source_and_id(tmp_path):
    names = set()
    for store in ("a.db", "b.db"):
        async with EventBus(tmp_path / store) as bus:
            await SteeringInbox(bus, "equities").send("buy 5", key="same")
            (line,) = map(to_cloudevent, await bus.history("equities"))
            names.add((line["source"], line["id"]))
    assert len(names) == 2


async def test_exports_hold_every_event_and_text_stays_text(desk, path, tmp_path):
    texts = ["=cmd|'/c calc'!A1", " \t+1", "@sum", "\uff1d1", 'a "b",\r\nरुको\x1b[2J']
    for text in texts:
        await desk.send(text, sender="-asha")
    audit = "audit", "equities", "--db", path, "--export"
    events = (await midturn(*audit, "cloudevents")).values()
    assert [event["data"]["text"] for event in events] == texts
    assert {(e["specversion"], e["type"]) for e in events} == {("1.0", "midturn.received")}
    assert len({(event["source"], event["id"]) for event in events}) == len(texts)
    await midturn(*audit, "CSV", "-o", (sheet := tmp_path / "log.csv"))
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [json.loads(row["payload"])["text"] for row in rows] == texts
    assert not [
        c for row in rows for c in row.values() if c.lstrip().startswith(tuple("=+-@\uff1d"))
    ]
    assert "\x1b" not in sheet.read_text()
    assert (await midturn(*audit, "csv", "-o", path)).returncode == 2  # it overwrites nothing
