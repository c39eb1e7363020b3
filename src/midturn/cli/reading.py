"""Commands for watching."""

import click

from midturn.bus.bus import EventBus
from midturn.cli.auditing import audit, verify
from midturn.cli.common import Output, db_option, desk_command, json_option, run
from midturn.cli.deleting import erase, prune
from midturn.cli.timeline import Timeline, describe_call, status_lines
from midturn.inbox.inbox import SteeringInbox

__all__ = ["audit", "erase", "prune", "verify"]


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
