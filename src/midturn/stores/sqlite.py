"""The SQLite store: one file, shared by the processes of one machine.

It uses the SQLite that apsw bundles, not the system's: before 3.51.3, connections that checkpoint
at the same moment can lose commits (the "WAL-reset bug" in SQLite's notes on WAL).
"""

import asyncio
import json
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import apsw

from midturn.errors import InvalidInputError, NotFoundError, StoreFormatError, StoreUnavailableError
from midturn.stores import base
from midturn.stores.base import Append, Row, Rows, Store
from midturn.stores.doorbell import Doorbell

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"mdtn")
BUSY_SECONDS = 5
ROWS_A_STATEMENT = 500

_MOVED_ON = """SELECT json_group_array(key) FROM json_each(?)
    WHERE value != coalesce((SELECT seq FROM midturn_desks WHERE desk = key), 0)"""
_ADD_EVENTS = "INSERT INTO midturn_events (desk, seq, trigger_id, hash, body) {}"


class SQLiteStore(Store):
    """Reads have a thread and a connection of their own, so they never wait for a commit."""

    NOW = "unixepoch('subsec')"

    def __init__(self, path: str) -> None:
        if path in ("", ":memory:"):
            raise InvalidInputError("A store must be a file: midturn keeps what it accepts.")
        self._path = Path(path).expanduser().resolve()
        self.name = str(self._path)
        self._doorbell = Doorbell(f"{self._path}-wake")
        self._writing = ThreadPoolExecutor(1, "midturn-write")
        self._reading = ThreadPoolExecutor(1, "midturn-read")
        self._connections: list[apsw.Connection] = []

    def _run(self, thread: ThreadPoolExecutor, job: Callable[[], T]) -> asyncio.Future[T]:
        def guarded() -> T:
            try:
                return job()
            except apsw.NotADBError:
                raise StoreFormatError(self.name) from None
            except (apsw.Error, OSError) as error:
                raise StoreUnavailableError(self.name, str(error)) from error

        return asyncio.get_running_loop().run_in_executor(thread, guarded)

    async def open(self, *, create: bool) -> None:
        await self._run(self._writing, lambda: self._open(create))

    def _open(self, create: bool) -> None:
        if create:
            with suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)
        elif not self._path.is_file():
            raise NotFoundError("store at", self.name)
        self._writer = db = self._connect()
        db.transaction_mode = "IMMEDIATE"
        if create and not db.pragma("schema_version"):
            with db:
                if not db.pragma("schema_version"):  # another process may have won the race
                    self._create(db)
        if db.pragma("application_id") != APPLICATION_ID:
            raise StoreFormatError(self.name)
        if (version := db.pragma("user_version")) > base.FORMAT:
            raise StoreFormatError(self.name, version)
        _enter_wal(db)
        self._reader = self._connect()

    def _connect(self) -> apsw.Connection:
        db = apsw.Connection(self.name, flags=apsw.SQLITE_OPEN_READWRITE)
        self._connections.append(db)
        db.set_busy_timeout(BUSY_SECONDS * 1000)
        db.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        return db

    def _create(self, db: apsw.Connection) -> None:
        self._path.chmod(0o600)
        types = {"integer": "INTEGER", "serial": "INTEGER", "bytes": "BLOB"}
        db.execute(base.SCHEMA.format(**types, clustered="WITHOUT ROWID"))
        db.execute("INSERT INTO midturn_store VALUES (?, ?)", (base.FORMAT, secrets.token_hex()))
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", base.FORMAT)

    async def close(self) -> None:
        def close() -> None:
            self._reading.shutdown()
            for db in reversed(self._connections):
                db.close()

        await self._run(self._writing, close)
        self._writing.shutdown()

    async def read(self, sql: str, *args: Any) -> Sequence[Row]:
        sql = sql.replace("$", "?")
        return await self._run(self._reading, lambda: self._reader.execute(sql, args).fetchall())

    async def write(self, sql: str, *args: Any) -> None:
        sql = sql.replace("$", "?")
        await self._run(self._writing, lambda: self._writer.execute(sql, args).fetchall())

    def append(self, batch: Sequence[Append]) -> asyncio.Future[set[str]]:
        return self._run(self._writing, lambda: self._append(batch))

    def _append(self, batch: Sequence[Append]) -> set[str]:
        # A few large statements: after each one this thread queues for the GIL again.
        expected = json.dumps({a.desk: a.entries[0].seq - 1 for a in batch})
        with self._writer as db:
            lost = set(json.loads(db.execute(_MOVED_ON, (expected,)).get))
            rows = Rows.of([a for a in batch if a.desk not in lost])
            self._insert(base.MOVE_HEADS, rows.desks)
            self._insert(_ADD_EVENTS, rows.events)
            self._insert(base.PUT_SNAPSHOTS, rows.snapshots)
            self._insert(base.PUT_BLOBS, rows.blobs)
        self._doorbell.ring()
        return lost

    def _insert(self, statement: str, rows: list[Row]) -> None:
        for start in range(0, len(rows), ROWS_A_STATEMENT):
            chunk = rows[start : start + ROWS_A_STATEMENT]
            values = ",".join([f"({','.join('?' * len(chunk[0]))})"] * len(chunk))
            self._writer.execute(statement.format(f"VALUES {values}"), tuple(chain(*chunk)))

    async def listen(self, ring: Callable[[], None]) -> None:
        await self._doorbell.listen(ring)


def _enter_wal(db: apsw.Connection) -> None:
    """SQLite does not wait for a lock here, and several processes may open a new file at once."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.pragma("journal_mode", "wal")
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return
