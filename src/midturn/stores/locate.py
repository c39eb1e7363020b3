"""Which kind of store a location names."""

import os
import re

from midturn.base.errors import InvalidInputError
from midturn.stores.base import Store


def is_postgres(location: str) -> bool:
    """Whether it is a PostgreSQL URL rather than a file's path. Anything else is refused."""
    scheme, is_url, _ = location.strip().partition("://")
    if re.match(r"(host|dbname|user|password|port)\s*=|postgres(ql)?:(?!//)", location.strip()):
        raise InvalidInputError("Give PostgreSQL's address as a postgresql:// URL.")
    if is_url and scheme.lower() not in ("postgresql", "postgres"):
        raise InvalidInputError(f"A store is a file path or a postgresql:// URL, not {scheme}://.")
    return bool(is_url)


def store_for(location: str | os.PathLike[str]) -> Store:
    """The store at a file path or a PostgreSQL URL, not yet opened."""
    location = os.fspath(location).strip()
    if not is_postgres(location):
        from midturn.stores.sqlite import SQLiteStore

        return SQLiteStore(location)
    try:
        from midturn.stores.postgres import PostgresStore
    except ModuleNotFoundError as error:
        raise InvalidInputError("PostgreSQL needs midturn's extra 'postgres'.") from error
    return PostgresStore(location)
