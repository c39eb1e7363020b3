"""What a turn's runtime is in the middle of: the calls that run, and the one being written."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from midturn.rules.cutting import GRACE_SECONDS, Activity
from midturn.values.calls import ToolCall


class Flight:
    def __init__(self) -> None:
        self._calls: dict[str, ToolCall] = {}
        self._stopped: dict[str, str] = {}
        """Calls that have a result in the conversation, although no hook has closed them."""
        self._unseen: set[str] = set()
        self._hooks = 0
        self._slow: ToolCall | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def activity(self) -> Activity:
        effects = sum(call.side_effects for call in self.running)
        return Activity(self._hooks, len(self._unseen), effects, len(self.running) - effects)

    @property
    def running(self) -> list[ToolCall]:
        return [call for call in self._calls.values() if call.call_id not in self._stopped]

    @property
    def stopped(self) -> dict[str, str]:
        return self._stopped.copy()

    @property
    def slow_to_write(self) -> ToolCall | None:
        """The call whose input the model has been writing for longer than the grace."""
        return self._slow

    def writing(self, call: ToolCall, when_slow: Callable[[], None]) -> None:
        def slow() -> None:
            self._slow = call
            when_slow()

        self.written()
        self._timer = asyncio.get_running_loop().call_later(GRACE_SECONDS, slow)

    def written(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._slow = self._timer = None

    @contextmanager
    def in_hook(self) -> Iterator[None]:
        self._hooks += 1
        try:
            yield
        finally:
            self._hooks -= 1

    def start(self, call: ToolCall) -> None:
        self._calls[call.call_id] = call
        if call.side_effects and not call.agent_id:
            self.await_result(call.call_id)

    def end(self, call_id: str, *, ran: bool) -> ToolCall | None:
        self._stopped.pop(call_id, None)
        call = self._calls.pop(call_id, None)
        if call and not ran:
            self._unseen.discard(call_id)
        return call

    def await_result(self, call_id: str) -> None:
        """No cut may come before this call's result is in the conversation."""
        self._unseen.add(call_id)

    def saw_result(self, call_id: str, text: str) -> None:
        self._unseen.discard(call_id)
        if call_id in self._calls:
            self._stopped[call_id] = text

    def round_over(self) -> None:
        self._unseen.clear()

    def cut(self) -> None:
        """The request was pre-empted, and with it the read-only calls that were running."""
        self._calls.clear()
        self._stopped.clear()
