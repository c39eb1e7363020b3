"""The SQLite store: one file, shared by the processes of one machine.

It uses the SQLite that apsw bundles, not the system's: before 3.51.3, connections that checkpoint
at the same moment can lose commits (the "WAL-reset bug" in SQLite's notes on WAL).
"""

import asyncio
import json
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import apsw

from midturn.base.errors import (
    InvalidInputError,
    NotFoundError,
    StoreFormatError,
    StoreUnavailableError,
)
from midturn.stores import base, migrations, schema
from midturn.stores.base import Append, BatchResult, Row, SideRows, Store
from midturn.stores.doorbell import Doorbell
from midturn.stores.guard import BUSY_SECONDS, FileGuard
from midturn.stores.thread import JobThread

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"mdtn")
ROWS_A_STATEMENT = 500
SCRUB_WAIT_MS = 50
"""Emptying the WAL keeps writers out while it waits for readers, so it waits a little at a time."""

_ADD_EVENTS = "INSERT INTO midturn_append {}"
_SIDE_STATEMENTS = (base.PUT_WORK, base.PUT_SNAPSHOTS, base.PUT_BLOBS, base.LEAVE_LINE)
_LOST = """SELECT key FROM json_each(?)
    WHERE value IS NOT (SELECT hash FROM midturn_desks WHERE desk = key)"""


class SQLiteStore(Store):
    """Reads have a thread and a connection of their own, so they never wait for a commit."""

    NOW = schema.SQLITE_NOW
    IN_JSON = "{} IN (SELECT value FROM json_each({}))"

    def __init__(self, path: str) -> None:
        if path in ("", ":memory:"):
            raise InvalidInputError("A store must be a file: midturn keeps what it accepts.")
        self._path = Path(path).expanduser().resolve()
        super().__init__(str(self._path))
        self.bell = Doorbell(f"{self._path}-wake")
        self._writing = JobThread("midturn-write", self._translate)
        self._reading = JobThread("midturn-read", self._translate)
        self._connections: list[apsw.Connection] = []
        self._guard: FileGuard

    def _translate(self, error: Exception) -> Exception:
        if isinstance(error, apsw.NotADBError):
            return StoreFormatError(self.name)
        if isinstance(error, apsw.Error | OSError):
            return StoreUnavailableError(self.name, str(error))
        return error

    async def open(self, *, create: bool) -> None:
        await self._writing.run(lambda: self._open(create))

    def _open(self, create: bool) -> None:
        if create:
            with suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)
        elif not self._path.is_file():
            raise NotFoundError("store at", self.name)
        self._guard = FileGuard.attach(self.name, lambda: self._connect_both(create))
        if self._writer.pragma("user_version") == 1:
            with self._guard:
                self._upgrade(self._writer)

    def _connect_both(self, create: bool) -> None:
        self._writer = db = self._connect()
        db.transaction_mode = "IMMEDIATE"
        if create and not db.pragma("schema_version"):
            with db:
                if not db.pragma("schema_version"):  # another process may have won the race
                    self._create(db)
        check_format(db, self.name)
        _enter_wal(db)
        db.pragma("schema_version")  # the first read in WAL mode makes the files to guard
        self._reader = self._connect()

    def _connect(self) -> apsw.Connection:
        db = apsw.Connection(self.name, flags=apsw.SQLITE_OPEN_READWRITE)
        self._connections.append(db)
        db.set_busy_timeout(BUSY_SECONDS * 1000)
        db.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        db.pragma("secure_delete", True)
        return db

    def _create(self, db: apsw.Connection) -> None:
        self._path.chmod(0o600)
        db.execute(schema.SQLITE)
        db.execute("INSERT INTO midturn_store VALUES (?, ?)", (schema.FORMAT, secrets.token_hex()))
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", schema.FORMAT)

    def _upgrade(self, db: apsw.Connection) -> None:
        if self._may_upgrade(db):
            db.execute(
                "VACUUM"
            )  # format 1 left deleted text in free pages, out of an erase's reach
        db.create_scalar_function("sha256_hex", _sha256_hex, 1)
        with db:
            if self._may_upgrade(db):
                db.execute(migrations.SQLITE)

    def _may_upgrade(self, db: apsw.Connection) -> bool:
        if db.pragma("user_version") != 1:  # another process was first
            return False
        if runners := db.execute(migrations.LIVE_RUNNERS.format(now=self.NOW)).fetchall():
            raise migrations.in_use(self.name, [str(runner) for (runner,) in runners])
        return True

    async def close(self) -> None:
        self.home.check()
        await self._reading.run(lambda: None, last=True)
        await self._writing.run(self._close, last=True)

    def _close(self) -> None:
        def disconnect() -> None:
            for db in reversed(self._connections):
                db.close()

        if hasattr(self, "_guard"):
            self._guard.detach(disconnect)
        else:
            disconnect()

    async def read(self, sql: str, *args: Any) -> Sequence[Row]:
        def read() -> Sequence[Row]:
            self._guard.check()
            return self._reader.execute(sql.replace("$", "?"), args).fetchall()

        self.home.check()
        return await self._reading.run(read)

    async def write(self, sql: str, *args: Any) -> None:
        await self._change(lambda: self._writer.execute(sql.replace("$", "?"), args).fetchall())

    async def scrub(self) -> None:
        """`secure_delete` has overwritten the pages; their older versions are still in the WAL."""
        deadline = time.monotonic() + BUSY_SECONDS
        while not await self._change(self._empty_wal):
            if time.monotonic() > deadline:
                raise StoreUnavailableError(self.name, "a long read keeps deleted rows in its WAL")
            await asyncio.sleep(SCRUB_WAIT_MS / 1000)

    def _empty_wal(self) -> bool:
        self._writer.set_busy_timeout(SCRUB_WAIT_MS)
        try:
            self._writer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except apsw.BusyError:
            return False
        finally:
            self._writer.set_busy_timeout(BUSY_SECONDS * 1000)
        return True

    async def _change(self, job: Callable[[], T]) -> T:
        def guarded() -> T:
            with self._guard:
                return job()

        self.home.check()
        return await self._writing.run(guarded)

    def append(self, batch: Sequence[Append], done: Callable[[BatchResult], None]) -> None:
        self._writing.start(lambda: self._append(batch), done)

    def _append(self, batch: Sequence[Append]) -> set[str]:
        events: list[Row] = [
            (
                a.key,
                e.desk,
                e.prev_hash,
                bool(a.writer),
                e.seq,
                e.payload.get("trigger_id"),
                e.hash,
                e.body,
            )
            for a in batch
            for e in a.entries
        ]
        with self._guard:
            # Most batches are one statement: after each, this thread queues for the GIL again.
            if len(events) <= ROWS_A_STATEMENT and not any(SideRows.of(batch)):
                lost = self._add(batch, events)
            else:
                with self._writer:
                    lost = self._add(batch, events)
                    side_rows = SideRows.of([a for a in batch if a.key not in lost])
                    for statement, rows in zip(_SIDE_STATEMENTS, side_rows, strict=True):
                        self._run(statement, rows)
        self.bell.ring()
        return lost

    def _add(self, batch: Sequence[Append], events: list[Row]) -> set[str]:
        """Insert the events, and return the desks whose events the trigger skipped."""
        all_stored = self._writer.total_changes() + 2 * len(events)  # each event and its desk
        self._run(_ADD_EVENTS, events)
        if self._writer.total_changes() == all_stored:
            return set()
        ends = json.dumps({a.key: a.entries[-1].hash for a in batch})
        return {key for (key,) in self._writer.execute(_LOST, (ends,))}

    def _run(self, statement: str, rows: list[Row]) -> None:
        for start in range(0, len(rows), ROWS_A_STATEMENT):
            chunk = rows[start : start + ROWS_A_STATEMENT]
            sql = _with_values(statement, len(chunk[0]), len(chunk))
            self._writer.execute(sql, tuple(chain(*chunk)))


def check_format(db: apsw.Connection, name: str) -> None:
    if db.pragma("application_id") != APPLICATION_ID:
        raise StoreFormatError(name)
    if (version := int(db.pragma("user_version"))) > schema.FORMAT:
        raise StoreFormatError(name, version)


def _sha256_hex(*args: Any) -> str:
    return sha256(args[0].encode()).hexdigest()


@cache
def _with_values(statement: str, width: int, rows: int) -> str:
    return statement.format("VALUES " + ",".join([f"({','.join('?' * width)})"] * rows))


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
