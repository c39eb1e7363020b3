"""The command line: a thin edge over the public API."""

import logging

import click

from midturn.base.errors import NotAllowedError
from midturn.cli import (
    auditing,
    backups,
    checking,
    controls,
    deleting,
    messages,
    services,
    watching,
)
from midturn.cli.common import fail
from midturn.plugin.shell import refuse_the_agent


@click.group(
    commands=[
        *messages.COMMANDS,
        *controls.COMMANDS,
        *watching.COMMANDS,
        *services.COMMANDS,
        auditing.audit,
        auditing.verify,
        deleting.prune,
        deleting.erase,
        backups.backup,
        backups.restore,
        checking.check,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="midturn")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Steer running Claude turns, and audit what they had read.

    \b
    Exit codes: 0 done; 1 a fault was found, or the message was not answered;
    2 bad input; 3 not found; 4 too late, busy, or a key in conflict; 5 inbox full;
    6 the store is unavailable, foreign or damaged; 7 timed out; 8 not allowed;
    9 the agent cannot work as it is set up.
    """
    try:
        refuse_the_agent(ctx.invoked_subcommand or "")
    except NotAllowedError as error:
        fail(error)


def main() -> None:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # our own error names a broken PDF
    cli(prog_name="midturn")
