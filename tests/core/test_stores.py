"""What is particular to each store."""

import asyncio
import traceback
from pathlib import Path

import apsw
import pytest

from midturn import (
    EventBus,
    InvalidInputError,
    MidturnError,
    NotFoundError,
    SteeringInbox,
    StoreFormatError,
    StoreUnavailableError,
)
from midturn.bus.bus import logs_of
from tests.support import floor, postgres


async def opened(location, **options):
    async with EventBus(location, **options):
        pass


def test_sqlite_has_the_wal_reset_fix():
    assert tuple(map(int, apsw.sqlite_lib_version().split("."))) >= (3, 51, 3)


async def test_files_are_private_and_commits_are_synced(path):
    Path(path).touch(0o644)
    async with EventBus(path) as bus:
        await SteeringInbox(bus, "equities").send("secret")
        assert {file.stat().st_mode & 0o077 for file in Path(path).parent.iterdir()} == {0}
        assert await logs_of(bus).store.read("PRAGMA synchronous") == [(2,)]
        assert await logs_of(bus).store.read("PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize("kind", ["text", "foreign", "newer"])
async def test_foreign_or_newer_file_is_refused_by_name_and_left_alone(path, kind):
    if kind == "text":
        Path(path).write_text("symbol,qty\n" * 100)
    else:
        if kind == "newer":
            await opened(path)
        db = apsw.Connection(path)
        db.execute("CREATE TABLE theirs (x); PRAGMA user_version = 3")
        db.close()
    before = Path(path).read_bytes()
    with pytest.raises(StoreFormatError, match=r"desks\.db (has format 3|is not a midturn store)"):
        await opened(path)
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize(
    "location", [":memory:", "", "mysql://u:hunter2@127.0.0.1/x", "host=x password=hunter2"]
)
async def test_what_is_no_store_is_refused(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInputError) as caught:
        await opened(location)
    assert "hunter2" not in str(caught.value)


async def test_missing_store_is_not_created_on_request(location):
    for _ in range(2):
        with pytest.raises(NotFoundError):
            await opened(location, create=False)


async def test_database_that_cannot_hold_every_script_is_refused(server):
    url = server.new_database("--encoding=LATIN1", "--locale=C", "--template=template0")
    with pytest.raises(InvalidInputError, match="LATIN1"):
        await opened(url)


async def test_strict_isolation_level_costs_no_send(server):
    url = server.new_database()
    setting = "SET default_transaction_isolation = serializable"
    server.psql(url, "-c", f"ALTER DATABASE {url.rpartition('/')[2]} {setting}")
    async with EventBus(url) as one, EventBus(url) as two:

        async def keep_sending(inbox):
            return [(await inbox.send("stop")).seq for _ in range(10)]

        inboxes = [SteeringInbox(bus, f"desk-{n}") for bus in (one, two) for n in range(5)]
        seqs = await asyncio.gather(*map(keep_sending, inboxes))
    assert sorted(seqs[0] + seqs[5]) == list(range(1, 21))


async def test_newer_postgres_format_is_refused(server):
    await opened(url := server.new_database())
    server.psql(url, "-c", "UPDATE midturn_store SET format = 3")
    with pytest.raises(StoreFormatError, match="format 3"):
        await opened(url)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://desk:hunter2@127.0.0.1:{}/x",
        "postgresql://127.0.0.1:{}/x?password=hunter2",
        "postgresql://desk:hunter2/a@127.0.0.1:{}/x",
        "postgresql://desk:a@hunter2@127.0.0.1:{}/x",
        "postgresql://127.0.0.1:{}/x?password=a&hunter2",
    ],
)
async def test_password_stays_out_of_errors(url):
    with pytest.raises(MidturnError) as caught:
        await opened(url.format(postgres.free_port()))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


async def test_commit_whose_answer_was_lost_is_stored_once(server):
    url, lose = server.new_database(), False

    async def relay(client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", server.port)

        async def pipe(reader, writer):
            nonlocal lose
            while data := await reader.read(65536):
                if (
                    lose
                    and reader is server_reader
                    and b"SELECT 1\0" in data
                    and b"equities" in data
                ):
                    lose = False
                    break
                writer.write(data)
            writer.close()

        await asyncio.gather(pipe(client_reader, server_writer), pipe(server_reader, client_writer))

    proxy = await asyncio.start_server(relay, "127.0.0.1", 0)
    async with (
        proxy,
        EventBus(url.replace(str(server.port), str(proxy.sockets[0].getsockname()[1]))) as bus,
    ):
        inbox = SteeringInbox(bus, "equities")
        await inbox.pause()
        lose = True
        await inbox.cancel()
        assert not lose
        assert [e.kind for e in await bus.history("equities")] == ["paused", "cancel_requested"]


async def test_desk_runs_through_pgbouncer_in_transaction_mode(server):
    if not postgres.PGBOUNCER:
        pytest.skip("PgBouncer is not installed")
    with server.bouncer(server.new_database()) as url:
        async with (
            floor.scene(url, [[floor.quote(hold=True), floor.order(500)]]) as s,
            EventBus(url) as other,
        ):
            await s.during("quote")
            frontend = SteeringInbox(other, s.inbox.name)
            await asyncio.gather(
                *(SteeringInbox(other, f"d{n}").send("x", key="k") for n in range(30))
            )
            receipt = await frontend.send("stop", mode="now", attachments=[floor.png()])
            assert (await floor.final(frontend, receipt)).state == "answered"
            assert s.broker.orders == []


async def test_while_postgres_is_down_senders_are_told_and_no_tool_runs(needs_postgres):
    with postgres.Postgres() as own:
        script = [[floor.order(1, hold=True), floor.order(500)], "recovered"]
        async with floor.scene(own.new_database(), script) as s:
            await s.during("order")
            await asyncio.to_thread(own.stop)
            with pytest.raises(StoreUnavailableError, match="Retry"):
                await s.inbox.send("stop")
            s.broker.go.set()
            await asyncio.sleep(3)  # the desk cannot tell anyone what it does meanwhile
            await asyncio.to_thread(own.start)
            assert await s.states() == ["answered"]
            assert s.broker.orders == [1]
            assert [p["result"] for p in await s.payloads("tool_ended")] == ["FILLED-1"]
