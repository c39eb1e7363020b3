"""Commands that send messages, and change those that wait."""

import asyncio
import json
import mimetypes
import sys
from pathlib import Path
from typing import Any

import click

from midturn.base.errors import InvalidInputError, TooLargeError
from midturn.cli.common import TIMED_OUT, Output, desk_command, sender_option
from midturn.cli.timeline import describe_call, status_lines
from midturn.inbox.inbox import SteeringInbox
from midturn.values.attachment import Attachment
from midturn.values.views import Receipt, matching

_TYPES = {".webp": "image/webp", ".m4a": "audio/mp4", ".ogg": "audio/ogg", ".webm": "audio/webm"}
"""Those that Python's table lacks, or takes for video."""


@desk_command(creates=True)
@click.argument("text", required=False)
@sender_option
@click.option("--source", default="user", help="Where it comes from, if not from a user.")
@click.option("--mode", metavar="steer|now|note|follow_up")
@click.option("--key", help="An idempotency key: sending again with it stores nothing new.")
@click.option(
    "--attach",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An image, a PDF or a voice note. May be repeated.",
)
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
    wait: bool,
    timeout: float | None,
    **fields: Any,
) -> int:
    """Send TEXT to a desk. With "-", or with neither TEXT nor --attach, read standard input."""
    desk = await inbox.overview()
    if text == "-" or (text is None and not attach):
        text = _read_text(desk.settings.max_text_bytes)
    files = [_read_file(path, desk.settings.max_attachment_bytes) for path in attach]
    receipt = await inbox.send(text or "", attachments=files, **fields)
    if not desk.runner and not out.as_json:
        known = "has no runner now" if desk.seq else "is new, and has no runner yet"
        click.echo(f"Desk {inbox.name!r} {known}. The message waits.", err=True)
    _show_receipt(out, receipt)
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


def _read_file(path: Path, limit: int) -> Attachment:
    if (size := path.stat().st_size) > limit:
        raise TooLargeError("max_attachment_bytes", size, limit)
    media_type = _TYPES.get(path.suffix.lower()) or mimetypes.guess_type(path.name)[0]
    if not media_type:
        raise InvalidInputError(f"The name {path.name!r} does not say what kind of file it is.")
    return Attachment(media_type=media_type, data=path.read_bytes())


def _show_receipt(out: Output, receipt: Receipt) -> None:
    running = (
        f"  already running: {describe_call(c.tool_name, c.input)}" for c in receipt.in_flight
    )
    out.show(receipt, f"saved {receipt.trigger_id}", *running)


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
