"""One call's story, from the log alone."""

from collections import deque
from collections.abc import Callable
from contextlib import aclosing

from midturn.audit import stored
from midturn.audit.chain import Chain
from midturn.audit.findings import Order, Step, Story
from midturn.audit.ledger import Ledger, call_id_of
from midturn.audit.steps import step_of
from midturn.base.errors import InvalidInputError, NotFoundError
from midturn.base.names import desk_name
from midturn.bus.bus import EventBus
from midturn.values import payloads
from midturn.values.events import AnyEvent, EventKind

MAX_STEPS = 5000

_ASKING = (EventKind.APPROVAL_REQUESTED, EventKind.TOOL_STARTED, EventKind.TOOL_BLOCKED)
_FORGETTING = (EventKind.COMPACTED, EventKind.REWOUND, EventKind.CONVERSATION_STARTED)


async def story_of(
    bus: EventBus,
    desk: str,
    call_id: str,
    *,
    head: str | None = None,
    limit: int = MAX_STEPS,
    on_event: Callable[[AnyEvent], object] = bool,
) -> Story:
    """Tell what led to a call and what became of it. It verifies the whole log on the way.

    Args:
        bus: The open store.
        desk: The desk's name.
        call_id: The call, as the desk's report or an event names it.
        head: A head that an earlier audit gave, and that you kept elsewhere.
        limit: How many steps to keep on each side of the call, nearest first. The instructions
            that were under way are given however old they are.
        on_event: Called with each event, to show progress.

    Raises:
        NotFoundError: There is no such desk, or no such call in its log.
    """
    if limit < 1:
        raise InvalidInputError("limit: must be at least 1")
    reach = await stored.reach_of(bus, desk := desk_name(desk))
    chain, teller = Chain(head), _Teller(call_id := call_id.strip(), limit)
    for event in await stored.carried(bus, desk):
        teller.feed(event)
    async with aclosing(stored.with_attachments_checked(bus, desk, chain)) as events:
        async for event in events:
            on_event(event)
            try:
                chain.feed(event)
                teller.feed(event)
            except stored.MALFORMED:
                chain.fault(f"event {event.seq} is not a whole {event.kind} event")
    if not teller.order:
        where = f" from event {chain.first_seq} on" if chain.first_seq > 1 else ""
        raise NotFoundError(f"call in the log{where} with the id", call_id)
    return Story(
        desk=desk,
        timezone=await stored.zone_of(bus, desk) or "UTC",
        order=teller.order,
        system_prompt_sha256=teller.system_prompt,
        steps=[*teller.before, *teller.after],
        same_reply=teller.same_reply,
        reused_at=teller.reused_at,
        steps_left_out=teller.left_out,
        pruned_through=chain.first_seq - 1 if teller.began_at < chain.first_seq else 0,
        head=chain.head,
        faults=chain.faults(reach),
    )


class _Teller:
    """Keeps the current conversation until the call appears, and then follows the call."""

    def __init__(self, call_id: str, limit: int) -> None:
        self._call_id, self._limit = call_id, limit
        self._ledger = Ledger()
        self.order: Order | None = None
        self.system_prompt: str | None = None
        self.before: deque[Step] = deque(maxlen=limit)
        self.after: list[Step] = []
        self.left_out = self.began_at = 0
        self._turn_is_over = self._has_spoken = self._has_forgotten = False
        self.reused_at: int | None = None
        self.same_reply: list[str] = []
        self._replies: dict[str | None, tuple[int, list[str]]] = {}
        """For each agent, the round of its last reply and the calls in it so far."""

    def feed(self, event: AnyEvent) -> None:
        is_ours = call_id_of(event) == self._call_id
        if self._turn_is_over and not is_ours and not self._accepts_outcome(event):
            return
        step = step_of(event, self._ledger.open) if self._is_news(event) else None
        self._ledger.feed(event)
        if not self.order:
            self._lead_up(event)
        if is_ours and not self.reused_at and self._is_another_call(event):
            self.reused_at = event.seq
        if not self.reused_at:
            self._follow(event, is_ours)
        if self.order and event.kind is EventKind.TURN_ENDED:
            self.order.model = self.order.model or event.payload.get("model")
            self._turn_is_over = True
        if step:
            self._keep(step, is_ours)

    def _is_another_call(self, event: AnyEvent) -> bool:
        """One call is judged again only after it was held or withdrawn, and in the same turn."""
        if not self.order or event.kind not in _ASKING:
            return False
        return self._turn_is_over or self.order.outcome not in ("held", "withdrawn")

    def _follow(self, event: AnyEvent, is_ours: bool) -> None:
        if event.kind is EventKind.TOOL_STARTED or event.kind is EventKind.TOOL_BLOCKED:
            self._note_reply(event.payload, event.payload.get("round"))
        if is_ours:
            self.order = self._ledger.advance(self.order, event)

    def _accepts_outcome(self, event: AnyEvent) -> bool:
        """In format 1, that is what `resume` did."""
        return (
            event.kind is EventKind.RESUMED and self._call_id in event.payload["accepted_unknown"]
        )

    def _is_news(self, event: AnyEvent) -> bool:
        """A reply repeats what was said, and a handover the messages, unless there was a gap."""
        match event.kind:
            case EventKind.SAID | EventKind.TURN_STARTED:
                self._has_spoken = event.kind is EventKind.SAID
            case EventKind.REPLY:
                return not self._has_spoken and bool(event.payload["text"])
            case EventKind.HANDED:
                forgotten, self._has_forgotten = self._has_forgotten, False
                return forgotten or bool(event.payload.get("quoted_again"))
        self._has_forgotten |= event.kind in _FORGETTING
        return True

    def _lead_up(self, event: AnyEvent) -> None:
        match event.kind:
            case EventKind.TURN_STARTED:
                self.system_prompt = event.payload.get("system_prompt_sha256")
                self._replies.clear()
            case EventKind.CONVERSATION_STARTED | EventKind.ERASED:
                still_open = [step for step in self.before if step.trigger_id in self._ledger.open]
                self.before = deque(still_open, self._limit)
                self.left_out, self.began_at = 0, event.seq

    def _note_reply(self, call: payloads.CallInfo, round_: int | None) -> None:
        if round_ is None:
            return
        last_round, calls = self._replies.get(call["agent_id"], (round_, []))
        calls = calls if last_round == round_ else []
        self._replies[call["agent_id"]] = round_, calls
        if call["call_id"] == self._call_id:
            self.same_reply = calls  # and those that follow it
        else:
            calls.append(call["call_id"])

    def _keep(self, step: Step, is_ours: bool) -> None:
        if not self.order:
            self.left_out += len(self.before) == self._limit
            self.before.append(step)
        elif (is_ours and not self.reused_at) or len(self.after) < self._limit:
            self.after.append(step)
        else:
            self.left_out += 1
