"""`midturn backup` and `midturn restore` destroy nothing, and a restored desk repeats no order."""

import asyncio
import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from click.testing import CliRunner

from midturn import EventBus, Floor, SteeringInbox
from midturn.cli import backups
from tests.support import floor

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1.sqlite"


async def command(name, file, db, *more):
    args = [str(file), "--db", str(db), *more]
    return await asyncio.to_thread(CliRunner().invoke, getattr(backups, name), args)


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


async def test_live_store_is_restored_whole_and_halted(desk, path, tmp_path):
    async def keep_sending():
        busy = SteeringInbox(desk.bus, "metals")
        while True:
            await busy.retract((await busy.send("x")).trigger_id)

    order = await desk.send("buy 500", attachments=[floor.png()])
    async with floor.running(keep_sending()):
        await anext(desk.bus.subscribe("metals"))
        made = await command("backup", file := tmp_path / "monday.db", path, "--json")
    assert (made.exit_code, json.loads(made.stdout)["desks"]) == (0, 2)
    kept, new = file.read_bytes(), tmp_path / "new.db"
    assert (await command("restore", file, new)).exit_code == 0
    assert file.read_bytes() == kept
    assert {each.stat().st_mode & 0o077 for each in (file, new)} == {0}
    async with EventBus(new) as bus:
        assert (await SteeringInbox(bus, "equities").status(order.trigger_id)).state == "cancelled"
        assert (await bus.history("equities"))[0] == (await desk.bus.history("equities"))[0]
        assert [d.paused for d in (await Floor(bus).overview()).desks] == [True, True]
        assert [hold.reason for hold in await Floor(bus).holds()] == [backups.RESTORED]


async def test_format_1_is_backed_up_as_it_is_and_restored_despite_its_leases(tmp_path):
    old = shutil.copyfile(FORMAT_1, tmp_path / "old.db")
    new = tmp_path / "new.db"
    with closing(apsw.Connection(str(old))) as db:
        db.execute("INSERT INTO midturn_leases VALUES ('runner', 1e11)")
        assert (await command("backup", file := tmp_path / "monday.db", old)).exit_code == 0
        assert db.pragma("user_version") == 1
    assert (await command("restore", file, new)).exit_code == 0
    async with EventBus(new) as bus:
        assert (await SteeringInbox(bus, "equities").overview()).pending == []


def sql(statement):
    def damage(file):
        with closing(apsw.Connection(str(file))) as db:
            db.execute(statement)

    return damage


@pytest.mark.parametrize("name", ["backup", "restore"])
@pytest.mark.parametrize(
    ("mishap", "code", "cause"),
    [
        (os.remove, 3, "There is no store"),
        (lambda source: source.write_bytes(b""), 6, "not a midturn store"),
        (lambda source: source.write_text("symbol,qty\n" * 100), 6, "not a midturn store"),
        (lambda source: os.truncate(source, 20_000), 6, "damaged"),
        (sql("PRAGMA user_version = 3"), 6, "newer midturn"),
        (sql("UPDATE midturn_events SET body = replace(body, '500', '900')"), 6, "at event 2"),
        (sql("DELETE FROM midturn_events WHERE seq = 9"), 6, "at event 10"),
        (sql("DELETE FROM midturn_events WHERE seq = 24"), 6, "its last events"),
        (sql("UPDATE midturn_blobs SET data = x'00'"), 6, "attachment"),
        (lambda source: source.with_name("target").write_text("good"), 2, "in the way"),
        (lambda source: source.with_name("target-wal").write_text("old"), 2, "target-wal"),
    ],
)
async def test_what_cannot_be_copied_safely_changes_nothing(tmp_path, name, mishap, code, cause):
    source, target = shutil.copyfile(FORMAT_1, tmp_path / "source"), tmp_path / "target"
    mishap(source)
    before = files_in(tmp_path)
    result = await command(name, *((target, source) if name == "backup" else (source, target)))
    assert (result.exit_code, cause in result.stderr) == (code, True), result.stderr
    assert files_in(tmp_path) == before


async def test_missing_folder_and_postgres_are_explained(desk, path, tmp_path):
    result = await command("backup", tmp_path / "none" / "monday.db", path)
    assert (result.exit_code, "No such file or directory" in result.stderr) == (2, True)
    result = await command("restore", path, "postgresql://desk:hunter2@127.0.0.1/desks")
    assert (result.exit_code, "midturn halt --all" in result.stderr) == (2, True)
    assert "hunter2" not in result.output
