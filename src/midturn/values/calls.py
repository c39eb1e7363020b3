"""Tool calls, and what they can wait for."""

import json
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Self

from midturn.values.payloads import CallInfo, Json

ASK = "AskUserQuestion"
"""The tool by which the model asks its users."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call by the main agent or, with an `agent_id`, by a subagent."""

    call_id: str
    tool_name: str
    input: Json
    side_effects: bool = True
    agent_id: str | None = None

    @classmethod
    def of(cls, p: CallInfo) -> Self:
        """The call that an event's payload describes."""
        return cls(p["call_id"], p["tool_name"], p["input"], p["side_effects"], p["agent_id"])

    @property
    def fingerprint(self) -> str:
        """The same for two calls to one tool with one input."""
        return sha256(json.dumps([self.tool_name, self.input], sort_keys=True).encode()).hexdigest()

    def described(self) -> CallInfo:
        """The call as events show it."""
        return CallInfo(
            call_id=self.call_id,
            tool_name=self.tool_name,
            input=self.input,
            side_effects=self.side_effects,
            agent_id=self.agent_id,
        )


@dataclass(frozen=True, slots=True)
class Approval:
    """A call that needs a person's yes before `expires_at`."""

    call: ToolCall
    expires_at: datetime
    approved: bool | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True)
class OpenQuestion:
    """What the model has asked its users, to be answered before `expires_at`."""

    call_id: str
    questions: list[Json]
    expires_at: datetime
    agent_id: str | None = None
    answers: dict[str, str] | None = None

    @property
    def call(self) -> ToolCall:
        return ToolCall(self.call_id, ASK, {"questions": self.questions}, False, self.agent_id)
