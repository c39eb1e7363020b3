"""Commands that show what desks are doing."""

import sys

import click

from midturn.base.validation import visible
from midturn.bus.bus import EventBus
from midturn.cli.common import Output, db_option, desk_command, json_option, run
from midturn.cli.summaries import desk_lines, headline, hold_line, own_lines, status_lines
from midturn.cli.timeline import Timeline
from midturn.inbox.floor import Floor
from midturn.inbox.inbox import SteeringInbox
from midturn.values.events import Delta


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


@desk_command(or_floor=True)
@click.argument("message", required=False)
async def status(target: SteeringInbox | Floor, out: Output, message: str | None) -> None:
    """Show what a desk is doing, or how far one MESSAGE got."""
    if isinstance(target, Floor):
        floor = await target.overview()
        lines = [hold_line(hold) for hold in floor.holds]
        for desk in floor.desks:
            lines += [headline(desk), *(f"  {line}" for line in own_lines(desk))]
        return out.show(floor, *lines)
    if not message:
        desk = await target.overview()
        return out.show(desk, *desk_lines(desk))
    found = await target.status(message)
    return out.show(found, *status_lines(found))


class _Writing:
    """Shows the model's text as it is written, indented so that none can pass for an event."""

    MARGIN = "\n" + " " * 8 + "| "

    def __init__(self) -> None:
        self._next: tuple[str, int] | None = None

    def add(self, delta: Delta) -> None:
        if self._next != (delta.block_id, delta.offset):
            self.end()
            click.echo(self.MARGIN[1:] + "…" * bool(delta.offset), nl=False)
        click.echo(visible(delta.text, keep="\n").replace("\n", self.MARGIN), nl=False)
        self._next = delta.block_id, delta.offset + len(delta.text)

    def end(self) -> None:
        if self._next:
            click.echo()
        self._next = None


@desk_command()
@click.option("--after", type=click.IntRange(0, 2**62), default=0, metavar="SEQ")
@click.option("--follow", "-f", is_flag=True, help="Go on printing events as they happen.")
@click.option(
    "--deltas",
    is_flag=True,
    help="Follow, with the model's text as it is written. In a terminal --follow does this too.",
)
async def events(inbox: SteeringInbox, out: Output, after: int, follow: bool, deltas: bool) -> None:
    """Print a desk's events."""
    timeline, writing = Timeline((await inbox.overview()).settings.timezone), _Writing()
    live = deltas or (follow and sys.stdout.isatty() and not out.as_json)
    logged = inbox.bus.subscribe if follow else inbox.bus.replay
    async for item in inbox.watch(after) if live else logged(inbox.name, after):
        if out.as_json:
            out.show(item)
        elif isinstance(item, Delta):
            writing.add(item)
        else:
            writing.end()
            out.show(item, f"{item.seq:>6}  {timeline.line(item)}")


COMMANDS = [desks, status, events]
