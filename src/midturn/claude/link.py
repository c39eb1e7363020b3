"""One connection to a CLI. Its stream is read from the first turn to the end, also between turns.

A stream that nobody reads stalls the CLI, and hides what the agent says in work of its own.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from claude_agent_sdk import (
    AssistantMessage,
    ClaudeSDKClient,
    CLIConnectionError,
    Message,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ToolUseBlock,
)

from midturn.base.tasks import move_on_after
from midturn.bus.bus import logs_of
from midturn.claude.stream import SYNTHETIC, TurnStream
from midturn.hooks.tools import ToolPolicy
from midturn.turn.lifecycle import Signal
from midturn.turn.runner import Runner
from midturn.turn.speech import Speech

Observer = Callable[[Message], None]

RECENT_CALLS = 256
CATCH_UP_SECONDS = 1


class Link:
    def __init__(
        self, client: ClaudeSDKClient, runner: Runner, tools: ToolPolicy, observe: Observer
    ) -> None:
        self.client, self._tools, self._observe = client, tools, observe
        self._speech = Speech(runner.recorder)
        self._stream: TurnStream | None = None
        self._calls: deque[str] = deque(maxlen=RECENT_CALLS)
        self._call_seen = asyncio.Event()
        self._spent = self._billed = 0.0
        self._failure: Exception | None = None
        self._reader = logs_of(runner.bus).scope.start(self._read())

    @property
    def failure(self) -> Exception | None:
        """Why the stream has ended, if it has."""
        return self._failure

    @property
    def spent(self) -> float:
        """In dollars, since the CLI started."""
        return self._spent

    def bill(self) -> float:
        """What has been spent since the last time."""
        cost, self._billed = self._spent - self._billed, self._spent
        return max(cost, 0)

    @contextmanager
    def carrying(self, stream: TurnStream) -> Iterator[None]:
        self._stream = stream
        try:
            yield
        finally:
            self._speech.within(None)
            self._stream = None

    async def reach(self, call_id: str) -> None:
        """Wait until the stream has been read up to a call, since its hook can overtake it."""
        async with move_on_after(CATCH_UP_SECONDS):
            while call_id not in self._calls:
                self._call_seen.clear()
                await self._call_seen.wait()

    async def _read(self) -> None:
        try:
            async for message in self.client.receive_messages():
                self._follow(message)
                self._observe(message)
        except Exception as error:  # the turn that is running, or else the next, raises it
            self._failure = error
        finally:
            self._failure = self._failure or CLIConnectionError("The CLI has ended.")
            self._speech.end()
            if self._stream:
                self._stream.turn.signal(Signal.CLI_LOST)

    def _follow(self, message: Message) -> None:
        if isinstance(message, ResultMessage):
            self._speech.end()
            self._spent = message.total_cost_usd or self._spent
        if stream := self._stream:
            stream.follow(message)
            if stream.is_probe and not isinstance(message, SystemMessage):
                return  # its answer is to nobody
        match message:
            case SystemMessage(subtype="init"):
                self._tools.know_tools(message.data["tools"])
            case SystemMessage() if message.data.get("status") == "requesting":
                ours = stream and stream.speaking
                self._speech.within(stream.turn.trigger.id if stream and ours else None)
            case SystemMessage(subtype="api_retry"):
                self._speech.end()
            case StreamEvent(parent_tool_use_id=None):
                self._streamed(message)
            case AssistantMessage(parent_tool_use_id=None) if message.model != SYNTHETIC:
                self._wrote(message)

    def _streamed(self, message: StreamEvent) -> None:
        match message.event:
            case {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}:
                self._speech.write(text)
            case {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}:
                self._speech.ran_out()

    def _wrote(self, message: AssistantMessage) -> None:
        for block in message.content:
            if isinstance(block, TextBlock):
                self._speech.end(block.text)
            elif isinstance(block, ToolUseBlock):
                self._calls.append(block.id)
                self._call_seen.set()
