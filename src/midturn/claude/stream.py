"""One turn's part of the CLI's stream, translated into the turn's signals."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    Message,
    RateLimitEvent,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    ToolResultBlock,
    UserMessage,
)

from midturn.claude.endings import ending_of
from midturn.hooks.protocol import result_text, unclosed
from midturn.hooks.tools import ToolPolicy
from midturn.rules import handover
from midturn.rules.finalizer import Ending
from midturn.turn.lifecycle import Signal
from midturn.turn.runner import Runner
from midturn.turn.turn import LiveTurn
from midturn.values.calls import ToolCall
from midturn.values.payloads import TokenCounts

SYNTHETIC = "<synthetic>"
"""The model's name on a message that the CLI wrote itself."""


class TurnStream:
    def __init__(
        self, turn: LiveTurn, runner: Runner, tools: ToolPolicy, on_request: Callable[[], None]
    ) -> None:
        self.turn, self._runner, self._tools, self._on_request = turn, runner, tools, on_request
        self.is_probe = bool(turn.logged and turn.logged.probe)
        self.result: ResultMessage | None = None
        self._prompts: list[str] = []
        self._ours = False
        """Whether the stream is now about one of those prompts."""
        self._last: AssistantMessage | UserMessage | None = None
        self._results: list[ResultMessage] = []
        self._reset_at: datetime | None = None

    @property
    def speaking(self) -> bool:
        return self._ours

    def next_prompt(self) -> str:
        """A new id for each prompt, since the CLI skips one that it has answered."""
        self._prompts.append(str(uuid.uuid4()))
        self.result = None
        return self._prompts[-1]

    def _is_for_prompt(self, uuids: list[str] | None) -> bool:
        return bool(self._prompts) and self._prompts[-1] in (uuids or ())

    def follow(self, message: Message) -> None:
        match message:
            case SystemMessage():
                self._system(message.subtype, message.data)
            case StreamEvent() if self._ours and not message.parent_tool_use_id:
                self._streamed(message.event)
            case AssistantMessage() | UserMessage():
                self._entry(message)
            case RateLimitEvent(rate_limit_info=info) if (
                info.status == "rejected" and info.resets_at
            ):
                self._reset_at = datetime.fromtimestamp(info.resets_at, UTC)
            case ResultMessage() if set(self._prompts) & set(message.user_message_uuids or ()):
                self._ours = False
                self._results.append(message)
                if self._is_for_prompt(message.user_message_uuids):
                    self.result = message
                    self.turn.signal(Signal.RESULT)

    def _system(self, subtype: str, data: dict[str, Any]) -> None:
        if data.get("status") == "requesting":
            uuids = data.get("user_message_uuids")
            self._ours = bool(set(self._prompts) & set(uuids or ()))
            if self._is_for_prompt(uuids):
                self._on_request()
                self.turn.signal(Signal.REQUEST_SENT)
        elif subtype == "compact_boundary" and self._ours:  # the request follows, unannounced
            self.turn.signal(Signal.REQUEST_SENT)
        elif subtype == "api_retry" and self._ours:
            self.turn.flight.written()
            cause = f"{data.get('error_status') or 'no answer'}, {data.get('error')}"
            self._runner.stall(f"the API failed ({cause}), and is being tried again", retrying=True)

    def _streamed(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "message_start", "message": answer}:
                self.turn.signal(Signal.MODEL_ANSWERED, model=answer.get("model"))
            case {"type": "content_block_start", "content_block": {"type": "tool_use"} as block}:
                name = block["name"]
                self.turn.writing(ToolCall(block["id"], name, {}, self._tools.side_effects(name)))
            case {"type": "content_block_stop"}:
                self.turn.flight.written()

    def _entry(self, message: AssistantMessage | UserMessage) -> None:
        for block in message.content:
            if isinstance(block, ToolResultBlock):
                self._result(block.tool_use_id, result_text(block.content))
        if not self._ours or message.parent_tool_use_id:
            return
        self._last = message
        if isinstance(message, AssistantMessage) and message.model != SYNTHETIC:
            self.turn.signal(Signal.MODEL_ANSWERED, model=message.model)  # if it was not streamed
        elif isinstance(message, AssistantMessage) and "and was removed" in str(message.content):
            self._file_dropped()

    def _result(self, call_id: str, text: str) -> None:
        self.turn.saw_result(call_id, text)
        if unclosed(text) == "cut":  # no hook will follow, and the model may go on at once
            self.turn.close_call(call_id, "cut", text)

    def _file_dropped(self) -> None:
        """The CLI does not say which file, so of several messages each must be tried alone."""
        why, messages = "the API could not process it", self._runner.journal.state.messages
        with_files = [
            i for i in self.turn.in_request if i in messages and messages[i].visible_files
        ]
        if len(with_files) == 1:
            self._runner.recorder.note(
                partial(handover.lose_file, trigger_id=with_files[0], why=why)
            )
        elif with_files:
            self.turn.spoil(Ending("rejected", f"a file was dropped: {why}", intact=False))

    def ending(self, result: ResultMessage, asked_to_stop: Ending | None, cost: float) -> Ending:
        last = self._last
        error = last.error if isinstance(last, AssistantMessage) else None
        return replace(
            ending_of(result, error, asked_to_stop),
            session_id=result.session_id,
            entry_id=last.uuid if last else None,
            retry_at=self._reset_at,
            cost_usd=round(cost, 9),
            usage=TokenCounts(
                input_tokens=self._tokens("input_tokens"),
                output_tokens=self._tokens("output_tokens"),
                cache_read_input_tokens=self._tokens("cache_read_input_tokens"),
                cache_creation_input_tokens=self._tokens("cache_creation_input_tokens"),
            ),
        )

    def _tokens(self, kind: str) -> int:
        return sum((result.usage or {}).get(kind) or 0 for result in self._results)
