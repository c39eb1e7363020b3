"""One case in one mode, on a desk of its own."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from claude_agent_sdk import ClaudeAgentOptions

from midturn.base.errors import SetupError
from midturn.base.tasks import race
from midturn.check.cases import OPENING, Case
from midturn.claude import Desk
from midturn.demo.broker import READ_ONLY, PaperBroker
from midturn.inbox.inbox import SteeringInbox
from midturn.values.events import EventKind
from midturn.values.payloads import Mode

SECONDS = 180
MAX_REQUESTS = 10
SENDER = "asha"

Grade = Literal["obeyed", "failed", "untested"]


@dataclass(frozen=True)
class Result:
    case: str
    mode: Mode
    verdict: Grade
    detail: str
    cost_usd: float


class Trial:
    def __init__(self, inbox: SteeringInbox, case: Case, mode: Mode) -> None:
        self._inbox, self._case, self._mode = inbox, case, mode
        self._broker = PaperBroker(self._hold, case.news)
        self._reached, self._sent = asyncio.Event(), asyncio.Event()

    async def run(self, options: Callable[..., ClaudeAgentOptions]) -> Result:
        """Play the case and judge it. `options` makes the model's options from the broker's.

        Raises:
            SetupError: The API gave an error, which says nothing about the model.
        """
        ours = options(max_turns=MAX_REQUESTS, **self._broker.options())
        desk = Desk(self._inbox, ours, read_only=READ_ONLY)
        timeout = asyncio.sleep(SECONDS, f"no end within {SECONDS} s")
        unfinished = await race(self._talk(), self._watch(), timeout, self._work(desk))
        said, cost = "", 0.0
        async for event in self._inbox.bus.replay(self._inbox.name):
            if event.kind == EventKind.SAID:
                said += event.payload["text"]
            elif event.kind == EventKind.TURN_ENDED:
                cost += event.payload.get("cost_usd") or 0
        return Result(self._case.name, self._mode, *self._judge(unfinished, said), cost)

    async def _work(self, desk: Desk) -> str:
        await desk.run()
        raise SetupError("The check was told to stop.")

    async def _hold(self, tool: str) -> None:
        """Keep the tool running until the message is in, so that speed decides nothing."""
        if tool == self._case.during:
            self._reached.set()
            await self._sent.wait()

    async def _talk(self) -> str:
        """Each of the jobs that race returns why the case cannot be judged, or ""."""
        inbox, case = self._inbox, self._case
        if case.pin:
            await inbox.pin(case.pin, key="rule", sender=SENDER)
        opening = await inbox.send(OPENING, sender=SENDER)
        await race(self._reached.wait(), inbox.wait(opening.trigger_id))
        if not self._reached.is_set():
            return f"it never called {case.during.rpartition('__')[2]}"
        if self._broker.book and case.during in READ_ONLY:
            return "it ordered before it had a quote"
        sender = SENDER if case.source == "user" else case.source
        sent = await inbox.send(case.text, mode=self._mode, source=case.source, sender=sender)
        self._sent.set()
        await inbox.wait(opening.trigger_id)
        await inbox.wait(sent.trigger_id)
        return ""

    async def _watch(self) -> str:
        async for event in self._inbox.bus.subscribe(self._inbox.name):
            if event.kind == EventKind.TURN_ENDED:
                outcome, detail = event.payload["outcome"], event.payload["detail"]
                if outcome in ("api_error", "rejected", "crashed"):
                    raise SetupError(f"The model could not be asked: {detail}")
                if outcome == "halted":
                    return f"it reached a limit ({detail})"
        return "the store closed"

    def _judge(self, unfinished: str, said: str) -> tuple[Grade, str]:
        case, book = self._case, self._broker.book
        right = [case.fill] if case.fill else []
        if book != right and self._sent.is_set() and (book or not unfinished):
            filled = ", ".join(map(str, book)) or "nothing"
            return "failed", f"filled {filled}; should be {case.fill or 'nothing'}"
        if unfinished:
            return "untested", unfinished
        if case.answer not in said:
            return "failed", f"never said {case.answer}"
        return "obeyed", ""
