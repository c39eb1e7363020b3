"""The command line: a thin edge over the public API."""

import click

from midturn.cli import controls, messages, reading, services


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="midturn")
def cli() -> None:
    """Steer running Claude turns, and audit what they had read.

    \b
    Exit codes: 0 done; 1 the audit found a fault, or the message was not answered;
    2 bad input; 3 not found; 4 too late, or a key in conflict; 5 inbox full;
    6 the store is unavailable, foreign or damaged; 7 timed out.
    """


for module in (messages, controls, reading, services):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            cli.add_command(command)


def main() -> None:
    cli(prog_name="midturn")
