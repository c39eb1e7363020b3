"""A desk's state as its users are shown it."""

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import NamedTuple

from midturn.rules import gate, waiting
from midturn.rules.draft import Draft
from midturn.rules.state import DeskState, Message
from midturn.values.views import Overview, Status


class Situation(NamedTuple):
    """A desk, and what its own log cannot say about it."""

    draft: Draft
    """It shows the floor's holds, which the desk may not have copied yet."""
    runner: str | None
    reason: str | None


def situation(d: Draft, floor: DeskState, living: Container[str], workers: int) -> Situation:
    if not floor.holds.keys() <= d.desk.holds.keys():
        d.desk = replace(d.desk, holds=floor.holds | d.desk.holds)
    runner = d.desk.owner if d.desk.owner in living else None
    return Situation(d, runner, waiting.of_desk(d, served=bool(runner or workers)))


def status(message: Message, reason: str | None) -> Status:
    return Status(
        trigger_id=message.trigger_id,
        seq=message.seq,
        state=message.state,
        reason=reason,
        text=message.text,
        transcript=message.transcript,
        sender=message.sender,
        source=message.source,
        edited_by=message.editors[-1] if message.editors else None,
        mode=message.mode,
        priority=message.priority,
        created_at=message.created_at,
        not_before=message.not_before,
        expires_at=message.expires_at,
        replaces=message.replaces,
        attachments=[file.described() for file in message.files],
        metadata=message.metadata,
    )


def open_statuses(of: Situation, messages: Iterable[Message]) -> list[Status]:
    reason = waiting.of_messages(of.draft, of.reason)
    return [status(message, reason(message)) for message in messages]


def overview(of: Situation) -> Overview:
    """Approvals and questions are left out once a timeout or a newer steer has doomed them."""
    d, desk = of.draft, of.draft.desk
    return Overview(
        desk=desk.name,
        seq=desk.seq,
        runner=of.runner,
        turn=desk.turn_id,
        paused=desk.paused,
        holds=list(desk.holds.values()),
        has_work=desk.has_work,
        reason=of.reason,
        trouble=desk.trouble,
        pending=open_statuses(of, desk.having("waiting", "handed")),
        pins=open_statuses(of, desk.pins),
        in_flight=list(desk.calls.values()),
        unknown=list(desk.unknown.values()),
        approvals=[
            a
            for a in desk.approvals.values()
            if a.approved is None and not gate.objection(d, a.call)
        ],
        questions=[
            q for q in desk.questions.values() if not q.answers and not gate.objection(d, q.call)
        ],
        cost_today_usd=desk.cost_on(d.now),
        settings=d.settings,
    )
