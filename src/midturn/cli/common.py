"""What the commands share: opening the store, printing, and exit codes."""

import asyncio
import getpass
import json
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, NoReturn

import click
from pydantic_core import to_jsonable_python

from midturn.base.errors import MidturnError, NotFoundError
from midturn.base.names import desk_name
from midturn.base.validation import visible
from midturn.bus.bus import EventBus, logs_of
from midturn.inbox.floor import Floor
from midturn.inbox.inbox import SteeringInbox
from midturn.values.events import Event

EXIT_CODES = {
    "invalid_input": 2,
    "too_large": 2,
    "not_found": 3,
    "not_waiting": 4,
    "key_conflict": 4,
    "turn_ended": 4,
    "desk_busy": 4,
    "inbox_full": 5,
    "forbidden": 8,
    "setup": 9,
}
STORE_FAILED, TIMED_OUT = 6, 7

CommandFunction = Callable[..., Awaitable[int | None]]

db_option = click.option(
    "--db",
    envvar="MIDTURN_DB",
    show_envvar=True,
    default="midturn.db",
    help="A SQLite file or a postgresql:// URL.  [default: midturn.db]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, a value a line.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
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


def fail(error: MidturnError, as_json: bool = False) -> NoReturn:
    problem = json.dumps({"code": error.code, "detail": str(error)})
    click.echo(problem if as_json else f"Error: {visible(str(error))}", err=True)
    raise SystemExit(EXIT_CODES.get(error.code, STORE_FAILED))


def run(
    work: Coroutine[Any, Any, int | None],
    as_json: bool = False,
    new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None,
) -> None:
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            code = runner.run(work)
    except MidturnError as error:
        fail(error, as_json)
    raise SystemExit(code or 0)


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C stop code that blocks. Under asyncio it only cancels the next `await`."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


class _DeskCommand(click.Command):
    """Its first argument may start with "-", as a Telegram group's id does."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        words = {name: 1 if option.is_flag else 2 for option in options for name in option.opts}
        at = 0
        while at < len(args) and (args[at] in words or args[at].startswith("--")):
            at += words.get(args[at], 1)
        # After a space click takes it for an argument, and a desk's name loses its spaces.
        return super().parse_args(ctx, [f" {a}" if n == at else a for n, a in enumerate(args)])


def desk_command(
    *, creates: bool = False, or_floor: bool = False
) -> Callable[[CommandFunction], click.Command]:
    """Make a command of `async def name(inbox, out, ...)`.

    Args:
        creates: It may make the store and the desk. For the others a mistyped name is an error.
        or_floor: It takes `--all` in place of a desk, and is then given the `Floor`.
    """

    def decorate(function: CommandFunction) -> click.Command:
        async def work(
            db: str, desk: str | None, out: Output, options: dict[str, Any]
        ) -> int | None:
            name = None if desk is None else desk_name(desk)
            async with EventBus(db, create=creates) as bus:
                target = await _inbox(bus, name, creates) if name else Floor(bus)
                return await function(target, out, **options)

        @click.argument("desk", required=not or_floor)
        @db_option
        @json_option
        @wraps(function)
        def command(desk: str | None, db: str, as_json: bool, **options: Any) -> None:
            if options.pop("all", False) == (desk is not None):
                raise click.UsageError("Give either a DESK or --all.")
            run(work(db, desk, Output(as_json), options), as_json)

        if or_floor:
            click.option("--all", is_flag=True, help="All desks, in place of DESK.")(command)
        return click.command(cls=_DeskCommand)(command)

    return decorate


async def _inbox(bus: EventBus, name: str, creates: bool) -> SteeringInbox:
    known = await logs_of(bus).store.spelling(name)
    if not known and not creates:
        raise NotFoundError("desk", name)
    return SteeringInbox(bus, known or name)
