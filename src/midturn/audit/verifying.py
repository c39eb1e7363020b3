"""Checking CloudEvents exports and archives, with no store."""

import hashlib
import json
import os
from base64 import b64decode
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from midturn.audit.chain import Chain
from midturn.audit.export import to_cloudevent
from midturn.base.errors import InvalidInputError
from midturn.stores.pages import parse_event
from midturn.values.events import AnyEvent, EventKind
from midturn.values.payloads import FileInfo

FOLLOWS = "follows"
"""On an archive's first line: the head of the log before it, which other files hold."""

_NO_EVENTS = "no line is an event with a body. Only an export as cloudevents can be verified"

_exact = json.JSONEncoder(sort_keys=True).encode
"""For comparing JSON values. To Python's `==`, 1 is also true and 1.0."""


class Verdict(BaseModel):
    """What `verify` found. The files are good if there are no `faults`."""

    desk: str
    events: int
    first_seq: int
    head: str
    attachments_checked: int
    attachments_not_checked: int
    """Those of an export, which holds only their hashes."""
    faults: list[str]


def attachments_folder(archive: str | os.PathLike[str]) -> Path:
    """Where an archive's attachments are, each under its SHA-256."""
    return Path(f"{os.fspath(archive)}.attachments")


def verify(
    *paths: str | os.PathLike[str],
    head: str | None = None,
    progress: Callable[[int], object] = bool,
) -> Verdict:
    """Check that files hold one unbroken stretch of a desk's log, unchanged.

    Args:
        paths: Archives and an export, oldest first.
        head: A head kept elsewhere. Only that shows a lost tail, or a chain that was rebuilt.
        progress: Called with each number of bytes read.

    Raises:
        InvalidInputError: A file cannot be read, or `head` is malformed.
    """
    reader = _Reader(head)
    for path in paths:
        folder = attachments_folder(path)
        reader.folder = folder if folder.is_dir() else None
        try:
            with open(path, "rb") as file:
                for number, line in enumerate(file, 1):
                    progress(len(line))
                    if line.strip() and (problem := reader.read(line)):
                        reader.chain.fault(f"line {number} of {path} {problem}")
        except OSError as error:
            raise InvalidInputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return reader.verdict()


class _Reader:
    def __init__(self, head: str | None) -> None:
        self.chain = Chain(head)
        self.folder: Path | None = None
        # Anyone can write `follows`. Whoever brings a head takes nothing on trust.
        self._trusting = head is None
        self._desk = ""
        self._checked = self._not_checked = 0

    def read(self, line: bytes) -> str | None:
        """Take the next line, and say what is wrong with it."""
        try:
            found = json.loads(line, object_pairs_hook=_no_repeated_keys)
            event = parse_event(0, found["hash"], b64decode(found["body"]).decode())
            expected = to_cloudevent(event)
            if FOLLOWS in found and event.seq > 1:
                expected[FOLLOWS] = f"{event.seq - 1}:{event.prev_hash}"
                if self._trusting and not self.chain.events:
                    self.chain.trust_start()
            self.chain.feed(event)
            self._desk = event.desk
            self._check_attachments(event)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            return "is not an event as midturn exports it"
        if _exact(found) == _exact(expected):
            return None
        same = {n for n in found.keys() & expected if _exact(found[n]) == _exact(expected[n])}
        changed = [name for name in found | expected if name not in same]
        return f"differs from the event that was hashed, in {', '.join(changed)}"

    def _check_attachments(self, event: AnyEvent) -> None:
        for file in event.payload["attachments"] if event.kind is EventKind.RECEIVED else ():
            if not self.folder:
                self._not_checked += 1
                continue
            self._checked += 1
            path = self.folder / bytes.fromhex(file["sha256"]).hex()  # so it can only be a name
            if fault := attachment_fault(
                event, file, path.read_bytes() if path.is_file() else None
            ):
                self.chain.fault(fault)

    def verdict(self) -> Verdict:
        return Verdict(
            desk=str(self._desk),
            events=self.chain.events,
            first_seq=self.chain.first_seq,
            head=self.chain.head,
            attachments_checked=self._checked,
            attachments_not_checked=self._not_checked,
            faults=self.chain.faults() if self.chain.events else [_NO_EVENTS],
        )


def attachment_fault(event: AnyEvent, file: FileInfo, data: bytes | None) -> str | None:
    """What is wrong with the bytes that were kept for one of an event's attachments."""
    if data is not None and hashlib.sha256(data).hexdigest() == file["sha256"]:
        return None
    what = "is gone" if data is None else "does not match its hash"
    return f"attachment {file['sha256']} of event {event.seq} {what}"


def _no_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two values counts, so one of them could mislead a reader."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found
