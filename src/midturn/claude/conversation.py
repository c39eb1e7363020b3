"""A managed desk's conversation, across connections.

A transcript lags behind the CLI and may hold content that the API rejects. So only completed turns
are saved, and every connection resumes at the last of them. The log tells the model the rest.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import cast

from claude_agent_sdk import (
    ClaudeAgentOptions,
    SessionKey,
    SessionStore,
    SessionStoreEntry,
    project_key_for_directory,
)

from midturn.base.tasks import log
from midturn.claude.sessions import BusSessionStore
from midturn.rules import turns
from midturn.rules.draft import Draft
from midturn.rules.state import Checkpoint
from midturn.turn.runner import Runner
from midturn.values.events import EventKind

RECAP_EVENTS = 1000
"""How far before the checkpoint a recap reaches when the transcript is gone."""


class Conversation:
    """The session store of one connection. It holds new entries back until `save`."""

    def __init__(self, runner: Runner, options: ClaudeAgentOptions) -> None:
        self._runner, self._options = runner, options
        self._store = options.session_store or BusSessionStore(runner.bus)
        # The SDK's key comes from the working folder, which differs between hosts.
        self._project = (
            project_key_for_directory(options.cwd) if options.session_store else runner.desk
        )
        self._resumed: list[SessionStoreEntry] = []
        self._unsaved: dict[tuple[str, str], list[SessionStoreEntry]] = defaultdict(list)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        self._unsaved[key["session_id"], key.get("subpath", "")] += entries

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        entries, self._resumed = self._resumed, []
        return entries

    async def save(self) -> None:
        """If this fails, the next save or the next connection's recap makes up for it."""
        for session, subpath in list(self._unsaved):
            entries = self._unsaved.pop((session, subpath))
            try:
                await self._store.append(self._key(session, subpath), entries)
            except Exception as error:
                self._unsaved[session, subpath][:0] = entries
                log.warning("Desk %r could not save its transcript: %r", self._runner.desk, error)

    async def resume(self, *, afresh: bool) -> ClaudeAgentOptions:
        """Options that resume at the last saved turn. The log learns where that is."""
        latest = self._runner.journal.state.checkpoint
        floor = max(latest.seq - RECAP_EVENTS, 0)
        found = None if afresh or not latest.session_id else await self._find(latest, floor)
        after = None if (found or Checkpoint()) == latest else found.seq if found else floor
        await self._runner.commit(partial(self._rewind, after=after))
        options = replace(
            self._options, session_store=cast(SessionStore, self)
        )  # the rest is optional
        if not found:
            return options
        return replace(options, resume=found.session_id, resume_session_at=found.entry_id)

    def _rewind(self, d: Draft, after: int | None) -> None:
        if d.desk.owner == self._runner.id:
            turns.rewind(d, after=after)

    async def _find(self, latest: Checkpoint, floor: int) -> Checkpoint | None:
        entries = await self._store.load(self._key(latest.session_id or "", "")) or []
        ends = {entry["uuid"]: n + 1 for n, entry in enumerate(entries) if "uuid" in entry}
        found = latest if latest.entry_id in ends else None
        if not found:  # the transcript has lost its tail
            async for event in self._runner.bus.replay(self._runner.desk, floor):
                if event.kind == EventKind.TURN_ENDED and event.payload["entry_id"] in ends:
                    found = Checkpoint(event.seq, latest.session_id, event.payload["entry_id"])
        if found and found.entry_id:
            self._resumed = entries[: ends[found.entry_id]]
        return found

    def _key(self, session: str, subpath: str) -> SessionKey:
        key: SessionKey = {"project_key": self._project, "session_id": session}
        if subpath:
            key["subpath"] = subpath
        return key
