"""A desk's state as its users are shown it."""

from midturn.rules import gate, waiting
from midturn.rules.draft import Draft
from midturn.rules.state import Message
from midturn.values.views import Overview, Status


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


def open_status(d: Draft, message: Message, desks_reason: str | None) -> Status:
    return status(message, waiting.of_message(d, message, desks_reason))


def overview(d: Draft, seq: int, runner: str | None, reason: str | None) -> Overview:
    """Approvals and questions are left out once a timeout or a newer steer has doomed them."""
    desk = d.desk
    return Overview(
        desk=desk.name,
        seq=seq,
        runner=runner,
        turn=desk.turn_id,
        paused=desk.paused,
        holds=list(desk.holds.values()),
        has_work=desk.has_work,
        reason=reason,
        trouble=desk.trouble,
        pending=[open_status(d, m, reason) for m in desk.having("waiting", "handed")],
        pins=[open_status(d, pin, reason) for pin in desk.pins],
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
