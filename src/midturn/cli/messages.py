"""Commands that send messages, and change those that wait."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter

from midturn.base.errors import InvalidInputError, TooLargeError
from midturn.base.validation import parse
from midturn.cli.common import TIMED_OUT, Output, desk_command, sender_option
from midturn.cli.summaries import status_lines
from midturn.cli.timeline import clock, describe_call
from midturn.cli.times import TIME_HELP, moment
from midturn.inbox.inbox import SteeringInbox
from midturn.values.attachment import Attachment
from midturn.values.views import Overview, Receipt, matching


@desk_command(creates=True)
@click.argument("text", required=False)
@sender_option
@click.option("--source", default="user", help="Where it comes from. Any but user needs --mode.")
@click.option("--mode", metavar="steer|now|note|follow_up")
@click.option("--key", help="An idempotency key: sending again with it stores nothing new.")
@click.option(
    "--attach",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file of any type. May be repeated.",
)
@click.option("--encoding", default="utf-8", help="Of attached text, such as windows-1252.")
@click.option("--not-before", metavar="TIME", help=f"Keep it back until then. {TIME_HELP}")
@click.option("--replaces", metavar="TOPIC", help="Replace this source's unread message on TOPIC.")
@click.option("--expires-in", type=float, metavar="SECONDS")
@click.option("--only-into", metavar="TURN", help="Refuse unless this turn is running.")
@click.option("--delivery", metavar="all|one_at_a_time")
@click.option("--metadata", type=json.loads, metavar="JSON")
@click.option("--wait", is_flag=True, help="Wait for its final state, and print the reply.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop waiting after this long.")
async def send(
    inbox: SteeringInbox,
    out: Output,
    text: str | None,
    attach: list[Path],
    encoding: str,
    not_before: str | None,
    wait: bool,
    timeout: float | None,
    **fields: Any,
) -> int:
    """Send TEXT to a desk. With "-", or with neither TEXT nor --attach, read standard input."""
    desk = await inbox.overview()
    if text == "-" or (text is None and not attach):
        text = _read_text(desk.settings.max_text_bytes)
    files = [_read_file(path, desk.settings.max_attachment_bytes, encoding) for path in attach]
    due = None if not_before is None else moment(not_before, desk.settings.timezone)
    receipt = await inbox.send(text or "", attachments=files, not_before=due, **fields)
    _show_receipt(out, receipt, f", due {clock(due, desk.settings.timezone)}" if due else "")
    _warn_if_unattended(desk, out)
    if not wait:
        return 0
    try:
        async with asyncio.timeout(timeout):
            status = await inbox.wait(receipt.trigger_id)
    except TimeoutError:
        status = await inbox.status(receipt.trigger_id)
    out.show(status, *status_lines(status))
    return int(status.state != "answered") if status.final else TIMED_OUT


def _read_text(limit: int) -> str:
    try:
        with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stdin:
            text, more = stdin.read(limit + 1), stdin.read(1)
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"Standard input is not UTF-8 text ({error.reason}).") from None
    return text if more else text.rstrip()  # what was cut short must stay long enough to be refused


def _read_file(path: Path, limit: int, encoding: str) -> Attachment:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    if len(data) > limit:
        size = max(path.stat().st_size, len(data))
        raise TooLargeError("max_attachment_bytes", size, limit, path.name)
    name = os.fsencode(path.name).decode(errors="replace")  # UTF-8, whatever the locale
    fields = {"name": name, "media_type": f";charset={encoding}", "data": data}
    return parse(TypeAdapter(Attachment), fields)


def _warn_if_unattended(desk: Overview, out: Output) -> None:
    if not desk.runner and not out.as_json:
        known = "has no runner now" if desk.seq else "is new, and has no runner yet"
        click.echo(f"Desk {desk.desk!r} {known}. The message waits.", err=True)


def _show_receipt(out: Output, receipt: Receipt, when: str = "") -> None:
    running = (
        f"  already running: {describe_call(c.tool_name, c.input)}" for c in receipt.in_flight
    )
    out.show(receipt, f"saved {receipt.trigger_id}{when}", *running)


@desk_command()
@click.argument("text")
@sender_option
@click.option("--key", help="An idempotency key.")
async def redirect(inbox: SteeringInbox, out: Output, text: str, **fields: Any) -> None:
    """Cancel the turn and send TEXT in its place."""
    _show_receipt(out, await inbox.redirect(text, **fields))


@desk_command()
@click.argument("message")
@click.argument("text")
@sender_option
async def edit(inbox: SteeringInbox, out: Output, message: str, text: str, sender: str) -> None:
    """Replace the text of a message that still waits."""
    await inbox.edit(message, text, sender=sender)
    out.show(await inbox.status(message), f"edited {message}")


@desk_command()
@click.argument("message")
@sender_option
async def retract(inbox: SteeringInbox, out: Output, message: str, sender: str) -> None:
    """Take back a message that still waits."""
    await inbox.retract(message, sender=sender)
    out.show(await inbox.status(message), f"retracted {message}")


@desk_command()
@click.argument("message")
@click.argument("priority", type=int)
@sender_option
async def prioritize(
    inbox: SteeringInbox, out: Output, message: str, priority: int, sender: str
) -> None:
    """Move a follow-up in the queue. Higher goes first."""
    await inbox.prioritize(message, priority, sender=sender)
    out.show(await inbox.status(message), f"{message} has priority {priority}")


@desk_command()
@click.option("--keep", multiple=True, metavar="ID|MODE|SOURCE", help="May be repeated.")
@sender_option
async def discard(inbox: SteeringInbox, out: Output, keep: list[str], sender: str) -> None:
    """Retract every message that still waits, except those to keep."""
    dropped = await inbox.discard(keep=matching(keep), sender=sender)
    out.show({"discarded": dropped}, f"discarded {len(dropped)}")


@desk_command(creates=True)
@click.argument("key")
@click.argument("text")
@click.option("--until", metavar="TIME", help=f"When it ends by itself. {TIME_HELP}")
@sender_option
async def pin(
    inbox: SteeringInbox, out: Output, key: str, text: str, until: str | None, sender: str
) -> None:
    """Give a standing instruction, in place of any other with that KEY."""
    desk = await inbox.overview()
    end = None if until is None else moment(until, desk.settings.timezone)
    receipt = await inbox.pin(text, key=key, until=end, sender=sender)
    _show_receipt(out, receipt, f", until {clock(end, desk.settings.timezone)}" if end else "")
    _warn_if_unattended(desk, out)


@desk_command()
@click.argument("key")
@sender_option
async def unpin(inbox: SteeringInbox, out: Output, key: str, sender: str) -> None:
    """End a standing instruction."""
    await inbox.unpin(key, sender=sender)
    out.show({"unpinned": key}, f"unpinned {key}")


COMMANDS = [send, redirect, edit, retract, prioritize, discard, pin, unpin]
