"""Commands for auditors: the report, one call's story, exports and their verification."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TextIO

import click

from midturn import audit as auditing
from midturn.audit import Delivery, Finding, Instruction, Order, Step, Summary, Verdict, stored
from midturn.audit.export import new_file
from midturn.audit.rendering import chain_lines
from midturn.audit.story import MAX_STEPS
from midturn.base.errors import InvalidInputError
from midturn.cli.common import Output, desk_command, interruptible, json_option, run
from midturn.cli.timeline import clock, describe_call, short
from midturn.inbox.inbox import SteeringInbox
from midturn.values.events import AnyEvent, EventKind

EXPORTS = {"cloudevents": auditing.write_cloudevents, "csv": auditing.write_csv}
LONG_LOG = 20_000
LONG_FILE = 20_000_000

head_option = click.option(
    "--head", metavar="SEQ:HASH", help="Also check a head that an earlier audit printed."
)


@desk_command()
@head_option
@click.option("--call", metavar="ID", help="Tell one call's whole story, in place of the report.")
@click.option("--html", metavar="FILE", help="Write that story as one page. - is standard output.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=MAX_STEPS,
    show_default=True,
    help="The most steps of that story on each side of the call.",
)
@click.option("--export", type=click.Choice(list(EXPORTS), case_sensitive=False))
@click.option(
    "--output", "-o", metavar="FILE", help="Export to a file, and print only the summary."
)
async def audit(
    inbox: SteeringInbox,
    out: Output,
    head: str | None,
    call: str | None,
    html: str | None,
    limit: int,
    export: str | None,
    output: str | None,
) -> int:
    """Say what the model had read at each order, and verify the log.

    With --export, write the events in place of the findings. They are verified all the same.
    """
    if output is not None and not export:
        raise InvalidInputError("--output needs --export. For a call's page, use --html FILE.")
    if html is not None and call is None:
        raise InvalidInputError("--html needs --call.")
    if call is not None and export:
        raise InvalidInputError("--export writes the whole log, so it does not go with --call.")
    if call is not None:
        return await _story(inbox, out, head, call, html, limit)
    return await _report(inbox, out, head, export, "-" if output is None else output)


async def _story(
    inbox: SteeringInbox, out: Output, head: str | None, call: str, html: str | None, limit: int
) -> int:
    with _progress(await stored.length_of(inbox.bus, inbox.name), LONG_LOG) as advance:
        story = await auditing.story_of(
            inbox.bus, inbox.name, call, head=head, limit=limit, on_event=lambda _: advance(1)
        )
    if html is None:
        out.show(story, *auditing.as_lines(story))
    else:
        with _open(html) as file:
            file.write(auditing.as_html(story))
        out.to_stderr = html == "-"
        out.show(story, *chain_lines(story.faults, story.head))
    return int(bool(story.faults))


async def _report(
    inbox: SteeringInbox, out: Output, head: str | None, export: str | None, output: str
) -> int:
    zone = await stored.zone_of(inbox.bus, inbox.name)
    fills_screen = output == "-" and sys.stdout.isatty()
    length = 0 if fills_screen else await stored.length_of(inbox.bus, inbox.name)
    with ExitStack() as stack:
        encoding = "utf-8-sig" if export == "csv" else "utf-8"  # Excel needs the mark
        write = EXPORTS[export](stack.enter_context(_open(output, encoding))) if export else None
        advance = stack.enter_context(_progress(length, LONG_LOG))

        def on_event(event: AnyEvent) -> None:
            if write:
                write(event)
            advance(1)

        async for finding in auditing.report(inbox.bus, inbox.name, head=head, on_event=on_event):
            if not export and not isinstance(finding, Summary):
                out.show(finding, *_lines(finding, zone))
    assert isinstance(finding, Summary)
    out.to_stderr = bool(export) and output == "-"
    out.show(finding, *_lines(finding, zone))
    return int(bool(finding.faults))


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True))
@head_option
@json_option
def verify(files: tuple[str, ...], head: str | None, as_json: bool) -> None:
    """Check a CloudEvents export or an archive, with no store. Give several oldest first."""

    async def work() -> int:
        with interruptible(), _progress(sum(map(os.path.getsize, files)), LONG_FILE) as advance:
            verdict = auditing.verify(*files, head=head, progress=advance)
        Output(as_json).show(verdict, *_verdict_lines(verdict, head))
        return int(bool(verdict.faults))

    run(work(), as_json)


def _verdict_lines(verdict: Verdict, kept_head: str | None) -> Iterator[str]:
    if verdict.events:
        yield f"{verdict.events:,} events of desk {verdict.desk}, from event {verdict.first_seq}."
    if verdict.attachments_checked:
        yield f"Attachments checked: {verdict.attachments_checked:,}."
    if unchecked := verdict.attachments_not_checked:
        yield f"Attachments not checked, as only their hashes are here: {unchecked:,}."
    if not verdict.faults and kept_head:
        yield "The kept head is among them, and vouches for the events up to it."
    elif not verdict.faults:
        yield "Only --head would show a lost tail, or a chain that was rebuilt."
    yield from chain_lines(verdict.faults, verdict.head)


@contextmanager
def _progress(length: int, worth_showing: int) -> Iterator[Callable[[int], None]]:
    hidden = length < worth_showing or not sys.stderr.isatty()
    with click.progressbar(
        length=length, file=sys.stderr, hidden=hidden, update_min_steps=worth_showing // 20
    ) as bar:
        yield bar.update
        bar.update(length)  # the last steps were too few to draw


def _open(path: str, encoding: str = "utf-8") -> AbstractContextManager[TextIO]:
    if path == "-":
        return open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False)
    return new_file(path, encoding)


def _lines(finding: Finding, zone: str | None) -> Iterator[str]:
    match finding:
        case Delivery():
            at = clock(finding.message.received_at, zone)
            yield f"{at}  message  {_said(finding.message)}, read after {finding.seconds:.3f} s"
        case Step():
            is_json = finding.kind in (EventKind.RECORDED, EventKind.CONFIGURED)
            text = finding.text and f": {finding.text if is_json else short(finding.text)}"
            was = finding.was and f", in place of {short(finding.was)}"
            yield f"{clock(finding.at, zone)}  action   {finding.who} {finding.what}{text}{was}"
        case Order():
            call = describe_call(finding.tool_name, finding.input)
            detail = finding.detail and f" {short(finding.detail)}"
            yield f"{clock(finding.at, zone)}  order    {call}: {finding.outcome}{detail}"
            facts = {
                "call": finding.call_id,
                "ran with": finding.ran_with and describe_call(finding.tool_name, finding.ran_with),
                "approved by": finding.approved_by,
                "rejected by": finding.rejected_by,
                "reason": finding.refusal and short(finding.refusal),
                "reconciler": finding.reconciled_by,
            }
            yield from (f"    {label:<13}{value}" for label, value in facts.items() if value)
            yield from (f"    had read     {_said(m)}" for m in finding.had_read)
            yield from (f"    was waiting  {_said(m)}" for m in finding.waiting)
        case Summary():
            yield from _summary_lines(finding)


def _summary_lines(summary: Summary) -> Iterator[str]:
    states = ", ".join(f"{n:,} {state}" for state, n in summary.final_states.items())
    yield f"{summary.events:,} events. Final states: {states or 'none'}."
    if summary.median_seconds is not None:
        median, slowest = summary.median_seconds, summary.max_seconds
        yield f"Delivery: median {median:.3f} s, slowest {slowest:.3f} s."
    for day in summary.days:
        unknown = f", {n:,} with no cost logged" if (n := day.turns_without_cost) else ""
        turns = f"{day.turns:,} turn{'s' * (day.turns != 1)}{unknown}"
        yield f"Cost on {day.day} ({summary.timezone}): ${day.cost_usd:,.4f} for {turns}."
    for message in summary.unfinished:
        yield f"{'Pinned' if message.mode == 'pin' else 'No final state'}: {_said(message)}"
    yield from chain_lines(summary.faults, summary.head)


def _said(message: Instruction) -> str:
    edited = f", edited by {message.edited_by}" if message.edited_by else ""
    pin = "pin " if message.mode == "pin" else ""
    return f"{message.sender}: {short(message.text)} ({pin}{message.trigger_id}{edited})"
