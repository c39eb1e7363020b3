"""What no hook tells, read from the session's transcript: words, tools and refused calls."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from midturn.hooks.transcript import Entry, Mark, entries_after

LAG_SECONDS = 1
"""How long to wait for an entry. Claude Code writes about ten times a second."""


class Transcript:
    def __init__(self) -> None:
        self.tools: set[str] = set()
        self._path: Path | None = None
        self._mark = Mark()
        self._kept = True
        """False while Claude Code seems to keep no transcript."""
        self._unsaid: deque[Entry] = deque()
        """The main agent's text and calls that have been read and not yet asked for."""
        self._calls: deque[str] = deque(maxlen=1000)
        self._refused: list[str] = []
        self._reading = asyncio.Lock()

    async def follow(self, path: str | None) -> None:
        """What a file holds at first was said before this session ran the desk."""
        if path and Path(path) != self._path:
            self._path, self._mark = Path(path), Mark()
            await self.said()

    async def said(self) -> list[str]:
        """The blocks of text that are new."""
        await self._read()
        return self._take()

    async def said_before_call(self, call_id: str) -> list[str]:
        await self._read_until(lambda: call_id in self._calls)
        pending = any(block.get("id") == call_id for block in self._unsaid)
        return self._take(through=call_id) if pending else []

    async def said_up_to(self, reply: str) -> list[str]:
        """The blocks up to a final reply, or only that if the transcript has none."""

        def ends_with_it() -> bool:
            last = self._unsaid[-1].get("text", "") if self._unsaid else ""
            return bool(last.strip() == reply.strip())

        await self._read_until(ends_with_it)
        return self._take() or [reply]

    async def refused(self, *, wait: bool) -> list[str]:
        """The calls that a permission check has newly refused, before they ran."""
        await self._read_until(lambda: not wait or bool(self._refused))
        refused, self._refused = self._refused, []
        return refused

    def _take(self, through: str = "") -> list[str]:
        texts = []
        while self._unsaid and (block := self._unsaid.popleft()).get("id") != through:
            texts += [block["text"]] if block["type"] == "text" else []
        return texts

    async def _read_until(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + (LAG_SECONDS if self._path and self._kept else 0)
        await self._read()
        while not done() and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            await self._read()
        self._kept = self._mark.uuid is not None or (self._kept and done())

    async def _read(self) -> None:
        def read(path: Path) -> None:
            for entry, mark in entries_after(path, self._mark):
                self._mark = mark if mark.uuid else self._mark
                self._note(entry)

        if self._path:
            async with self._reading:
                await asyncio.to_thread(read, self._path)

    def _note(self, entry: Entry) -> None:
        offered = entry.get("shape") or entry.get("attachment") or {}
        self.tools.update(t["name"] for t in offered.get("tools", ()) if isinstance(t, dict))
        if offered.get("type") == "deferred_tools_delta":
            self.tools.update(offered["addedNames"])
        if entry.get("toolDenialBeforeRun"):
            self._refused += [block.get("tool_use_id") for block in entry["message"]["content"]]
        if entry.get("type") == "assistant" and entry["message"].get("model") != "<synthetic>":
            blocks = entry["message"]["content"]
            self._unsaid += [block for block in blocks if block["type"] in ("text", "tool_use")]
            self._calls += [block["id"] for block in blocks if block["type"] == "tool_use"]
