"""Writing events for other tools."""

import csv
import json
import os
import unicodedata
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO
from urllib.parse import quote

from midturn.base.errors import InvalidInputError
from midturn.base.validation import visible
from midturn.values.events import Event

Exporter = Callable[[Event], object]

_FROM_PAYLOAD = ("trigger_id", "sender", "text", "state", "call_id", "tool_name", "outcome")


def to_cloudevent(event: Event) -> dict[str, Any]:
    """An `event` as CloudEvents 1.0, in its JSON format.

    `body` holds the bytes that were hashed, and every other attribute follows from them. So the
    chain covers the whole envelope, and no two events share an `id`, whatever their stores.
    """
    p = event.payload
    optional = {
        "subject": p.get("trigger_id") or p.get("call_id"),
        "traceparent": p.get("traceparent"),
    }
    return {
        "specversion": "1.0",
        "id": f"{event.seq}:{event.hash}",
        "source": f"/midturn/desks/{quote(event.desk, safe='')}",
        "type": f"midturn.{event.kind}",
        "time": event.created_at.isoformat(timespec="microseconds"),
        **{name: value for name, value in optional.items() if value},
        "sequence": f"{event.seq:019}",  # that extension is ordered as text
        "hash": event.hash,
        "prevhash": event.prev_hash,
        "datacontenttype": "application/json",
        "data": p,
        "body": b64encode(event.body.encode()).decode(),
    }


def write_cloudevents(file: TextIO) -> Exporter:
    """Writes to `file` one event a line, in ASCII, so that none can act on a terminal."""
    return lambda event: file.write(json.dumps(to_cloudevent(event)) + "\n")


def write_csv(file: TextIO) -> Exporter:
    """Open `file` with `newline=""`. The `payload` column is exact; the others are for reading."""
    rows = csv.writer(file, quoting=csv.QUOTE_ALL)
    rows.writerow(["desk", "seq", "time", "kind", *_FROM_PAYLOAD, "payload", "prev_hash", "hash"])
    return lambda event: rows.writerow(
        [
            _cell(event.desk),
            event.seq,
            event.created_at.isoformat(timespec="microseconds"),
            event.kind,
            *[_cell(text) if text else "" for text in map(event.payload.get, _FROM_PAYLOAD)],
            json.dumps(event.payload),
            event.prev_hash,
            event.hash,
        ]
    )


def _cell(text: object) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote mark comes first."""
    text = visible(str(text), keep="\n")
    is_formula = unicodedata.normalize("NFKC", text.lstrip()[:1]) in ("=", "+", "-", "@")
    return f"'{text}" if is_formula else text


@contextmanager
def new_file(path: str | os.PathLike[str], encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file that only its owner can read. It ends up whole and on disk, or not there at all.

    Raises:
        InvalidInputError: It exists already, or cannot be written.
    """
    try:
        with open(path, "x", encoding=encoding, newline="", opener=_private) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
            except BaseException:
                os.unlink(path)
                raise
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {error.filename or path}: {error.strerror}."
        ) from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
