"""Saved transcripts, as batches of entries, and where the CLI has kept copies of them."""

import json
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from midturn.stores.base import Store
from midturn.stores.copies import Copies

PAGE = 16
"""How many batches are read at a time. A batch is one turn."""

_INSERT = "INSERT INTO midturn_transcripts (project, session, subpath, mtime, entries) "
_OF_SESSION = "FROM midturn_transcripts WHERE project = $1 AND session = $2"


class Key(NamedTuple):
    project: str
    """For a managed desk, its `desk_key`."""
    session: str
    subpath: str = ""
    """Empty for the main agent."""


class TranscriptTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def append(self, key: Key, entries: Sequence[Any], millis: int) -> None:
        await self._store.write(
            f"{_INSERT} VALUES ($1, $2, $3, $4, $5)", *key, millis, json.dumps(entries)
        )

    async def append_as(self, runner: str, key: Key, entries: Sequence[Any], millis: int) -> None:
        """Append, unless the runner has lost the desk, whether or not it knows that yet."""
        await self._store.write(
            f"{_INSERT} SELECT desk, $2, $3, $4, $5 FROM midturn_work "
            "WHERE desk = $1 AND owner = $6",
            *(*key, millis, json.dumps(entries), runner),
        )

    async def newest_first(self, key: Key) -> AsyncIterator[list[Any]]:
        """The batches, read only as far back as the caller goes."""
        sql = f"SELECT id, entries {_OF_SESSION} AND subpath = $3 AND id < $4 ORDER BY id DESC"
        before = 2**63 - 1
        while rows := await self._store.read(f"{sql} LIMIT {PAGE}", *key, before):
            before = rows[-1][0]
            for _, entries in rows:
                yield json.loads(entries)

    async def sessions(self, project: str) -> dict[str, int]:
        """Each session, and the time of its newest batch."""
        rows = await self._store.read(
            "SELECT session, max(mtime) FROM midturn_transcripts "
            "WHERE project = $1 AND subpath = '' GROUP BY session",
            project,
        )
        return {row[0]: row[1] for row in rows}

    async def subpaths(self, project: str, session: str) -> list[str]:
        sql = f"SELECT DISTINCT subpath {_OF_SESSION} AND subpath != ''"
        return [row[0] for row in await self._store.read(sql, project, session)]

    async def delete(self, key: Key) -> None:
        """The main agent's transcript takes those of its subagents with it."""
        await self._store.write(f"DELETE {_OF_SESSION} AND $3 IN ('', subpath)", *key)

    async def drop(self, project: str, through_millis: int = 2**63 - 1) -> None:
        while await self._store.read(
            "SELECT 1 FROM midturn_transcripts WHERE project = $1 AND mtime <= $2 LIMIT 1",
            *(project, through_millis),
        ):
            await self._store.write(  # short holds on the write lock
                "DELETE FROM midturn_transcripts WHERE id IN "
                "(SELECT id FROM midturn_transcripts WHERE project = $1 AND mtime <= $2 LIMIT 200)",
                *(project, through_millis),
            )

    async def note_copies(self, desk: str, copies: Copies) -> None:
        await self._store.write(
            "INSERT INTO midturn_folders VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            *(desk, str(copies.config), str(copies.temporary)),
        )

    async def copies(self, desk: str) -> list[Copies]:
        sql = "SELECT config, temporary FROM midturn_folders WHERE desk = $1"
        return [Copies(*map(Path, row)) for row in await self._store.read(sql, desk)]
