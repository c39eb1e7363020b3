"""The SDK's `SessionStore`, on either of midturn's stores."""

import time

from claude_agent_sdk import (
    SessionKey,
    SessionListSubkeysKey,
    SessionStore,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
    fold_session_summary,
)

from midturn.bus.bus import EventBus, logs_of
from midturn.stores.transcripts import Key, TranscriptTable


class BusSessionStore(SessionStore):
    """Keeps transcripts beside the logs, so that a conversation can follow its desk to any host.

    Args:
        bus: Whose store to use. It must be open whenever a method is called.
    """

    def __init__(self, bus: EventBus) -> None:
        self._bus = bus

    @property
    def _table(self) -> TranscriptTable:
        return TranscriptTable(logs_of(self._bus).store)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        if entries:
            await self._table.append(_key(key), entries, time.time_ns() // 1_000_000)

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        batches = [batch async for batch in self._table.newest_first(_key(key))]
        return [entry for batch in reversed(batches) for entry in batch] or None

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        sessions = await self._table.sessions(project_key)
        return [{"session_id": session, "mtime": mtime} for session, mtime in sessions.items()]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        summaries = []
        for session in await self.list_sessions(project_key):
            key: SessionKey = {"project_key": project_key, "session_id": session["session_id"]}
            summary = fold_session_summary(None, key, await self.load(key) or [])
            summaries.append(summary | {"mtime": session["mtime"]})
        return summaries

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        return await self._table.subpaths(key["project_key"], key["session_id"])

    async def delete(self, key: SessionKey) -> None:
        await self._table.delete(_key(key))


def _key(key: SessionKey) -> Key:
    return Key(key["project_key"], key["session_id"], key.get("subpath", ""))
