"""The SDK's `SessionStore`, on either of midturn's stores."""

import json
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

_SESSION = "FROM midturn_transcripts WHERE project = $1 AND session = $2"


class BusSessionStore(SessionStore):
    """Keeps transcripts beside the logs, so that a conversation can follow its desk to any host."""

    def __init__(self, bus: EventBus) -> None:
        self._bus = bus

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        if entries:
            await logs_of(self._bus).store.write(
                "INSERT INTO midturn_transcripts (project, session, subpath, mtime, entries) "
                "VALUES ($1, $2, $3, $4, $5)",
                *(key["project_key"], key["session_id"], key.get("subpath", "")),
                *(time.time_ns() // 1_000_000, json.dumps(entries)),
            )

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        rows = await logs_of(self._bus).store.read(
            f"SELECT entries {_SESSION} AND subpath = $3 ORDER BY id",
            *(key["project_key"], key["session_id"], key.get("subpath", "")),
        )
        return [entry for (batch,) in rows for entry in json.loads(batch)] or None

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        rows = await logs_of(self._bus).store.read(
            "SELECT session, max(mtime) FROM midturn_transcripts "
            "WHERE project = $1 AND subpath = '' GROUP BY session",
            project_key,
        )
        return [{"session_id": session, "mtime": mtime} for session, mtime in rows]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        summaries = []
        for session in await self.list_sessions(project_key):
            key: SessionKey = {"project_key": project_key, "session_id": session["session_id"]}
            summary = fold_session_summary(None, key, await self.load(key) or [])
            summaries.append(summary | {"mtime": session["mtime"]})
        return summaries

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        sql = f"SELECT DISTINCT subpath {_SESSION} AND subpath != ''"
        return [
            row[0]
            for row in await logs_of(self._bus).store.read(
                sql, key["project_key"], key["session_id"]
            )
        ]

    async def delete(self, key: SessionKey) -> None:
        await logs_of(self._bus).store.write(
            f"DELETE {_SESSION} AND $3 IN ('', subpath)",
            *(key["project_key"], key["session_id"], key.get("subpath", "")),
        )
