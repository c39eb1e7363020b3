"""Commands that act on a desk without the model."""

import click

from midturn.base.errors import InvalidInputError
from midturn.base.validation import keyword
from midturn.cli.common import Output, desk_command, sender_option
from midturn.cli.timeline import describe_call
from midturn.inbox.inbox import SteeringInbox

reason_option = click.option("--reason", default="", help="Recorded, and given to the host.")


async def _done(inbox: SteeringInbox, out: Output, what: str) -> None:
    desk = await inbox.overview()
    running = (f"  still running: {describe_call(c.tool_name, c.input)}" for c in desk.in_flight)
    out.show(desk, what, *running)


@desk_command()
@reason_option
@sender_option
async def cancel(inbox: SteeringInbox, out: Output, reason: str, sender: str) -> None:
    """End the running turn as soon as no side effect runs."""
    await inbox.cancel(reason=reason, sender=sender)
    await _done(inbox, out, "cancelled")


@desk_command()
@sender_option
async def pause(inbox: SteeringInbox, out: Output, sender: str) -> None:
    """Hold every call, and start no turn."""
    await inbox.pause(sender=sender)
    await _done(inbox, out, "paused")


@desk_command()
@reason_option
@sender_option
async def halt(inbox: SteeringInbox, out: Output, reason: str, sender: str) -> None:
    """Pause and cancel."""
    await inbox.halt(reason=reason, sender=sender)
    await _done(inbox, out, "halted: nothing new starts until you resume")


@desk_command()
@sender_option
async def resume(inbox: SteeringInbox, out: Output, sender: str) -> None:
    """End a pause, and allow side effects again after an unknown outcome."""
    await inbox.resume(sender=sender)
    await _done(inbox, out, "resumed")


@desk_command()
@click.argument("call")
@sender_option
async def approve(inbox: SteeringInbox, out: Output, call: str, sender: str) -> None:
    """Let a call that waits for approval run."""
    await inbox.approve(call, sender=sender)
    await _done(inbox, out, "approved")


@desk_command()
@click.argument("call")
@sender_option
async def reject(inbox: SteeringInbox, out: Output, call: str, sender: str) -> None:
    """Deny a call that waits for approval."""
    await inbox.reject(call, sender=sender)
    await _done(inbox, out, "rejected")


@desk_command(creates=True)
@click.argument("settings", nargs=-1, metavar="[NAME=VALUE]...")
@sender_option
async def configure(inbox: SteeringInbox, out: Output, settings: list[str], sender: str) -> None:
    """Change a desk's settings, and print them all."""
    pairs = [setting.partition("=") for setting in settings]
    chosen = {str(keyword(name)): value.strip() for name, _, value in pairs}
    if "sender" in chosen or not all(equals for _, equals, _ in pairs):
        raise InvalidInputError("A setting is NAME=VALUE, such as timezone=Asia/Kolkata.")
    await inbox.configure(sender=sender, **chosen)
    now = (await inbox.overview()).settings
    out.show(now, *(f"{name}={value}" for name, value in now))
