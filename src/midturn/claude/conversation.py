"""A managed desk's conversation, across connections.

The CLI's transcript may end in content that the API rejects. So only turns that can be resumed are
saved, and every connection resumes at the last of them. The log tells the model the rest.

The SDK's `session_store` resume is not used. It runs the CLI on a temporary config folder, which
lacks the user's plugins and skills, and it rules out file checkpointing.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from claude_agent_sdk import (
    ClaudeAgentOptions,
    SessionKey,
    SessionStore,
    SessionStoreEntry,
    project_key_for_directory,
)

from midturn.base.names import desk_key
from midturn.base.tasks import log
from midturn.bus.bus import logs_of
from midturn.hooks.transcript import Entry, Mark, began, live_context, messages_after
from midturn.rules import finalizer
from midturn.rules.draft import Draft
from midturn.rules.state import Checkpoint
from midturn.stores.copies import Copies, Sessions
from midturn.stores.transcripts import Key, TranscriptTable
from midturn.turn.runner import Runner
from midturn.values.events import EventKind


class Conversation:
    """One connection's part of it: `resume`, connect, `save` after turns, disconnect, `close`."""

    def __init__(self, runner: Runner, options: ClaudeAgentOptions) -> None:
        self._runner, self._options = runner, options
        self._table = TranscriptTable(logs_of(runner.bus).store)
        self._saved = _InHostsStore(options) if options.session_store else _InOurStore(runner)
        self._copies = Copies.of(options.env, options.cwd)
        self._sessions = Sessions(logs_of(runner.bus).marker(runner.desk), desk_key(runner.desk))
        self._session = self._sessions.new()
        self._file: Path | None = None
        self._saved_to: dict[Path, Mark] = {}

    async def resume(self, *, afresh: bool) -> ClaudeAgentOptions:
        """Options that resume at the last saved turn. The log learns where that is.

        Args:
            afresh: Start a new conversation even if there is one to resume.
        """
        await self._table.note_copies(desk_key(self._runner.desk), self._copies)
        latest = self._runner.journal.state.checkpoint
        floor = max(latest.seq - finalizer.RECAP_EVENTS, 0)
        found, entries = (None, []) if afresh else await self._find(latest, floor)
        after = None if found == latest or not latest.session_id else found.seq if found else floor
        await self._runner.commit(partial(self._rewind, after=after))
        if found and found.session_id:
            self._session = found.session_id
            self._sessions.add(self._session)
        await self._clear_up()
        options = replace(self._options, session_store=None, fork_session=False)
        if not found:
            return replace(options, session_id=self._session)
        lines = map(json.dumps, entries)
        self._file = await asyncio.to_thread(self._copies.put_transcript, self._session, lines)
        self._saved_to[self._file] = Mark(found.entry_id)
        return replace(options, resume=str(self._file), resume_session_at=found.entry_id)

    async def save(self) -> None:
        """Save the turn that has just ended, if the log has made it the checkpoint.

        If this fails, the next save or the next connection's recap makes up for it.
        """
        checkpoint = self._runner.journal.state.checkpoint
        if checkpoint.session_id != self._session:
            return
        try:
            for subpath, path in (await asyncio.to_thread(self._transcripts)).items():
                mark = self._saved_to.get(path, Mark())
                entries, mark = await asyncio.to_thread(messages_after, path, mark)
                if not subpath and all(e.get("uuid") != checkpoint.entry_id for e in entries):
                    return
                if entries and self._runner.owns:
                    await self._saved.append(self._session, subpath, entries)
                    self._saved_to[path] = mark
        except Exception as error:
            log.warning("Desk %r could not save its transcript: %r", self._runner.desk, error)

    async def close(self) -> None:
        """Remove this machine's copy. Call it once the CLI has ended."""
        await self._clear_up()

    async def _clear_up(self) -> None:
        """Also removes what a killed runner left, but nothing that a successor is using."""
        try:
            if self._runner.journal.state.owner in (None, self._runner.id):
                await asyncio.to_thread(self._copies.clear, self._sessions)
            elif self._file:
                await asyncio.to_thread(self._copies.clear_transcript, self._file)
        except OSError as error:
            log.warning("Desk %r left a copy of its transcript: %r", self._runner.desk, error)

    def _transcripts(self) -> dict[str, Path]:
        """The main agent's file and its subagents', by their subpaths."""
        self._file = self._file or self._copies.first_transcript(self._session)
        if not self._file:
            raise FileNotFoundError(f"The CLI has written none under {self._copies.config}.")
        folder = self._file.with_suffix("")
        others = folder.glob("subagents/**/*.jsonl")
        return {"": self._file} | {str(p.relative_to(folder).with_suffix("")): p for p in others}

    def _rewind(self, d: Draft, after: int | None) -> None:
        if d.desk.owner == self._runner.id:
            finalizer.rewind(d, after=after)

    async def _find(self, latest: Checkpoint, floor: int) -> tuple[Checkpoint | None, list[Entry]]:
        """The newest checkpoint that the saved transcript reaches, and the entries up to it."""
        if not (session := latest.session_id) or not latest.entry_id:
            return None, []
        if entries := await live_context(self._saved.newest_first(session), [latest.entry_id]):
            return latest, entries
        earlier = {
            entry_id: Checkpoint(event.seq, session, entry_id)
            async for event in self._runner.bus.replay(self._runner.desk, floor)
            if event.kind == EventKind.TURN_ENDED and (entry_id := event.payload["entry_id"])
        }
        entries = await live_context(self._saved.newest_first(session), earlier)
        return earlier[entries[-1]["uuid"]] if entries else None, entries


class _InOurStore:
    """Keyed by the desk's name, since the SDK's key comes from a folder that differs by host."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._table = runner, TranscriptTable(logs_of(runner.bus).store)
        self._desk = desk_key(runner.desk)

    async def append(self, session: str, subpath: str, entries: list[Entry]) -> None:
        key, millis = Key(self._desk, session, subpath), began(entries).timestamp() * 1000
        await self._table.append_as(self._runner.id, key, entries, int(millis))

    def newest_first(self, session: str) -> AsyncIterator[list[Entry]]:
        return self._table.newest_first(Key(self._desk, session))


class _InHostsStore:
    def __init__(self, options: ClaudeAgentOptions) -> None:
        self._store = cast(SessionStore, options.session_store)
        self._project = project_key_for_directory(options.cwd)

    async def append(self, session: str, subpath: str, entries: list[Entry]) -> None:
        key: SessionKey = {"project_key": self._project, "session_id": session}
        if subpath:
            key["subpath"] = subpath
        await self._store.append(key, cast(list[SessionStoreEntry], entries))

    async def newest_first(self, session: str) -> AsyncIterator[list[Entry]]:
        entries = await self._store.load({"project_key": self._project, "session_id": session})
        yield cast(list[Entry], entries or [])
