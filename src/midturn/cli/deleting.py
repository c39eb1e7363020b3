"""Commands that delete. Each shows what would go, and then asks or needs `--yes`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import click

from midturn import audit
from midturn.audit import stored
from midturn.base.errors import InvalidInputError
from midturn.cli.common import Output, desk_command, interruptible, sender_option, yes_option
from midturn.cli.timeline import clock, describe_call
from midturn.inbox.inbox import SteeringInbox
from midturn.values.views import Overview


def _date_or_time(text: str) -> datetime:
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text.strip().upper())).year >= 1970:
            return moment
    raise ValueError(f"{text!r} is not a date or time such as 2027-01-31 or 2027-01-31T15:30.")


@desk_command()
@click.option(
    "--before",
    required=True,
    type=_date_or_time,
    metavar="YYYY-MM-DD",
    help="An ISO date or time, in the desk's zone unless it has an offset.",
)
@click.option("--archive", metavar="FILE", help="First write what goes to this new file.")
@yes_option
@sender_option
async def prune(
    inbox: SteeringInbox, out: Output, before: datetime, archive: str | None, yes: bool, sender: str
) -> None:
    """Delete settled history. What remains still verifies."""
    zone = await stored.zone_of(inbox.bus, inbox.name)
    if before.tzinfo is None:
        before = before.replace(tzinfo=ZoneInfo(zone)) if zone else before.astimezone()
    plan, dropped = await audit.preview_prune(inbox.bus, inbox.name, before), 0
    if not (out.as_json and (yes or not plan.events)):
        out.show(plan, *_pruning_lines(plan, zone, archive))
    if plan.events:
        _confirm(yes)
        dropped = await audit.prune(
            inbox.bus, inbox.name, before, sender=sender, archive=archive, through=plan.through
        )
    out.show({"dropped": dropped}, f"dropped {dropped:,} events")


def _pruning_lines(plan: audit.Pruning, zone: str | None, archive: str | None) -> Iterator[str]:
    if plan.until:
        until = clock(plan.until, zone)
        yield f"This deletes events {plan.first_seq} to {plan.through}, up to {until}."
        yield (
            f"Messages: {plan.messages:,}. Orders: {plan.orders:,}. "
            f"Attachments: {plan.attachments:,}. The transcripts of those turns go too."
        )
        yield (
            f"The events and attachments are first written to {archive}."
            if archive
            else "Without --archive, a head kept from these events can never be checked again."
        )
    if plan.spared:
        yield f"Some events that are old enough stay: {plan.spared}."


@desk_command()
@yes_option
@sender_option
async def erase(inbox: SteeringInbox, out: Output, yes: bool, sender: str) -> None:
    """Delete a desk's whole log, its attachments and its transcripts."""
    if not (out.as_json and yes):
        events, desk = await stored.length_of(inbox.bus, inbox.name), await inbox.overview()
        out.show({"events": events, "desk": desk}, *_erasure_lines(events, desk))
    _confirm(yes)
    erasure = await audit.erase(inbox.bus, inbox.name, sender)
    out.show(erasure, f"Erased. Keep this head elsewhere: {erasure.head}")


def _erasure_lines(events: int, desk: Overview) -> Iterator[str]:
    yield f"This deletes desk {desk.desk}, with its settings, attachments and transcripts."
    yield (
        f"Events: {events:,}. Unread messages: {len(desk.pending):,}. "
        f"Pins: {len(desk.pins):,}. Holds: {len(desk.holds):,}."
    )
    if desk.turn and desk.runner:
        yield "Its running turn is halted first, and orders in flight finish."
    lost = [] if desk.runner else [call for call in desk.in_flight if call.side_effects]
    for call in desk.unknown + lost:
        order = describe_call(call.tool_name, call.input)
        yield f"Check this order with the broker first, as its outcome is unknown: {order}"


def _confirm(yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidInputError("Nothing was deleted. Add --yes to go ahead.")
    with interruptible():
        if not click.confirm("Delete it for good?", err=True):
            raise InvalidInputError("Nothing was deleted.")
