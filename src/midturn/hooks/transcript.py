"""The CLI's transcript format: JSON lines, in which each message names the one before it."""

import json
from collections.abc import AsyncIterator, Container, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

Entry = dict[str, Any]


def is_message(entry: Entry) -> bool:
    return entry.get("type") in ("user", "assistant")


def is_needed(entry: Entry) -> bool:
    """The CLI also records each request for debugging, which holds all its content again."""
    return not entry.get("type", "").startswith("api-request")


def began(entries: list[Entry]) -> datetime:
    return datetime.fromisoformat(next(filter(is_message, entries))["timestamp"])


class Mark(NamedTuple):
    """An entry, and where it was last seen. The CLI may rewrite the file after a compaction."""

    uuid: str | None = None
    offset: int = 0


def _entries(path: Path, offset: int) -> Iterator[tuple[Entry, Mark]]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        for line in file:
            with suppress(ValueError):
                if line.endswith(b"\n") and isinstance(entry := json.loads(line), dict):
                    yield entry, Mark(entry.get("uuid"), offset)
            offset += len(line)


def entries_after(path: Path, mark: Mark) -> Iterator[tuple[Entry, Mark]]:
    """Each whole entry that follows `mark`, or all if the file no longer holds that one."""
    for offset in (mark.offset, 0) if mark.uuid else ():
        rest = _entries(path, offset)
        if any(seen.uuid == mark.uuid for _, seen in rest):
            return rest
    return _entries(path, 0)


def messages_after(path: Path, mark: Mark) -> tuple[list[Entry], Mark]:
    """The entries from `mark` to the file's last message, and the mark of that.

    What trails that message matters only if this CLI goes on, and then comes with the next lot.
    """
    found = [(entry, seen) for entry, seen in entries_after(path, mark) if is_needed(entry)]
    while found and not is_message(found[-1][0]):
        found.pop()
    return [entry for entry, _ in found], found[-1][1] if found else mark


async def live_context(
    newest_first: AsyncIterator[list[Entry]], ends: Container[str]
) -> list[Entry]:
    """What a CLI needs to resume at the newest entry whose uuid is in `ends`, which comes last.

    It reads back only to the last compaction, and to the messages which that kept. The result is
    empty if no such entry is there, or if one that it builds on is missing.
    """
    kept: list[Entry] = []
    parent: str | None = None
    preserved: set[str] = set()
    async for batch in newest_first:
        for entry in filter(is_needed, reversed(batch)):
            uuid = entry.get("uuid", "")
            if uuid == parent or (not kept and uuid in ends):
                parent = entry.get("parentUuid")
                compaction = entry.get("compactMetadata", {})
                preserved.update(compaction.get("preservedMessages", {}).get("uuids", ()))
            elif not kept or not (uuid in preserved or _counts_off_the_chain(entry)):
                continue
            preserved.discard(uuid)
            kept.append(entry)
        if kept and not parent and not preserved:
            break
    return [] if parent else kept[::-1]


def _counts_off_the_chain(entry: Entry) -> bool:
    """Parallel calls and their results branch off the chain. The CLI sorts out those that count."""
    return entry.get("type") != "attachment" or entry["attachment"]["type"] != "prompt_snapshot"
