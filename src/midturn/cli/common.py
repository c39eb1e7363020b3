"""What the commands share: opening the store, printing, and exit codes."""

import asyncio
import getpass
import json
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click
from pydantic_core import to_jsonable_python

from midturn.base.errors import MidturnError, NotFoundError
from midturn.base.validation import visible
from midturn.bus.bus import EventBus, logs_of
from midturn.inbox.inbox import SteeringInbox
from midturn.values.events import Event

EXIT_CODES = {
    "invalid_input": 2,
    "too_large": 2,
    "not_found": 3,
    "not_waiting": 4,
    "key_conflict": 4,
    "turn_ended": 4,
    "inbox_full": 5,
}
STORE_FAILED, TIMED_OUT = 6, 7

db_option = click.option(
    "--db",
    envvar="MIDTURN_DB",
    show_envvar=True,
    default="midturn.db",
    help="A SQLite file or a postgresql:// URL.  [default: midturn.db]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, a value a line.")
sender_option = click.option(
    "--sender", default=getpass.getuser, help="Who the log names.  [default: your login name]"
)


def _plain(value: object) -> Any:
    plain = to_jsonable_python(value)
    if isinstance(value, Event):
        del plain["body"]
    return plain


@dataclass
class Output:
    as_json: bool = False
    to_stderr: bool = False

    def show(self, value: object, *lines: str) -> None:
        """Print `value` as a line of JSON, or else the `lines`, made safe for a terminal."""
        if self.as_json:
            click.echo(json.dumps(_plain(value)), err=self.to_stderr)
        elif lines:
            click.echo("\n".join(map(visible, lines)), err=self.to_stderr)


def run(
    work: Coroutine[Any, Any, int | None],
    as_json: bool = False,
    new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None,
) -> None:
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            code = runner.run(work)
    except MidturnError as error:
        problem = json.dumps({"code": error.code, "detail": str(error)})
        click.echo(problem if as_json else f"Error: {visible(str(error))}", err=True)
        code = EXIT_CODES.get(error.code, STORE_FAILED)
    raise SystemExit(code or 0)


def desk_command(
    *, creates: bool = False
) -> Callable[[Callable[..., Awaitable[int | None]]], click.Command]:
    """Make a command of `async def name(inbox, out, ...)`. Only one that `creates` may."""

    def decorate(function: Callable[..., Awaitable[int | None]]) -> click.Command:
        async def on_desk(db: str, desk: str, out: Output, options: dict[str, Any]) -> int | None:
            bus = EventBus(db, create=creates)
            inbox = SteeringInbox(bus, desk)
            async with bus:
                if not creates and not await logs_of(bus).store.head(inbox.name):
                    raise NotFoundError("desk", inbox.name)
                return await function(inbox, out, **options)

        @click.command()
        @click.argument("desk")
        @db_option
        @json_option
        @wraps(function)
        def command(desk: str, db: str, as_json: bool, **options: Any) -> None:
            run(on_desk(db, desk, Output(as_json), options), as_json)

        return command

    return decorate
