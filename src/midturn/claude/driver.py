"""Running one turn on an SDK client."""

import asyncio
import base64
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    ClaudeSDKClient,
    CLIConnectionError,
    Message,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    ToolResultBlock,
    UserMessage,
)

from midturn.base.errors import ContentRejectedError, InvalidInputError
from midturn.base.tasks import stop
from midturn.claude.checks import Gate
from midturn.claude.options import gate_of
from midturn.rules.gate import Outcome
from midturn.rules.turns import Ending
from midturn.turn.turn import Turn
from midturn.values.attachment import PDF, Attachment

REJECTED = (400, 413, 422)
LIMITS = ("max_turns", "budget_exhausted")


async def run_turn(
    client: ClaudeSDKClient, turn: Turn, *, every_result: bool = False
) -> AsyncGenerator[Message, None]:
    """Send the turn's prompt, and yield each SDK message. The last is its one `ResultMessage`.

    With `every_result`, those of work that was pre-empted, or is not this turn's, come too.

    The CLI is read by a task of its own, so a slow loop body delays neither a hook nor a cancel.
    If you leave early, the finalizer ends the turn as soon as no side effect runs.

    Raises:
        TurnCancelledError: Someone cancelled the turn.
        ContentRejectedError: The API refused the conversation, so this client is of no more use.
        ClaudeSDKError: The CLI died.
    """
    gate = gate_of(client.options)
    if not gate or gate.hooks.runner.current is not turn or turn.driver:
        raise InvalidInputError(
            "run_turn takes a turn once, inside `async with inbox.turn()`, on a client whose "
            "options came from with_steering with that same inbox object."
        )
    messages: asyncio.Queue[Message | None] = asyncio.Queue()  # holds one turn at most

    def emit(message: Message) -> None:
        if gate.partial_messages or not isinstance(message, StreamEvent):
            messages.put_nowait(message)

    driver = _Driver(client, turn, gate, emit)
    turn.driver = asyncio.create_task(driver.run())
    turn.driver.add_done_callback(lambda _: messages.put_nowait(None))
    while (message := await messages.get()) is not None:
        if every_result or not isinstance(message, ResultMessage):
            yield message
    if driver.result and not every_result:
        yield driver.result
    ending = turn.driver.result()
    if ending.outcome == "rejected":
        raise ContentRejectedError(ending.text)
    turn.raise_if_cancelled()


class _Driver:
    def __init__(
        self, client: ClaudeSDKClient, turn: Turn, gate: Gate, emit: Callable[[Message], None]
    ) -> None:
        self._client, self._turn, self._gate, self._emit = client, turn, gate, emit
        self._hooks = gate.hooks
        self._uuid = ""
        self.result: ResultMessage | None = None
        self._last: AssistantMessage | UserMessage | None = None

    async def run(self) -> Ending:
        turn, runner = self._turn, self._hooks.runner
        connection, runner.connection = runner.connection, await self._client.get_server_info()
        if turn.leans_on_history and connection is not runner.connection:
            return Ending("stopped", "its client was replaced", intact=False)
        reader = asyncio.create_task(self._read())
        reader.add_done_callback(lambda _: turn.journal.head.wake())
        try:
            # "later": never join a turn that the CLI started by itself
            await self._ask(turn.prompt, turn.attachments, "later")
            await self._interrupt_when_due(reader)
            asked_to_stop = turn.stopping
            # A reply's calls can start after a budget result, and a background agent's after any.
            turn.stop(Ending("cut"))
            await turn.journal.until(lambda _: self._hooks.at_rest or reader.done())
            if not self.result:
                await reader
                raise CLIConnectionError("The CLI ended in the middle of a turn.")
            return self._ending(self.result, asked_to_stop)
        finally:
            turn.stop(Ending("cut"))
            await self._outlast_effects()
            await stop(reader)
            self._gate.forget_turn()

    async def _ask(self, text: str, attachments: list[Attachment], priority: str) -> None:
        async def prompt() -> AsyncIterator[dict[str, Any]]:
            content = [*map(_block, attachments), {"type": "text", "text": text}]
            yield {
                "type": "user",
                "message": {"role": "user", "content": content},
                "parent_tool_use_id": None,
                "uuid": self._uuid,
                "priority": priority,
            }

        self._uuid, self.result = str(uuid.uuid4()), None  # the CLI skips a uuid it has answered
        self._hooks.expect(text)
        await self._client.query(prompt())

    async def _read(self) -> None:
        async for message in self._client.receive_messages():
            self._follow(message)
            self._emit(message)

    def _follow(self, message: Message) -> None:
        if isinstance(message, SystemMessage) and message.data.get("status") == "requesting":
            self._hooks.saw_request()
        elif isinstance(message, ResultMessage) and self._uuid in (
            message.user_message_uuids or ()
        ):
            self.result = message
            self._turn.journal.head.wake()
        elif isinstance(message, AssistantMessage | UserMessage):
            if not message.parent_tool_use_id and not self.result:
                self._last = message
            for block in message.content:
                if isinstance(block, ToolResultBlock):
                    self._hooks.saw_result(block.tool_use_id, block.content)

    async def _interrupt_when_due(self, reader: asyncio.Task[None]) -> None:
        """Return when the turn has its result. Until then, cut it whenever it must be and may."""
        turn = self._turn

        def over(_: object = None) -> bool:
            return self.result is not None or reader.done()

        while not over():
            await turn.journal.until(
                lambda _: over() or (turn.must_end and self._hooks.interruptible(turn))
            )
            if over():
                return
            self._hooks.close_refused()
            if text := await self._hooks.cut_in(turn):
                await self._ask(text, [], "now")
                continue
            turn.stop(Ending("cut"))
            if not over() and self._hooks.interruptible(turn):
                await self._client.interrupt()  # one that is not awaited can hit the next turn
                await turn.journal.until(over, datetime.now(UTC) + timedelta(seconds=1))

    async def _outlast_effects(self) -> None:
        """In-process tools outlive a CLI that died. Closing the client would cut them."""
        for call in list(self._hooks.admitted.values()):
            if call.side_effects and (result := await self._gate.followed.result(call.call_id)):
                outcome: Outcome = "error" if result[0] else "ok"
                self._hooks.end_call(call.call_id, outcome, result[1])

    def _ending(self, result: ResultMessage, asked_to_stop: Ending | None) -> Ending:
        why, last = result.terminal_reason or "", self._last
        if result.deferred_tool_use:
            self._hooks.end_call(result.deferred_tool_use.id, "denied", "deferred by the host")
        if why == "completed" and not result.is_error:
            entry_id = last.uuid if last else None
            return Ending("completed", result.result or "", True, result.session_id, entry_id)
        if asked_to_stop and (why == "hook_stopped" or why.startswith("aborted")):
            return asked_to_stop
        if why in LIMITS:
            return Ending("halted", f"the turn hit a limit ({result.subtype})")
        if result.subtype == "success" and result.is_error:
            error = last.error if isinstance(last, AssistantMessage) else None
            refused = result.api_error_status in REJECTED or error == "invalid_request"
            if refused and error not in ("billing_error", "authentication_failed"):
                return Ending("rejected", result.result or why, intact=False)
            return Ending("api_error", result.result or why)
        # The host's own hook or interrupt, either of which may have lost what was handed over.
        return Ending(
            "halted", f"the host ended the turn ({why or 'prompt refused'})", intact=False
        )


def _block(attachment: Attachment) -> dict[str, Any]:
    data = base64.b64encode(attachment.data).decode()
    return {
        "type": "document" if attachment.media_type == PDF else "image",
        "source": {"type": "base64", "media_type": attachment.media_type, "data": data},
    }
