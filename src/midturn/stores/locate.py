"""Stores append at an expected position, read, and wake readers. They know no policy."""

import os
import re

from midturn.base.errors import InvalidInputError
from midturn.stores.base import Store


def store_for(location: str | os.PathLike[str]) -> Store:
    """The store at a file path or a PostgreSQL URL, not yet opened."""
    location = os.fspath(location).strip()
    scheme, is_url, _ = location.partition("://")
    if re.match(r"(host|dbname|user|password|port)\s*=|postgres(ql)?:(?!//)", location):
        raise InvalidInputError("Give PostgreSQL's address as a postgresql:// URL.")
    if not is_url:
        from midturn.stores.sqlite import SQLiteStore

        return SQLiteStore(location)
    if scheme.lower() not in ("postgresql", "postgres"):
        raise InvalidInputError(f"A store is a file path or a postgresql:// URL, not {scheme}://.")
    try:
        from midturn.stores.postgres import PostgresStore
    except ModuleNotFoundError as error:
        raise InvalidInputError("PostgreSQL needs midturn's extra 'postgres'.") from error
    return PostgresStore(location)
