"""Commands that keep running. They import the SDK and the server only when chosen."""

import os
import pkgutil
import secrets
import sys
from importlib.util import find_spec
from typing import Any

import click

from midturn.bus.bus import logs_of
from midturn.cli.common import db_option, run

port_option = click.option("--port", type=click.IntRange(0, 65535), default=8750, show_default=True)


def _need_server() -> None:
    if not all(map(find_spec, ("fastapi", "uvicorn", "uvloop"))):
        raise click.UsageError("This needs midturn's extra 'server'.")


def _load(reference: str) -> Any:
    sys.path.insert(0, os.getcwd())
    try:
        factory = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise click.UsageError(f"Cannot load {reference!r}: {error}") from error
    if not callable(factory):
        raise click.UsageError(f"{reference!r} is not a function. Give module:factory.")
    return factory


@click.command()
@click.argument("factory", required=False, metavar="[MODULE:FACTORY]")
@db_option
@port_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--allow-host", multiple=True, help="A name by which clients reach this server.")
@click.option("--allow-origin", multiple=True, help="Another site whose pages may call it.")
@click.option("--read-only", multiple=True, metavar="TOOL", help="A tool without side effects.")
@click.option("--approve", multiple=True, metavar="TOOL", help="A tool that needs approval.")
@click.option("--max-desks", type=click.IntRange(1), default=16, show_default=True)
def serve(
    factory: str | None,
    db: str,
    port: int,
    host: str,
    allow_host: list[str],
    allow_origin: list[str],
    **worker_options: Any,
) -> None:
    """Serve the HTTP gateway and the console. With a FACTORY, run desks too.

    The bearer token is MIDTURN_TOKEN. Without it, one is made and shown once.
    """
    _need_server()
    import uvloop

    from midturn.bus.bus import EventBus
    from midturn.server import create_app
    from midturn.server.serving import listen, serve_until_stopped

    make_options = _load(factory) if factory else None
    # Out of the environment, or every agent's shell would inherit the power to approve its calls.
    given = os.environ.pop("MIDTURN_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(24)

    async def work() -> None:
        async with EventBus(db) as bus:
            app = create_app(bus, token=token, hosts=[host, *allow_host], origins=allow_origin)
            listener, url = listen(host, port)
            click.echo(f"Serving {logs_of(bus).store.name} at {url}")
            if not given:
                click.echo(f"Token, shown only now: {token}\nConsole: {url}#token={token}")
            jobs = []
            if make_options:
                from midturn.claude import Worker

                jobs.append(Worker(bus, make_options, **worker_options).run)
            await serve_until_stopped(app, listener, *jobs)

    run(work(), new_loop=uvloop.new_event_loop)


@click.command()
@click.option("--web", is_flag=True, help="Open the console on the demo desk.")
@click.option("--live", is_flag=True, help="Use real Claude, with your own ANTHROPIC_API_KEY.")
@port_option
def demo(web: bool, live: bool, port: int) -> None:
    """Watch a correction stop a stale order. It needs no key."""
    if web:
        _need_server()
    if live and not os.environ.get("ANTHROPIC_API_KEY"):
        raise click.UsageError("--live needs your key in ANTHROPIC_API_KEY.")
    from midturn.demo.session import main

    run(main(live=live, port=port if web else None))


@click.command()
def hook() -> None:
    """The Claude Code plugin's hook: JSON in, JSON out. Needs MIDTURN_DB and MIDTURN_DESK."""
    from midturn_hook import main

    main()


COMMANDS = [serve, demo, hook]
