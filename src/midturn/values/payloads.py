"""The payload of each kind of event. `docs/events.md` says what the keys mean.

A key is `NotRequired` if it applies only sometimes, or if logs of format 1 lack it. Times are
ISO 8601 text with an offset.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

Json = dict[str, Any]
Mode = Literal["steer", "now", "note", "follow_up"]
StoredMode = Literal[Mode, "pin"]
DeliveryMode = Literal["all", "one_at_a_time"]
FinalState = Literal[
    "answered", "retracted", "expired", "cancelled", "interrupted", "failed", "taken"
]
MessageState = Literal["waiting", "handed", "delivered", FinalState]
Carrier = Literal["prompt", "hook"]
HoldKind = Literal["pause", "halt"]
RecapDetail = Literal["news", "effects", "everything", "outline"]
Probe = Literal["conversation", "new_conversation"]
CallOutcome = Literal["ok", "error", "denied", "withdrawn", "cut", "unknown"]
BlockReason = Literal[
    "unread",
    "stale_agent",
    "cancelled",
    "turn_ended",
    "unknown_outcome",
    "repeat",
    "rejected",
    "not_approved",
    "not_answered",
    "background",
    "setup",
    "host",
]
TurnOutcome = Literal[
    "completed",  # the model gave its reply
    "cut",  # ended early so that the next turn can bring a message in, and go on with the work
    "cancelled",
    "halted",  # by a limit, or by the host
    "api_error",  # one that no message is to blame for, such as 429, 500 or 401
    "rejected",  # the API refused the request's content
    "crashed",  # the CLI, the host's code or the whole runner
    "stopped",  # the runner drained, or asked no model
]


# Parts


class Address(TypedDict):
    """What events repeat about a message, so that a frontend can route them."""

    trigger_id: str
    sender: str
    source: str
    metadata: Json


class FileInfo(TypedDict):
    media_type: str
    size: int
    sha256: str
    name: NotRequired[str]


class CallInfo(TypedDict):
    call_id: str
    tool_name: str
    input: Json
    side_effects: bool
    agent_id: str | None


class CallInFlight(CallInfo):
    input_seq: NotRequired[int]
    """Set if the input is long: `input` is then empty, and the event of this seq has it."""


class JudgedCall(CallInfo):
    had_read: list[str]
    had_read_earlier: NotRequired[int]
    """How many more it had read. They are left out because an earlier call lists them."""
    model: NotRequired[str | None]


class TokenCounts(TypedDict):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int


# About a message


class Received(Address):
    text: str
    mode: StoredMode
    key: str | None
    attachments: list[FileInfo]
    created_at: str
    expires_in: float | None
    delivery: DeliveryMode
    into_trigger_id: str | None
    in_flight: list[CallInFlight]
    traceparent: str | None
    not_before: NotRequired[str]
    replaces: NotRequired[str]
    """Its topic. For a pin, that is the pin's key."""


class Due(Address):
    """The time `not_before` has come."""

    into_trigger_id: str | None


class Edited(Address):
    text: str
    by: str


class Prioritized(Address):
    priority: int
    by: str


class Transcribed(Address):
    transcript: str


class Handed(TypedDict):
    messages: list[Address]
    text: str
    via: Carrier
    turn: str | None
    ends_cut: bool
    quoted_again: NotRequired[list[str]]
    """Messages that the model had read, and that its conversation had lost."""


class Delivered(Address):
    turn: str | None


class Requeued(Address):
    in_conversation: bool
    suspect: bool
    strikes: int


class Steering(Address):
    into_trigger_id: str | None
    delivered: bool


class Reply(TypedDict):
    text: str
    turn: str
    messages: list[Address]
    output: NotRequired[Any]


class Settled(Address):
    state: FinalState
    reason: str | None
    was_handed: bool
    by: NotRequired[str]
    reply_seq: NotRequired[int]


# About a turn


class TurnStarted(TypedDict):
    trigger_id: str
    runner: str | None
    quotes_past: bool
    probe: NotRequired[bool]
    """It holds no message, and only finds out whether the API accepts the conversation."""
    context: NotRequired[str]
    system_prompt_sha256: NotRequired[str]


class Said(TypedDict):
    text: str
    turn: str | None
    """None for what the agent says in work that the CLI began by itself."""
    block_id: str
    """That of the deltas which this event replaces."""
    continues: bool
    """It goes on from the last block with no break, as after `max_tokens`."""


class CancelRequested(TypedDict):
    turn: str | None
    reason: str
    by: str


class AgentStarted(TypedDict):
    agent_id: str
    had_read: list[str]


class Starved(TypedDict):
    turn: str
    blocked_rounds: int
    unread: list[str]


class Compacted(TypedDict):
    turn: str | None
    trigger: str


class TurnEnded(TypedDict):
    trigger_id: str
    outcome: TurnOutcome
    detail: str
    retry_at: str | None
    session_id: str | None
    entry_id: str | None
    """Set if the conversation can be resumed at the end of this turn."""
    probe_next: NotRequired[Probe | None]
    model: NotRequired[str | None]
    usage: NotRequired[TokenCounts | None]
    cost_usd: NotRequired[float | None]


# About a call


class ApprovalRequested(CallInfo):
    expires_at: str


class ApprovalSettled(TypedDict):
    call_id: str
    approved: bool
    by: str
    reason: NotRequired[str]


class Question(CallInfo):
    questions: list[Json]
    expires_at: str


class QuestionAnswered(TypedDict):
    call_id: str
    answers: dict[str, str]
    by: str


class ToolStarted(JudgedCall):
    turn: str | None
    round: NotRequired[int]
    informed_to: NotRequired[int]
    """It was planned with the results that the log held at this seq."""


class ToolBlocked(JudgedCall):
    reason: BlockReason
    unread: list[str]
    round: int
    blocked_rounds: int
    detail: NotRequired[str]
    """The words of the host or the person who refused it."""


class ToolEnded(CallInfo):
    outcome: CallOutcome
    result: str
    clipped: NotRequired[bool]


class Reconciled(CallInfo):
    result: str
    by: str
    clipped: NotRequired[bool]


# About the desk


class Configured(TypedDict):
    settings: Json
    by: str


class Paused(TypedDict):
    """A hold was placed."""

    by: str
    hold_id: NotRequired[str]
    hold_kind: NotRequired[HoldKind]
    reason: NotRequired[str]
    floor: NotRequired[bool]


class Resumed(TypedDict):
    """A hold was lifted. In format 1 there is no `hold_id`, and it lifted all."""

    by: str
    accepted_unknown: list[str]
    hold_id: NotRequired[str]


class Stalled(TypedDict):
    """Why the desk cannot work, or None once it can."""

    reason: str | None
    retrying: NotRequired[bool]
    """The running turn's request has failed, and the CLI is sending it again."""


class Claimed(TypedDict):
    runner: str
    previous: str | None


class Released(TypedDict):
    runner: str


class Rewound(TypedDict):
    after: int
    detail: RecapDetail


class ConversationStarted(TypedDict):
    by: str
    reason: str


class Recorded(TypedDict):
    name: str
    payload: Json
    by: str


class Pruned(TypedDict):
    through: int
    hash: str
    by: str
    state: NotRequired[str]
    """A snapshot of the desk just before this event, from which the rest of the log folds."""
    carried: NotRequired[list[str]]
    """The bodies of dropped events about the pins and holds that stood at the cut."""


class Erased(TypedDict):
    through: int
    hash: str
    by: str
