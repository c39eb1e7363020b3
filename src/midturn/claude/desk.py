"""The managed runner: the loop of `inbox.turn()` and `run_turn`, plus connecting and resuming."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, Message

from midturn.base.errors import InvalidInputError
from midturn.base.tasks import log, patiently, uninterrupted
from midturn.bus.bus import logs_of
from midturn.claude.conversation import Conversation
from midturn.claude.driver import run_turn
from midturn.claude.options import with_steering
from midturn.inbox.inbox import SteeringInbox
from midturn.turn.runner import Reconciler
from midturn.turn.sigterm import draining_on_sigterm
from midturn.turn.turn import Turn
from midturn.turn.voice import Transcriber

CONNECT_TRIES = 6
"""The first half resume the conversation. The rest start a new one, with a recap from the log."""


class Desk:
    """Runs a desk's turns, through API errors, rejected content, crashes and restarts.

    It takes the arguments of `with_steering`, and `on_message`, a function or coroutine function
    that is given every SDK message.
    """

    def __init__(
        self,
        inbox: SteeringInbox,
        options: ClaudeAgentOptions,
        *,
        read_only: Iterable[str] = (),
        approve: Iterable[str] = (),
        transcribe: Transcriber | None = None,
        reconcile: Reconciler | None = None,
        on_message: Callable[[Message], object] | None = None,
    ) -> None:
        if options.resume or options.continue_conversation or options.session_id:
            raise InvalidInputError(
                "A Desk chooses its own conversation. Leave resume, continue_conversation and "
                "session_id unset, or use with_steering with a runner of your own."
            )
        self.inbox, self._on_message = inbox, on_message
        own = SteeringInbox(inbox.bus, inbox.name)  # two Desks on one inbox are two runners
        self._runner = own.runner
        self._options = with_steering(
            options,
            own,
            read_only=read_only,
            approve=approve,
            transcribe=transcribe,
            reconcile=reconcile,
        )

    async def run(self) -> None:
        """Stand by until the desk is free, then run it until cancelled or sent SIGTERM.

        Either drains it: nothing new is admitted, side effects in flight finish, unread messages
        are requeued, the CLI ends and the desk is released.

        Raises:
            ClaudeSDKError: The CLI would not start. Every message is still in the log.
        """
        with draining_on_sigterm(), logs_of(self.inbox.bus).leases.holding(self._runner.id):
            try:
                while True:
                    await self._runner.claim()
                    await self._converse(lambda: False)
            finally:
                await uninterrupted(self._runner.release())

    async def visit(self, leave: Callable[[], bool]) -> None:
        """Run the desk if it is free, until `leave` says so between turns. For `Worker`."""
        runner = self._runner
        with logs_of(self.inbox.bus).leases.holding(runner.id):
            try:
                while await patiently(runner.try_claim) and await self._converse(leave):
                    pass
            finally:
                await uninterrupted(runner.release())

    async def _converse(self, leave: Callable[[], bool]) -> bool:
        """Run turns on one connection. True if it failed, and a new one should follow."""
        client, conversation = await self._connect()
        try:
            while turn := await self._runner.next_turn(leave):
                try:
                    async with self._runner.finalizing(turn):
                        await self._run(client, turn, conversation)
                except Exception as error:
                    log.warning("Desk %r reconnects after %r", self.inbox.name, error)
                    return True
            return False
        finally:
            with suppress(Exception):
                await uninterrupted(client.disconnect())
            await uninterrupted(conversation.close())

    async def _run(self, client: ClaudeSDKClient, turn: Turn, conversation: Conversation) -> None:
        async for message in run_turn(client, turn, every_result=True):
            await self._observe(message)
        if turn.driver and turn.driver.result().outcome == "completed" and self._runner.owns:
            await uninterrupted(conversation.save())

    async def _connect(self) -> tuple[ClaudeSDKClient, Conversation]:
        attempt = 0
        while True:
            conversation = Conversation(self._runner, self._options)
            afresh = attempt >= CONNECT_TRIES // 2
            client = ClaudeSDKClient(await patiently(partial(conversation.resume, afresh=afresh)))
            try:
                await client.connect()
            except Exception as error:
                await conversation.close()
                if (attempt := attempt + 1) == CONNECT_TRIES:
                    raise
                log.warning("Desk %r could not start its CLI: %r", self.inbox.name, error)
                await asyncio.sleep(0.1 * attempt)
            else:
                return client, conversation

    async def _observe(self, message: Message) -> None:
        try:
            if self._on_message and inspect.isawaitable(result := self._on_message(message)):
                await result
        except Exception:
            log.exception("on_message failed on desk %r", self.inbox.name)
