"""The SQLite store: one file, shared by the processes of one machine.

It uses the SQLite that apsw bundles, not the system's: before 3.51.3, connections that checkpoint
at the same moment can lose commits (the "WAL-reset bug" in SQLite's notes on WAL).
"""

import json
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import apsw

from midturn.base.errors import (
    InvalidInputError,
    NotFoundError,
    StoreFormatError,
    StoreUnavailableError,
)
from midturn.stores import base
from midturn.stores.base import Append, BatchResult, Row, Rows, Store
from midturn.stores.doorbell import Doorbell
from midturn.stores.thread import JobThread

APPLICATION_ID = int.from_bytes(b"mdtn")
BUSY_SECONDS = 5
ROWS_A_STATEMENT = 500

_HEAD = "coalesce((SELECT seq FROM midturn_desks WHERE desk = {}), 0)"
_GAPLESS = f"""
CREATE TRIGGER midturn_gapless BEFORE INSERT ON midturn_events BEGIN
    SELECT raise(ABORT, 'the log has moved on') WHERE new.seq - 1 != {_HEAD.format("new.desk")};
    INSERT INTO midturn_desks (desk, seq) VALUES (new.desk, new.seq)
    ON CONFLICT DO UPDATE SET seq = new.seq;
END"""
_MOVED_ON = f"SELECT key FROM json_each(?) WHERE value != {_HEAD.format('key')}"
_ADD_EVENTS = "INSERT INTO midturn_events (desk, seq, trigger_id, hash, body) {}"
_STATEMENTS = (_ADD_EVENTS, base.PUT_WORK, base.PUT_SNAPSHOTS, base.PUT_BLOBS)


class SQLiteStore(Store):
    """Reads have a thread and a connection of their own, so they never wait for a commit."""

    NOW = "unixepoch('subsec')"

    def __init__(self, path: str) -> None:
        if path in ("", ":memory:"):
            raise InvalidInputError("A store must be a file: midturn keeps what it accepts.")
        self._path = Path(path).expanduser().resolve()
        self.name = str(self._path)
        self.bell = Doorbell(f"{self._path}-wake")
        self._writing = JobThread("midturn-write", self._translate)
        self._reading = JobThread("midturn-read", self._translate)
        self._connections: list[apsw.Connection] = []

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
        db.pragma("secure_delete", True)
        return db

    def _create(self, db: apsw.Connection) -> None:
        self._path.chmod(0o600)
        types = {"integer": "INTEGER", "serial": "INTEGER", "bytes": "BLOB"}
        db.execute(base.SCHEMA.format(**types, clustered="WITHOUT ROWID") + _GAPLESS)
        db.execute("INSERT INTO midturn_store VALUES (?, ?)", (base.FORMAT, secrets.token_hex()))
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", base.FORMAT)

    async def close(self) -> None:
        def close() -> None:
            for db in reversed(self._connections):
                db.close()

        await self._reading.run(lambda: None, last=True)
        await self._writing.run(close, last=True)

    async def read(self, sql: str, *args: Any) -> Sequence[Row]:
        sql = sql.replace("$", "?")
        return await self._reading.run(lambda: self._reader.execute(sql, args).fetchall())

    async def write(self, sql: str, *args: Any) -> None:
        sql = sql.replace("$", "?")
        await self._writing.run(lambda: self._writer.execute(sql, args).fetchall())

    def append(self, batch: Sequence[Append], done: Callable[[BatchResult], None]) -> None:
        self._writing.start(lambda: self._append(batch), done)

    def _append(self, batch: Sequence[Append]) -> set[str]:
        rows = Rows.of(batch)
        try:
            # Most batches are one statement: after each, this thread queues for the GIL again.
            if len(rows.events) <= ROWS_A_STATEMENT and not any(rows[1:]):
                self._insert(_ADD_EVENTS, rows.events)
            else:
                with self._writer:
                    for statement, its_rows in zip(_STATEMENTS, rows, strict=True):
                        self._insert(statement, its_rows)
        except apsw.ConstraintError:
            expected = json.dumps({a.desk: a.entries[0].seq - 1 for a in batch})
            if not (lost := {desk for (desk,) in self._writer.execute(_MOVED_ON, (expected,))}):
                raise
            return lost | self._append([a for a in batch if a.desk not in lost])
        self.bell.ring()
        return set()

    def _insert(self, statement: str, rows: list[Row]) -> None:
        for start in range(0, len(rows), ROWS_A_STATEMENT):
            chunk = rows[start : start + ROWS_A_STATEMENT]
            sql = _with_values(statement, len(chunk[0]), len(chunk))
            self._writer.execute(sql, tuple(chain(*chunk)))

    async def scrub(self) -> None:
        """`secure_delete` has overwritten the pages; their older versions are still in the WAL."""
        await self._writing.run(
            lambda: self._writer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        )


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
