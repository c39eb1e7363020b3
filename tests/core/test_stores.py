"""What is particular to each store."""

import asyncio
import socket
import subprocess
import sys
import traceback
from contextlib import closing
from datetime import UTC, datetime, timedelta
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
        "postgresql://127.0.0.1:hunter2/x",
        "postgresql://127.0.0.1:{}:hunter2",
        "postgresql://127.0.0.1:{}/x?password=a#hunter2",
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


@pytest.mark.parametrize(
    "options",
    [
        "connect_timeout=5&application_name=a+b",
        "keepalives=1&keepalives_idle=30&tcp_user_timeout=9000&application_name=a%2Bb",
        "channel_binding=prefer&gssencmode=disable&options=-c%20application_name%3Da+b",
    ],
)
async def test_url_means_what_it_does_to_psql(server, options):
    url = f"{server.new_database()}?{options}"
    async with EventBus(url) as bus:
        ((name,),) = await logs_of(bus).store.read("SHOW application_name")
        assert name == "a+b"
    server.psql(url, "-c", "SELECT 1")


@pytest.mark.parametrize(
    "option", ["channel_binding=require", "connect_timeout=soon", "sslmode=on", "colour=red"]
)
async def test_option_that_cannot_be_honoured_is_refused_by_name(server, option):
    with pytest.raises(InvalidInputError, match=option.partition("=")[0]):
        await opened(f"{server.new_database()}?{option}")


async def test_connect_timeout_ends_the_wait_for_a_silent_server():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://desk@127.0.0.1:{silent.getsockname()[1]}/x?connect_timeout=1"
        async with asyncio.timeout(8):
            with pytest.raises(StoreUnavailableError):
                await opened(url)


async def test_every_table_can_be_published(server):
    server.psql(url := server.new_database(), "-c", "CREATE PUBLICATION everything FOR ALL TABLES")
    async with EventBus(url) as bus:
        await SteeringInbox(bus, "equities").send("stop")
    keyless = """SELECT relname FROM pg_class c WHERE relkind = 'r' AND relname LIKE 'midturn%'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    assert server.psql(url, "-c", keyless) == ""


async def test_page_is_bounded_in_bytes_but_never_empty(inbox):
    await inbox.configure(max_text_bytes=400_000)
    for size in (10, 150_000, 10, 10):
        await inbox.send("é" * size)
    store = logs_of(inbox.bus).store
    pages = [await store.page("equities", after, 200) for after in (1, 2, 3)]
    assert [([e.seq for e in page], page.full) for page in pages] == [
        ([2, 3], True),
        ([3], True),
        ([4, 5], False),
    ]
    assert [e.seq for e in await store.events_before("equities", None, 200)] == [5, 4, 3]


FORKS = """
import asyncio, os, sys
from midturn import EventBus, SteeringInbox
loop = asyncio.new_event_loop()
bus = loop.run_until_complete(EventBus(sys.argv[1]).__aenter__())
inbox = SteeringInbox(bus, "equities")
loop.run_until_complete(inbox.send("parent"))
def refused(*calls):
    for call in calls:
        try:
            asyncio.run(call())
        except RuntimeError as error:
            print(error, flush=True)
if not os.fork():
    refused(lambda: inbox.send("child"), bus.desks)
    os._exit(0)
os.wait()
refused(lambda: inbox.send("another loop"))
print(loop.run_until_complete(inbox.send("parent again")).seq, flush=True)
os._exit(0)
"""


def test_bus_says_so_after_a_fork_or_on_another_loop(location):
    out = subprocess.check_output([sys.executable, "-c", FORKS, location], text=True, timeout=60)
    *errors, seq = out.splitlines()
    assert ["before a fork" in error for error in errors] == [True, True, False]
    assert ("another event loop" in errors[2], seq) == (True, "2")


async def test_work_table_says_when_a_timer_is_due(inbox):
    async def row():
        return tuple((await logs_of(inbox.bus).store.read("SELECT * FROM midturn_work"))[0])

    due = datetime.now(UTC) + timedelta(hours=1)
    timer = await inbox.send("square off", not_before=due)
    assert await row() == ("equities", False, None, due.timestamp())
    await inbox.retract(timer.trigger_id)
    assert await row() == ("equities", False, None, None)


async def test_scrub_that_waits_for_a_reader_keeps_no_stop_out(desk, path):
    await desk.send("x")
    with closing(apsw.Connection(path)) as report:
        report.execute("BEGIN; SELECT * FROM midturn_events").fetchall()
        scrubbing = asyncio.create_task(logs_of(desk.bus).store.scrub())
        await asyncio.sleep(0.01)
        await desk.halt()
        assert not scrubbing.done()
        report.execute("COMMIT")
        await scrubbing
        assert Path(f"{path}-wal").stat().st_size == 0
