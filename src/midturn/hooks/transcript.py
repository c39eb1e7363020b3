"""The CLI's transcript format: JSON lines, in which each message names the one before it."""

import json
from collections.abc import AsyncIterator, Container, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

Entry = dict[str, Any]


def is_message(entry: Entry) -> bool:
    return entry.get("type") in ("user", "assistant")


def is_needed(entry: Entry) -> bool:
    """The CLI also records each request for debugging, which holds all its content again."""
    return not entry.get("type", "").startswith("api-request")


def began(entries: list[Entry]) -> datetime:
    return datetime.fromisoformat(next(filter(is_message, entries))["timestamp"])


def read_from(path: Path, offset: int) -> Iterator[tuple[Entry, int]]:
    """Each whole entry that follows `offset` in a file, with the offset of its end."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        for line in file:
            offset += len(line)
            with suppress(ValueError):
                if line.endswith(b"\n"):
                    yield json.loads(line), offset


def messages_after(path: Path, offset: int) -> tuple[list[Entry], int]:
    """The entries from `offset` to the file's last message, and the offset of their end.

    What trails that message matters only if this CLI goes on, and then comes with the next lot.
    """
    found = [(entry, end) for entry, end in read_from(path, offset) if is_needed(entry)]
    while found and not is_message(found[-1][0]):
        found.pop()
    return [entry for entry, _ in found], found[-1][1] if found else offset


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
