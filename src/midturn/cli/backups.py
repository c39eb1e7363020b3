"""Commands that copy a SQLite store."""

from pathlib import Path

import click

from midturn.base.errors import InvalidInputError
from midturn.bus.bus import EventBus
from midturn.cli.common import Output, db_option, json_option, run, sender_option
from midturn.inbox.floor import Floor
from midturn.stores.backup import Copy, copying
from midturn.stores.locate import is_postgres

RESTORED = "Restored from a backup, which knows nothing of what happened after it was made."


def _file(location: str) -> Path:
    if is_postgres(location):
        raise InvalidInputError(
            "This command is for SQLite files. For PostgreSQL use pg_dump and psql, and after a "
            "restore run `midturn halt --all` before any runner starts."
        )
    return Path(location.strip()).expanduser().absolute()


@click.command()
@click.argument("file")
@db_option
@json_option
def backup(file: str, db: str, as_json: bool) -> None:
    """Copy the store to a new FILE, and check the copy. Safe while desks run."""

    async def work() -> None:
        with copying(_file(db), target := _file(file)) as copy:
            facts = {"file": target, "desks": copy.desks, "events": copy.events}
        Output(as_json).show(facts, f"wrote {target}: {_size(copy)}")

    run(work(), as_json)


@click.command()
@click.argument("file")
@db_option
@sender_option
@json_option
def restore(file: str, db: str, sender: str, as_json: bool) -> None:
    """Make a new store from the backup FILE, with all its desks halted."""

    async def work() -> None:
        with copying(_file(file), target := _file(db)) as copy:
            async with EventBus(copy.path, create=False) as bus:
                hold = await Floor(bus).halt(reason=RESTORED, sender=sender)
        Output(as_json).show(
            {"file": target, "desks": copy.desks, "events": copy.events, "hold": hold},
            f"restored {target}: {_size(copy)}",
            "All desks are halted. Compare with your broker, then run: midturn resume --all",
        )

    run(work(), as_json)


def _size(copy: Copy) -> str:
    return f"desks {copy.desks:,}, events {copy.events:,}"
