"""Desks, holds and messages as lines for a person. `Output` makes them safe for a terminal."""

from collections.abc import Iterator

from midturn.cli.timeline import because, clock, describe_call, quoted, short
from midturn.values.views import Hold, Overview, Status


def status_lines(status: Status) -> Iterator[str]:
    yield f"{status.trigger_id} {status.state}: {status.sender} {short(status.text)}"
    if status.edited_by:
        yield f"  edited by {status.edited_by}"
    for file in status.attachments:
        yield f"  attached: {file.get('name', file['media_type'])}, {file['size']:,} bytes"
    if status.transcript:
        yield f"  transcript: {short(status.transcript, 500)}"
    output = None if status.output is None else quoted(status.output)
    for text in (status.reason, status.reply, output):
        yield from (f"  {line}" for line in (text or "").splitlines())


def hold_line(hold: Hold) -> str:
    scope = " on all desks" if hold.floor else ""
    return f"{hold.id} {hold.kind}{scope} by {hold.by}{because(hold.reason)}"


def call_lines(desk: Overview) -> Iterator[str]:
    """The calls that run, and those that need a person."""
    calls = {
        "running": desk.in_flight,
        "outcome unknown": desk.unknown,
        "needs approval": [approval.call for approval in desk.approvals],
    }
    for state, some in calls.items():
        yield from (f"{c.call_id} {state}: {describe_call(c.tool_name, c.input)}" for c in some)
    for asked in desk.questions:
        for question in asked.questions:
            options = " / ".join(option["label"] for option in question.get("options", []))
            yield f"{asked.call_id} needs an answer: {question['question']} ({options})"


def own_lines(desk: Overview) -> Iterator[str]:
    """What a list of all desks says under one of them."""
    yield from (hold_line(hold) for hold in desk.holds if not hold.floor)
    yield from call_lines(desk)


def headline(desk: Overview) -> str:
    doing = "paused" if desk.paused else f"in turn {desk.turn}" if desk.turn else "idle"
    line = f"{desk.desk}: {doing}; runner: {desk.runner or 'none'}; {len(desk.pending)} unread"
    if desk.cost_today_usd:
        line += f"; ${desk.cost_today_usd:.2f} today"
    return f"{line}; {desk.reason}" if desk.reason else line


def desk_lines(desk: Overview) -> Iterator[str]:
    zone = desk.settings.timezone
    yield headline(desk)
    yield from map(hold_line, desk.holds)
    yield from call_lines(desk)
    for pin in desk.pins:
        until = f" until {clock(pin.expires_at, zone)}" if pin.expires_at else ""
        yield f"pin {quoted(pin.replaces)} by {pin.sender}{until}: {quoted(pin.text)}"
    for waiting in desk.pending:
        yield from status_lines(waiting)
