"""Running one turn on an SDK client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from claude_agent_sdk import ClaudeSDKClient, Message, ResultMessage

from midturn.base.errors import ContentRejectedError, InvalidInputError, SetupError
from midturn.claude import files
from midturn.claude.harness import Harness, harness_of
from midturn.claude.link import Link
from midturn.claude.stream import TurnStream
from midturn.hooks import protocol
from midturn.rules.finalizer import Ending
from midturn.turn.lifecycle import Signal
from midturn.turn.seam import Turn
from midturn.turn.turn import LiveTurn


async def run_turn(
    client: ClaudeSDKClient, turn: Turn, *, every_result: bool = False
) -> AsyncGenerator[Message, None]:
    """Send the turn's prompt, and yield each SDK message. The last is its one `ResultMessage`.

    The CLI is read by a task of its own, so a slow loop body delays neither a hook nor a cancel.
    What it sent between turns comes first. If you leave early, the finalizer ends the turn as soon
    as no side effect runs.

    Args:
        client: A connected client, whose options came from `with_steering`.
        turn: What `inbox.turn()` gave, for the same inbox object.
        every_result: Also yield the results of work that was pre-empted, or is not this turn's.

    Raises:
        TurnCancelledError: Someone cancelled the turn.
        ContentRejectedError: The API refused the conversation, so this client is of no more use.
        SetupError: The CLI runs no hooks.
        ClaudeSDKError: The CLI died.
    """
    harness = harness_of(client.options)
    if not harness or not (live := harness.runner.current) or live is not turn:
        raise InvalidInputError(
            "run_turn takes a turn once, inside `async with inbox.turn()`, on a client whose "
            "options came from with_steering with that same inbox object."
        )
    driver = Driver(harness, live)
    task = live.drive(lambda: driver.run_on(client))
    async for message in harness.backlog.until(task):
        if every_result or not isinstance(message, ResultMessage):
            yield message
    if driver.result and not every_result:
        yield driver.result
    driver.raise_if_unfit(task.result())
    live.raise_if_cancelled()


class Driver:
    """Gives the CLI a turn's prompt, and cuts its requests when the turn says so."""

    def __init__(self, harness: Harness, turn: LiveTurn) -> None:
        self._harness, self._turn = harness, turn
        self._stream = TurnStream(turn, harness.runner, harness.tools, self._requested)
        self._unfit: SetupError | None = None

    @property
    def result(self) -> ResultMessage | None:
        return self._stream.result

    def raise_if_unfit(self, ending: Ending) -> None:
        """Raise if no further turn can run on this connection."""
        if self._unfit:
            raise self._unfit
        if ending.outcome == "rejected":
            raise ContentRejectedError(ending.detail)

    async def run_on(self, client: ClaudeSDKClient) -> Ending:
        try:
            link, same = await self._harness.link_for(client)
        except SetupError as error:
            self._unfit = error
            return Ending("stopped", str(error), intact=False)
        if self._turn.opening.leans_on_history and not same:
            return Ending("stopped", "its client was replaced", intact=False)
        return await self.run(link)

    async def run(self, link: Link) -> Ending:
        turn, stream = self._turn, self._stream
        try:
            with link.carrying(stream):
                blocks = []
                if turn.attachments:
                    folder = self._harness.folder
                    blocks = await asyncio.to_thread(files.blocks, turn.attachments, folder)
                # Neither priority joins work that the CLI began by itself.
                priority = "now" if turn.trigger.mode == "now" else "later"
                await self._ask(link, turn.prompt, priority, blocks)
                while (prompt := await turn.next_cut()) is not None:
                    # An interrupt that is not awaited can hit the next turn.
                    await (self._ask(link, prompt, "now") if prompt else link.client.interrupt())
                asked_to_stop = turn.stopping
                await self._wind_down(link)
        finally:
            turn.stop(Ending("cut"))
            await self._outlast_effects()
            self._harness.checks.forget()
        if not stream.result:
            raise link.failure or RuntimeError("The turn ended with no result.")
        ending = stream.ending(stream.result, asked_to_stop, link.bill())
        return replace(ending, outcome="stopped", intact=False) if self._unfit else ending

    async def _ask(
        self, link: Link, text: str, priority: str, blocks: Sequence[files.ContentBlock] = ()
    ) -> None:
        async def prompt() -> AsyncIterator[dict[str, Any]]:
            yield {
                "type": "user",
                "message": {"role": "user", "content": [*blocks, {"type": "text", "text": text}]},
                "parent_tool_use_id": None,
                "uuid": uuid,
                "priority": priority,
            }

        if link.failure:
            raise link.failure
        uuid = self._stream.next_prompt()
        self._harness.hooks.expect(text)
        await link.client.query(prompt())

    def _requested(self) -> None:
        """A request with no UserPromptSubmit before it: this CLI runs no hooks after all."""
        if not self._harness.hooks.bound and not self._unfit:
            self._unfit = self._harness.refuse()
            self._turn.signal(Signal.PROMPT_TAKEN)
            self._turn.stop(Ending("stopped", str(self._unfit), intact=False))

    async def _wind_down(self, link: Link) -> None:
        """A reply's calls can start after a budget result, and a background agent's after any."""
        turn, result = self._turn, self._stream.result
        turn.stop(Ending("cut"))
        if result and result.deferred_tool_use:
            turn.close_call(result.deferred_tool_use.id, "denied", "deferred by the host")
        await turn.rest(unless=lambda: link.failure is not None)

    async def _outlast_effects(self) -> None:
        """In-process tools outlive a CLI that died. Closing the client would cut them."""
        turn = self._turn

        async def outlast(call_id: str) -> None:
            if ended := await self._harness.followed.result(call_id):
                text = protocol.result_text(ended[1])
                turn.close_call(call_id, protocol.failure(text) if ended[0] else "ok", text)

        await asyncio.gather(*(outlast(c.call_id) for c in turn.flight.running if c.side_effects))
        result = self._stream.result
        denied = {denial["tool_use_id"] for denial in (result and result.permission_denials) or ()}
        for call_id, text in turn.flight.stopped.items():
            turn.close_call(call_id, "denied" if call_id in denied else "cut", text)
