"""Keeps an open SQLite file one file, whatever else goes on around it.

SQLite's locks belong to the process, and the kernel drops them all when any part of it closes the
file, as a look through the standard `sqlite3` does. Other processes then take the store for unused
and delete its WAL, or write beside a commit that is under way. So the locks that matter are held
twice, the second time by open files, which nothing else can unlock.

For the same reason the buses of a process share one guard, and only the last closes its files.
The offsets are those of https://sqlite.org/walformat.html.
"""

import fcntl
import os
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

BUSY_SECONDS = 5
LOOK_AROUND_SECONDS = 0.1
"""How often the files beside the database are checked. It is itself checked at each use."""

_DATABASE_IN_USE = (0x4000_0002, 510)  # the bytes of SQLite's shared lock
_INDEX_IN_USE = (128, 1)  # unless this byte is locked, the next to open resets the WAL's index
_CHECKPOINTS = struct.Struct("=32x8s56xI28xI")  # the WAL's salt; frames copied, and begun

_guards: dict[tuple[int, int], "FileGuard"] = {}
_guards_lock = threading.Lock()


class _Look(NamedTuple):
    checkpoints: tuple[bytes, int, int]
    stamp: tuple[int, int] | None


class FileGuard:
    """Get one from `attach`, and enter it to write."""

    def __init__(self, path: str, key: tuple[int, int]) -> None:
        self._key, self._users, self._damage = key, 0, ""
        self._writing = threading.Lock()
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

    @classmethod
    def attach(cls, path: str, connect: Callable[[], None]) -> "FileGuard":
        """Call `connect`, which must read in WAL mode, and guard the files that it has opened."""
        with _guards_lock:
            connect()
            found = os.stat(path)
            key = found.st_dev, found.st_ino
            guard = _guards[key] = _guards.get(key) or cls(path, key)
            guard._users += 1
            return guard

    def detach(self, disconnect: Callable[[], None]) -> None:
        with _guards_lock, ExitStack() as stack:
            self._users -= 1
            if not self._users:
                stack.callback(_guards.pop(self._key).close_files)
                self._mark_in_use(fcntl.F_UNLCK)  # the last connection folds the WAL into the file
            disconnect()

    def _mark_in_use(self, lock: int) -> None:
        if sys.platform == "linux":  # only Linux has locks on a range that belong to an open file
            for file, span in ((self._database, _DATABASE_IN_USE), (self._index, _INDEX_IN_USE)):
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", lock, 0, *span, 0))

    def __enter__(self) -> None:
        """Be the only writer. It tries often: SQLite's own wait backs off, and so can starve."""
        if self._damage:
            self.check()
        deadline = time.monotonic() + BUSY_SECONDS
        while not self._try_to_lock():
            if time.monotonic() > deadline:
                raise TimeoutError("database is locked")
            time.sleep(0.0005)

    def _try_to_lock(self) -> bool:
        if not self._writing.acquire(blocking=False):
            return False
        try:
            fcntl.flock(self._wal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self._writing.release()
            if isinstance(error, BlockingIOError):
                return False
            raise
        return True

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._wal, fcntl.LOCK_UN)
        self._writing.release()
        self.check()

    def check(self) -> None:
        """Raise `OSError`, now and from now on, if the files are not those that were opened."""
        earlier = self._seen  # taken first, since several threads check
        self._seen = now = self._look()
        if now != earlier or time.monotonic() > self._look_around_at:
            self._look_around_at = time.monotonic() + LOOK_AROUND_SECONDS
            if damage := self._damage or self._find_damage(earlier, now):
                self._damage = damage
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

    def close_files(self) -> None:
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
    while _guards:
        _guards.popitem()[1].close_files()
    _guards_lock.release()


os.register_at_fork(
    before=_guards_lock.acquire,
    after_in_parent=_guards_lock.release,
    after_in_child=_close_in_child,
)
