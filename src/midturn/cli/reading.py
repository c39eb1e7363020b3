"""Commands for watching and auditing."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from typing import TextIO
from zoneinfo import ZoneInfo

import click

from midturn import audit as auditing
from midturn.audit import Audit, Delivery, Instruction, Order, Summary
from midturn.base.errors import InvalidInputError, LogDamagedError
from midturn.bus.bus import EventBus, logs_of
from midturn.cli.common import Output, db_option, desk_command, json_option, run, sender_option
from midturn.cli.timeline import Timeline, clock, describe_call, short, status_lines
from midturn.inbox.inbox import SteeringInbox

EXPORTS = {"cloudevents": auditing.write_cloudevents, "csv": auditing.write_csv}
LONG_LOG = 20_000


@click.command()
@db_option
@json_option
def desks(db: str, as_json: bool) -> None:
    """List the desks."""

    async def work() -> None:
        async with EventBus(db, create=False) as bus:
            names = await bus.desks()
        Output(as_json).show(names, *names)

    run(work(), as_json)


@desk_command()
@click.argument("message", required=False)
async def status(inbox: SteeringInbox, out: Output, message: str | None) -> None:
    """Show what a desk is doing, or how far one MESSAGE got."""
    if message:
        found = await inbox.status(message)
        return out.show(found, *status_lines(found))
    desk = await inbox.overview()
    doing = "paused" if desk.paused else f"in turn {desk.turn}" if desk.turn else "idle"
    calls = {
        "running": desk.in_flight,
        "outcome unknown": desk.unknown,
        "needs approval": [approval.call for approval in desk.approvals],
    }
    return out.show(
        desk,
        f"{desk.desk}: {doing}; runner: {desk.runner or 'none alive'}; {len(desk.pending)} unread",
        *(
            f"{c.call_id} {what}: {describe_call(c.tool_name, c.input)}"
            for what, some in calls.items()
            for c in some
        ),
        *(line for waiting in desk.pending for line in status_lines(waiting)),
    )


@desk_command()
@click.option("--after", type=click.IntRange(0, 2**62), default=0, metavar="SEQ")
@click.option("--follow", "-f", is_flag=True, help="Go on printing events as they happen.")
async def events(inbox: SteeringInbox, out: Output, after: int, follow: bool) -> None:
    """Print a desk's events."""
    timeline = Timeline((await inbox.overview()).settings.timezone)
    async for event in (inbox.bus.subscribe if follow else inbox.bus.replay)(inbox.name, after):
        out.show(event, "" if out.as_json else f"{event.seq:>6}  {timeline.line(event)}")


@desk_command()
@click.option("--head", metavar="SEQ:HASH", help="Also check a head that an earlier audit printed.")
@click.option("--export", type=click.Choice(list(EXPORTS), case_sensitive=False))
@click.option(
    "--output", "-o", metavar="FILE", help="Export to a file, and print only the summary."
)
async def audit(
    inbox: SteeringInbox, out: Output, head: str | None, export: str | None, output: str | None
) -> int:
    """Say what the model had read at each order, and verify the log.

    With --export, write the events in place of the findings. They are verified all the same.
    """
    if output and not export:
        raise InvalidInputError("--output needs --export.")
    findings, reach = Audit(head), await logs_of(inbox.bus).store.head(inbox.name)
    zone = await _zone(inbox)
    to_screen = not output and sys.stdout.isatty()
    with ExitStack() as stack:
        write = EXPORTS[export](stack.enter_context(_open(output, export))) if export else None
        hidden = reach < LONG_LOG or to_screen or not sys.stderr.isatty()
        bar = stack.enter_context(
            click.progressbar(length=reach, file=sys.stderr, hidden=hidden, update_min_steps=1000)
        )
        async for event in inbox.bus.replay(inbox.name):
            finding = findings.feed(event)
            if write:
                write(event)
            elif finding:
                out.show(finding, *_lines(finding, zone))
            bar.update(1)
    *running, summary = findings.finish(reach)
    assert isinstance(summary, Summary)
    out.to_stderr = bool(export and not output)
    for last in [summary] if export else [*running, summary]:
        out.show(last, *_lines(last, zone))
    return int(bool(summary.faults))


async def _zone(inbox: SteeringInbox) -> str | None:
    """An audit must also run on a log that is too damaged to fold."""
    try:
        return (await logs_of(inbox.bus).journal(inbox.name).refresh()).settings.get("timezone")
    except (LogDamagedError, LookupError, TypeError, ValueError):
        return None


def _open(path: str | None, export: str) -> TextIO:
    encoding = "utf-8-sig" if path and export == "csv" else "utf-8"  # Excel needs the mark
    try:
        if path:
            return open(path, "x", encoding=encoding, newline="", opener=_private)
        return open(sys.stdout.fileno(), "w", encoding=encoding, newline="", closefd=False)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _lines(finding: Order | Delivery | Summary, zone: str | None) -> Iterator[str]:
    def said(m: Instruction) -> str:
        return f"{m.sender}: {short(m.text)} ({m.trigger_id})"

    match finding:
        case Delivery():
            at = clock(finding.message.received_at, zone)
            yield f"{at}  message  {said(finding.message)}, read after {finding.seconds:.3f} s"
        case Order():
            call = describe_call(finding.tool_name, finding.input)
            detail = finding.detail and f" {short(finding.detail)}"
            yield f"{clock(finding.at, zone)}  order    {call}: {finding.outcome}{detail}"
            yield from (f"    had read     {said(m)}" for m in finding.had_read)
            yield from (f"    was waiting  {said(m)}" for m in finding.waiting)
        case Summary():
            states = ", ".join(f"{n:,} {state}" for state, n in finding.final_states.items())
            yield f"{finding.events:,} events. Final states: {states or 'none'}."
            if finding.median_seconds is not None:
                median, slowest = finding.median_seconds, finding.max_seconds
                yield f"Delivery: median {median:.3f} s, slowest {slowest:.3f} s."
            yield from (f"No final state: {said(m)}" for m in finding.unfinished)
            yield from (f"FAULT: {fault}." for fault in finding.faults)
            if not finding.faults:
                yield f"The hash chain holds. Keep this head elsewhere: {finding.head}"


@desk_command()
@click.option(
    "--before",
    required=True,
    type=lambda text: datetime.fromisoformat(text.strip().upper()),
    metavar="YYYY-MM-DD",
    help="An ISO date or time, in the desk's zone unless it has an offset.",
)
@sender_option
async def prune(inbox: SteeringInbox, out: Output, before: datetime, sender: str) -> None:
    """Delete settled history. What remains still verifies."""
    if before.tzinfo is None:
        zone = (await inbox.overview()).settings.timezone
        before = before.replace(tzinfo=ZoneInfo(zone)) if zone else before.astimezone()
    dropped = await auditing.prune(inbox.bus, inbox.name, before, sender=sender)
    out.show({"dropped": dropped}, f"dropped {dropped:,} events")
