"""The managed runner: the loop of `inbox.turn()` and `run_turn`, plus connecting and resuming."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, Message

from midturn.base.errors import ContentRejectedError, InvalidInputError, SetupError
from midturn.base.tasks import log, patiently, stop, uninterrupted
from midturn.bus.bus import logs_of
from midturn.claude.conversation import Conversation
from midturn.claude.driver import Driver
from midturn.claude.harness import harness_of
from midturn.claude.link import Link
from midturn.claude.options import with_steering
from midturn.hooks.tools import Approve
from midturn.inbox.inbox import SteeringInbox
from midturn.rules import owning
from midturn.rules.state import DeskState
from midturn.turn import host
from midturn.turn.host import ContextSource, Reconciler, Transcriber
from midturn.turn.sigterm import draining_on_sigterm
from midturn.turn.turn import LiveTurn

CONNECT_TRIES = 6
"""The first half resume the conversation. The rest start a new one, with a recap from the log."""
LAST_MESSAGES_SECONDS = 2
"""How long a drain waits for `on_message` to catch up."""


class Desk:
    """Runs a desk's turns, through API errors, rejected content, crashes and restarts.

    Args:
        inbox: The desk.
        options: Yours, without `resume`, `continue_conversation` or `session_id`.
        read_only: The tools without side effects, by name or glob. All others have them.
        approve: The tools whose calls wait for `inbox.approve`, or a function of the `ToolCall`.
        transcribe: Turns a voice note into text.
        reconcile: Finds out what became of a call that got no answer, or returns None.
        context: Gives text, such as the positions, that opens each turn and is logged with it.
        on_message: Is given every SDK message, in order, and may be async. It runs beside the
            desk, so a slow one delays nothing. `current_desk()` names the desk.
    """

    def __init__(
        self,
        inbox: SteeringInbox,
        options: ClaudeAgentOptions,
        *,
        read_only: Iterable[str] = (),
        approve: Approve = (),
        transcribe: Transcriber | None = None,
        reconcile: Reconciler | None = None,
        context: ContextSource | None = None,
        on_message: Callable[[Message], object] | None = None,
    ) -> None:
        if options.resume or options.continue_conversation or options.session_id:
            raise InvalidInputError(
                "A Desk chooses its own conversation. Leave resume, continue_conversation and "
                "session_id unset, or use with_steering with a runner of your own."
            )
        self.inbox, self._on_message = inbox, on_message
        self._options = with_steering(
            options,
            SteeringInbox(inbox.bus, inbox.name),  # two Desks on one inbox are two runners
            read_only=read_only,
            approve=approve,
            transcribe=transcribe,
            reconcile=reconcile,
            context=context,
        )
        harness = harness_of(self._options)
        assert harness
        self._harness, self._runner = harness, harness.runner

    async def run(self) -> None:
        """Stand by until the desk is free, then run it until cancelled or sent SIGTERM.

        Either drains it: nothing new is admitted, side effects in flight finish, unread messages
        are requeued, the CLI ends and the desk is released. Whatever it raises, every message is
        still in the log.

        Raises:
            ClaudeSDKError: The CLI would not start.
            SetupError: It runs no hooks.
        """
        with draining_on_sigterm():
            async with self._serving():
                while True:
                    await self._runner.claim()
                    await self._converse(lambda: False)

    async def visit(self, leave: Callable[[], bool]) -> None:
        """Run the desk if it is free, until `leave` says so between turns. For `Worker`."""
        async with self._serving():
            while await patiently(self._runner.try_claim) and await self._converse(leave):
                pass

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        logs, drained = logs_of(self.inbox.bus), asyncio.Future[None]()
        observer = logs.scope.start(self._pass_on_messages(drained))
        try:
            with logs.leases.holding(self._runner.id):
                try:
                    yield
                finally:
                    await uninterrupted(self._runner.release())
        finally:
            drained.set_result(None)
            try:
                await asyncio.wait([observer], timeout=LAST_MESSAGES_SECONDS)
            finally:
                await stop(observer)

    async def _pass_on_messages(self, drained: asyncio.Future[None]) -> None:
        async for message in self._harness.backlog.until(drained):
            if self._on_message:
                try:
                    await host.call(self.inbox.name, self._on_message, message)
                except Exception:
                    log.exception("on_message failed on desk %r", self.inbox.name)

    async def _converse(self, leave: Callable[[], bool]) -> bool:
        """Run turns on one connection. True if a new one should follow."""

        def may_leave(desk: DeskState) -> bool:  # not between a cut turn and its sequel
            return leave() and (not desk.work or desk.paused)

        async with self._connection() as (link, conversation):

            def is_over(desk: DeskState) -> bool:
                lost = link.failure is not None and desk.has_work
                # The CLI counts a budget from its own start, so each turn gets a new CLI.
                unsaved_work = desk.work and desk.past_checkpoint
                spent = self._options.max_budget_usd and link.spent and not unsaved_work
                return bool(may_leave(desk) or lost or spent or self._harness.is_stale(desk))

            while turn := await self._runner.next_turn(unless=is_over):
                try:
                    await self._run(turn, link, conversation)
                except SetupError:
                    raise
                except Exception as error:
                    if not isinstance(error, ContentRejectedError):
                        log.warning("Desk %r reconnects after %r", self.inbox.name, error)
                    return True
            if link.failure:
                await asyncio.sleep(0.25)  # it may end again as soon as it has started
        return self._runner.owns and not may_leave(self._runner.journal.state)

    async def _run(self, turn: LiveTurn, link: Link, conversation: Conversation) -> None:
        driver = Driver(self._harness, turn)
        try:
            async with self._runner.finalizing():
                ending = await asyncio.shield(turn.drive(partial(driver.run, link)))
        finally:
            if not self._runner.journal.state.past_checkpoint:
                await uninterrupted(conversation.save())
        driver.raise_if_unfit(ending)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[tuple[Link, Conversation]]:
        for attempt in range(1, CONNECT_TRIES + 1):
            stack = AsyncExitStack()
            try:
                try:
                    connected = await self._connect(stack, afresh=attempt > CONNECT_TRIES // 2)
                except Exception as error:
                    if attempt == CONNECT_TRIES or isinstance(error, SetupError):
                        raise
                    log.warning("Desk %r could not start its CLI: %r", self.inbox.name, error)
                    self._runner.stall(f"its CLI would not start ({type(error).__name__})")
                else:
                    yield connected
                    return
            finally:
                await uninterrupted(stack.aclose())
            await asyncio.sleep(0.1 * attempt)

    async def _connect(self, stack: AsyncExitStack, *, afresh: bool) -> tuple[Link, Conversation]:
        runner, conversation = self._runner, Conversation(self._runner, self._options)
        stack.push_async_callback(conversation.close)
        desk = runner.journal.state
        afresh = afresh or desk.probe == "new_conversation"
        client = ClaudeSDKClient(await patiently(partial(conversation.resume, afresh=afresh)))
        runner.recorder.note(partial(owning.reconnected, runner=runner.id))
        stack.push_async_callback(_disconnect, client)
        await client.connect()
        return await self._harness.connect(client, desk), conversation


async def _disconnect(client: ClaudeSDKClient) -> None:
    with suppress(Exception):
        await client.disconnect()
