"""Keeps an open SQLite file one file, whatever else goes on around it.

SQLite's locks belong to the process, and the kernel drops them all when any part of it closes the
file, as a look through the standard `sqlite3` does. Other processes then take the store for unused
and delete its WAL, or write beside a commit that is under way. So the locks that matter are held
twice, the second time by open files, which nothing else can unlock.

The offsets are those of https://sqlite.org/walformat.html.
"""

import fcntl
import os
import struct
import sys
import time
from contextlib import ExitStack
from typing import NamedTuple
from weakref import WeakSet

LOOK_AROUND_SECONDS = 0.1
"""How often the files beside the database are checked. It is itself checked at each use."""

_DATABASE_IN_USE = (0x4000_0002, 510)  # the bytes of SQLite's shared lock
_INDEX_IN_USE = (128, 1)  # unless this byte is locked, the next to open resets the WAL's index
_CHECKPOINTS = struct.Struct("=32x8s56xI28xI")  # the WAL's salt; frames copied, and begun

_OPEN: "WeakSet[FileGuard]" = WeakSet()


class _Look(NamedTuple):
    checkpoints: tuple[bytes, int, int]
    stamp: tuple[int, int] | None


class FileGuard:
    """Make one once a connection has read in WAL mode. Enter it to write."""

    def __init__(self, path: str, busy_seconds: float) -> None:
        self._busy_seconds, self._damage = busy_seconds, ""
        with ExitStack() as stack:
            self._files = [
                stack.enter_context(open(path + ending, "rb", buffering=0))
                for ending in ("", "-shm", "-wal")
            ]
            self._database, self._index, self._wal = self._files
            self._inodes = [os.fstat(file.fileno()).st_ino for file in self._files]
            self._mark_in_use(fcntl.F_RDLCK)
            self._seen, self._look_around_at = self._look(), 0.0
            stack.pop_all()
        _OPEN.add(self)

    def _mark_in_use(self, lock: int) -> None:
        if sys.platform == "linux":  # only Linux has locks on a range that belong to an open file
            for file, span in ((self._database, _DATABASE_IN_USE), (self._index, _INDEX_IN_USE)):
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", lock, 0, *span, 0))

    def __enter__(self) -> None:
        """Be the only writer. It tries often: SQLite's own wait backs off, and so can starve."""
        if self._damage:
            self.check()
        deadline = time.monotonic() + self._busy_seconds
        while True:
            try:
                return fcntl.flock(self._wal, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError("database is locked") from None
                time.sleep(0.0005)

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._wal, fcntl.LOCK_UN)
        self.check()

    def check(self) -> None:
        """Raise `OSError`, now and from now on, if the files are not those that were opened."""
        earlier = self._seen  # taken first, since two threads check
        self._seen = now = self._look()
        if now != earlier or time.monotonic() > self._look_around_at:
            self._look_around_at = time.monotonic() + LOOK_AROUND_SECONDS
            self._damage = self._damage or self._find_damage(earlier, now)
        if self._damage:
            raise OSError(f"{self._damage} while it was open, so this process must open it again")

    def _find_damage(self, seen: _Look, now: _Look) -> str:
        for file, inode in zip(self._files, self._inodes, strict=True):
            if not (stamp := _stamp(file.name)) or stamp[0] != inode:
                return f"{os.path.basename(file.name)} was {'replaced' if stamp else 'deleted'}"
        # Only a checkpoint writes to the database file, and each one leaves a trace in the index.
        _, copied, begun = seen.checkpoints
        if now.stamp != seen.stamp and copied == begun and self._checkpoints() == seen.checkpoints:
            return "it was overwritten"
        return ""

    def _look(self) -> _Look:
        return _Look(self._checkpoints(), _stamp(self._database.name))

    def _checkpoints(self) -> tuple[bytes, int, int]:
        header = os.pread(self._index.fileno(), _CHECKPOINTS.size, 0)
        return _CHECKPOINTS.unpack(header.ljust(_CHECKPOINTS.size))

    def stand_down(self) -> None:
        """Let the last connection to close fold the WAL into the database file."""
        self._mark_in_use(fcntl.F_UNLCK)

    def close(self) -> None:
        for file in self._files:
            file.close()


def _stamp(path: str) -> tuple[int, int] | None:
    """A file's inode, and when it was last written."""
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_mtime_ns


def _close_in_child() -> None:
    """A child would keep its parent's locks alive, even the writer's, if the parent were killed."""
    for guard in _OPEN:
        guard.close()


os.register_at_fork(after_in_child=_close_in_child)
