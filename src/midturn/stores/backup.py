"""Checked copies of a SQLite store. Nothing here replaces or changes a store that exists."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import apsw

from midturn.base.disk import sync
from midturn.base.errors import (
    InvalidInputError,
    LogDamagedError,
    NotFoundError,
    StoreFormatError,
)
from midturn.base.names import FLOOR
from midturn.stores.guard import BUSY_SECONDS
from midturn.stores.sqlite import check_format

_CUT_SHORT = """SELECT desk FROM midturn_desks AS d
    WHERE seq IS NOT (SELECT max(seq) FROM midturn_events WHERE desk = d.desk)"""


@dataclass(frozen=True, slots=True)
class Copy:
    path: Path
    desks: int
    events: int


@contextmanager
def copying(source: Path, target: Path) -> Iterator[Copy]:
    """Copy a store, even a live one, and check the copy. It appears at `target` after the block.

    The copy keeps the format of its source, and has none of its leases.
    """
    if not source.is_file():
        raise NotFoundError("store at", str(source))
    _refuse_existing(target)
    try:
        with TemporaryDirectory(prefix=".midturn-", dir=target.parent) as folder:
            draft = Path(folder, "store")
            draft.touch(0o600)
            with closing(_connect(source)) as db:
                check_format(db, str(source))
                db.execute("VACUUM INTO ?", (str(draft),))
            with closing(_connect(draft)) as db:
                db.execute("DELETE FROM midturn_leases")
                copy = Copy(draft, *_check(db, str(source)))
            yield copy
            _publish(draft, target)
    except apsw.NotADBError:
        raise StoreFormatError(str(source)) from None
    except apsw.CorruptError as error:
        raise LogDamagedError(str(source), str(error)) from None
    except (apsw.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInputError(f"Could not copy {source} to {target}: {cause}.") from None


def _refuse_existing(target: Path) -> None:
    """SQLite would take an old store's WAL or journal for the new file's, and so corrupt it."""
    files = [f"{target}{ending}" for ending in ("", "-wal", "-shm", "-journal")]
    if found := [file for file in files if os.path.lexists(file)]:
        raise InvalidInputError(
            f"Nothing was written, because this is in the way: {', '.join(found)}. Choose another "
            "name, or stop every process that uses it and move it aside."
        )


def _connect(path: Path) -> apsw.Connection:
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
    db.set_busy_timeout(BUSY_SECONDS * 1000)
    return db


def _check(db: apsw.Connection, name: str) -> tuple[int, int]:
    """Check the file, each log's chain and each attachment. Returns how many desks and events."""
    if (verdict := db.pragma("integrity_check", 1)) != "ok":
        raise LogDamagedError(name, verdict)
    events, last_desk, last_hash = 0, "", ""
    for desk, seq, hash_, body in db.execute(
        "SELECT desk, seq, hash, body FROM midturn_events ORDER BY desk, seq"
    ):
        linked = desk != last_desk or body.endswith(f'"prev_hash":"{last_hash}"}}')
        if not linked or sha256(body.encode()).hexdigest() != hash_:
            raise LogDamagedError(name, f"the chain of desk {desk!r} breaks at event {seq}")
        events, last_desk, last_hash = events + 1, desk, hash_
    for (desk,) in db.execute(_CUT_SHORT):
        raise LogDamagedError(name, f"desk {desk!r} has lost its last events")
    for desk, hash_, data in db.execute("SELECT desk, sha256, data FROM midturn_blobs"):
        if sha256(data).hexdigest() != hash_:
            raise LogDamagedError(name, f"the attachment {hash_} of desk {desk!r} was changed")
    return db.execute("SELECT count(*) FROM midturn_desks WHERE desk != ?", (FLOOR,)).get, events


def _publish(draft: Path, target: Path) -> None:
    sync(draft)
    _refuse_existing(target)
    target.touch(0o600, exist_ok=False)  # of two that race for the name, one fails here
    draft.replace(target)
    sync(target.parent)
