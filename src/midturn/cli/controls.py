"""Commands that act on a desk without the model."""

import json

import click

from midturn.base.errors import InvalidInputError, NotFoundError
from midturn.base.validation import keyword
from midturn.cli.common import Output, desk_command, sender_option
from midturn.cli.summaries import call_lines, hold_line, own_lines
from midturn.inbox.floor import Floor
from midturn.inbox.inbox import SteeringInbox
from midturn.values.payloads import Json
from midturn.values.views import Overview

reason_option = click.option("--reason", default="", help="Why, for the log and for others.")


async def _done(target: SteeringInbox | Floor, out: Output, what: str) -> None:
    """Say what was done, and what goes on all the same."""
    if not out.as_json:  # first, since a damaged desk can fail what follows
        out.show(None, what)
    view = await target.overview()
    lines = [hold_line(hold) for hold in view.holds]
    if isinstance(view, Overview):
        lines += call_lines(view)
    else:
        lines += [f"{desk.desk}: {line}" for desk in view.desks for line in own_lines(desk)]
    out.show(view, *(f"  {line}" for line in lines))


@desk_command()
@reason_option
@sender_option
async def cancel(inbox: SteeringInbox, out: Output, reason: str, sender: str) -> None:
    """End the running turn as soon as no side effect runs."""
    await inbox.cancel(reason=reason, sender=sender)
    await _done(inbox, out, "cancelled")


@desk_command()
@reason_option
@sender_option
async def pause(inbox: SteeringInbox, out: Output, reason: str, sender: str) -> None:
    """Hold every call, and start no turn, until you resume."""
    await inbox.pause(reason=reason, sender=sender)
    await _done(inbox, out, "paused")


@desk_command(or_floor=True)
@reason_option
@sender_option
async def halt(target: SteeringInbox | Floor, out: Output, reason: str, sender: str) -> None:
    """Cancel the turn and all that waits, and stop work until you resume."""
    await target.halt(reason=reason, sender=sender)
    await _done(target, out, "halted: nothing new starts until you resume")


@desk_command(or_floor=True)
@click.option("--hold", metavar="ID", help="Whoever placed it.  [default: your own]")
@sender_option
async def resume(target: SteeringInbox | Floor, out: Output, hold: str | None, sender: str) -> None:
    """Lift one pause or halt."""
    await target.resume(hold, sender=sender)
    await _done(target, out, "still held" if (await target.overview()).holds else "resumed")


@desk_command()
@click.argument("call")
@sender_option
async def approve(inbox: SteeringInbox, out: Output, call: str, sender: str) -> None:
    """Let a call that waits for approval run."""
    await inbox.approve(call, sender=sender)
    await _done(inbox, out, "approved")


@desk_command()
@click.argument("call")
@click.option("--reason", default="", help="The model is told this.")
@sender_option
async def reject(inbox: SteeringInbox, out: Output, call: str, reason: str, sender: str) -> None:
    """Deny a call that waits for approval."""
    await inbox.reject(call, reason=reason, sender=sender)
    await _done(inbox, out, "rejected")


@desk_command()
@click.argument("call")
@click.argument("result")
@sender_option
async def reconcile(inbox: SteeringInbox, out: Output, call: str, result: str, sender: str) -> None:
    """Record what became of a call whose outcome is unknown."""
    await inbox.reconcile(call, result, sender=sender)
    await _done(inbox, out, "reconciled")


@desk_command()
@click.argument("call")
@click.argument("answers", nargs=-1, required=True, metavar="ANSWER...")
@sender_option
async def answer(
    inbox: SteeringInbox, out: Output, call: str, answers: list[str], sender: str
) -> None:
    """Answer the model's questions, in the order that `status` shows them."""
    waiting = {asked.call_id: asked.questions for asked in (await inbox.overview()).questions}
    if call not in waiting:
        raise NotFoundError("open question", call)
    questions = [question["question"] for question in waiting[call]]
    if len(answers) != len(questions):
        raise InvalidInputError(f"Give one answer, in quotes, for each of {questions}.")
    await inbox.answer(call, dict(zip(questions, answers, strict=True)), sender=sender)
    await _done(inbox, out, "answered")


@desk_command()
@sender_option
async def new_conversation(inbox: SteeringInbox, out: Output, sender: str) -> None:
    """Start the next turn afresh, with only the pins and unknown outcomes."""
    await inbox.new_conversation(sender=sender)
    await _done(inbox, out, "the next turn starts a new conversation")


@desk_command()
@click.argument("name")
@click.argument("payload", type=json.loads, default="{}", metavar="[JSON]")
@sender_option
async def record(inbox: SteeringInbox, out: Output, name: str, payload: Json, sender: str) -> None:
    """Add an event of your own to the log. The model does not see it."""
    await inbox.record(name, payload, sender=sender)
    out.show({"recorded": name}, f"recorded {name}")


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


COMMANDS = [
    cancel,
    pause,
    halt,
    resume,
    approve,
    reject,
    reconcile,
    answer,
    new_conversation,
    record,
    configure,
]
