"""A story for people to read: as lines of text, or as a page to file."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from importlib.resources import files
from zoneinfo import ZoneInfo

from midturn.audit.findings import Instruction, Order, Step, Story
from midturn.audit.steps import BLOCKED_BECAUSE, ENDED, as_json
from midturn.base.validation import visible
from midturn.values.events import EventKind

_OUTCOMES = {
    **ENDED,
    "held": "asked for approval, and has not run",
    "running": "was started, and the log has no answer yet",
    "reconciled": "got no answer at first, and its outcome was recorded later",
    "blocked": "was blocked",
}
_UNRECORDED = "not recorded"


def as_lines(story: Story) -> Iterator[str]:
    """The story as text that is safe for a terminal. Only quoted words follow a `|`."""
    return map(visible, _lines(story))


def as_html(story: Story) -> str:
    """The story as one page, which runs no script and loads nothing."""
    import jinja2  # senders import this package too, and should not wait for it

    page: jinja2.Template = jinja2.Template(
        files(__package__).joinpath("story.html").read_text(encoding="utf-8"),
        autoescape=True,
        finalize=lambda value: visible(str(value).replace("\r\n", "\n"), keep="\n\t"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return page.render(
        story=story,
        outcome=_outcome(story.order),
        facts=_facts(story),
        groups=_instructions(story.order),
        gaps=list(_gaps(story)),
        byline=partial(_byline, story),
        remark=partial(_remark, story),
        when=partial(_when, story),
    )


def _lines(story: Story) -> Iterator[str]:
    order = story.order
    yield f"Call {order.call_id} on desk {story.desk} {_outcome(order)}."
    yield ""
    for label, value in _facts(story):
        first, *more = value.splitlines()
        yield f"{label + ':':<16}{first}"
        yield from (f"{'|':>17} {line}" for line in more)
    for title, messages in _instructions(order):
        yield from ("", title)
        for message in messages:
            yield f"  {_byline(story, message)}"
            yield from _quoted(message.text)
    yield from ("", "What happened (* marks this call)")
    yield from (f"  {gap}" for gap in _gaps(story))
    for step in story.steps:
        mark = "*" if step.call_id == order.call_id else " "
        words = f"{step.who} {step.what} {_remark(story, step)}".rstrip()
        yield f"{mark} {_when(story, step.at)}  #{step.seq}  {words}"
        yield from _quoted(step.text)
        if step.was:
            yield from ("    in place of", *_quoted(step.was))
    yield ""
    yield from chain_lines(story.faults, story.head)


def chain_lines(faults: list[str], head: str) -> list[str]:
    """How every check of a log ends."""
    holds = f"The hash chain holds. Keep this head elsewhere: {head}"
    return [f"FAULT: {fault}." for fault in faults] or [holds]


def _quoted(text: str) -> list[str]:
    return [f"    | {line}" for line in text.splitlines()]


def _outcome(order: Order) -> str:
    words = _OUTCOMES.get(order.outcome, order.outcome)
    if order.outcome == "blocked":
        return f"{words}, because {BLOCKED_BECAUSE.get(order.detail, order.detail)}"
    return words


def _facts(story: Story) -> list[tuple[str, str]]:
    order, prompt = story.order, story.system_prompt_sha256
    facts = {
        "Tool": order.tool_name + ("" if order.side_effects else " (read-only)"),
        "Input": as_json(order.input),
        "It ran with": order.ran_with is not None and as_json(order.ran_with),
        "Time": f"{_when(story, order.at)}, event {order.seq}",
        "Subagent": order.agent_id,
        "Approved by": order.approved_by,
        "Rejected by": order.rejected_by,
        "Reason given": order.refusal,
        "Result starts" if order.clipped else "Result": order.outcome != "blocked" and order.detail,
        "Reconciled by": order.reconciled_by,
        "Model": order.model or _UNRECORDED,
        "System prompt": f"SHA-256 {prompt}" if prompt else _UNRECORDED,
    }
    return [(label, value) for label, value in facts.items() if value]


def _instructions(order: Order) -> list[tuple[str, list[Instruction]]]:
    groups = {
        "Pins in force": [m for m in order.had_read if m.mode == "pin"],
        "Instructions that it had read": [m for m in order.had_read if m.mode != "pin"],
        "Sent, and not yet read": order.waiting,
    }
    return [(title, messages) for title, messages in groups.items() if messages]


def _byline(story: Story, message: Instruction) -> str:
    source = "" if message.source == "user" else f" (source {message.source})"
    edited = f", edited by {message.edited_by}" if message.edited_by else ""
    return f"{message.sender}{source}, {_when(story, message.received_at)}{edited}"


def _remark(story: Story, step: Step) -> str:
    if step.kind is EventKind.TOOL_ENDED and step.call_id in story.same_reply:
        return "(asked for in the same reply, so this call was planned without it)"
    return ""


def _gaps(story: Story) -> Iterator[str]:
    if story.pruned_through:
        yield f"Events up to {story.pruned_through} were pruned, and may have been part of this."
    if story.reused_at:
        yield f"From event {story.reused_at} on, another call has the same id. Its steps follow."
    if story.steps_left_out:
        yield f"The {story.steps_left_out:,} steps furthest from the call are left out."


def _when(story: Story, moment: datetime) -> str:
    local = moment.astimezone(ZoneInfo(story.timezone))
    return f"{local:%Y-%m-%d %H:%M:%S}.{local.microsecond // 1000:03} {local:%Z}"
