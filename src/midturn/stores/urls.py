"""A PostgreSQL URL as psql takes it, made ready for asyncpg.

asyncpg sends the server every parameter that it does not know, and the server refuses those that
were meant for the client. So they are dealt with here. No error quotes any part of the URL.
"""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from midturn.base.errors import InvalidInputError

_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]*)(:(?P<port>[0-9]{0,5}))?")
_NEEDLESS = {
    # Each statement has a time limit, which finds a dead connection sooner than these would.
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    "tcp_user_timeout",
    *("client_encoding", "fallback_application_name", "load_balance_hosts"),
    *("sslcompression", "sslsni", "gssdelegation"),
}
_PROTECTIONS = ("channel_binding", "gssencmode")
"""asyncpg has neither. That is no loss unless the URL requires one."""


class ServerUrl(NamedTuple):
    url: str
    """For asyncpg."""
    name: str
    """Safe to show: it holds no password."""
    connect_timeout: int | None


def parse_url(url: str) -> ServerUrl:
    try:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query, strict_parsing=True))
        hosts = parts.netloc.rpartition("@")[2]
        # In each of these cases a part of the password would be taken for the host, and shown.
        if parts.fragment or url.count("@") != ("@" in parts.netloc):
            raise ValueError
        for host in hosts.split(","):
            if not (match := _HOST.fullmatch(host)) or int(match["port"] or 0) > 65535:
                raise ValueError
    except ValueError:
        raise InvalidInputError(
            "The PostgreSQL URL is malformed. Write it as postgresql://user:password@host:port/db, "
            "and percent-encode any @ / ? # & [ ] in the password."
        ) from None
    _check_protections(options)
    timeout = options.get("connect_timeout", "0").strip()
    if not re.fullmatch(r"-?[0-9]{1,9}", timeout):
        raise InvalidInputError("connect_timeout: must be a whole number of seconds")
    handled = {*_NEEDLESS, *_PROTECTIONS, "connect_timeout"}
    pairs = [pair for pair in parts.query.split("&") if unquote(pair.split("=")[0]) not in handled]
    query = "&".join(pairs).replace("+", "%2B")  # to psql a plus is a plus, not a space
    return ServerUrl(
        f"postgresql://{parts.netloc}{parts.path}?{query}",
        f"postgresql://{hosts}{parts.path}",
        int(timeout) if int(timeout) > 0 else None,
    )


def _check_protections(options: dict[str, str]) -> None:
    """A server whose certificate is verified in full is no impostor, which is what they ask."""
    for name in _PROTECTIONS:
        wanted = options.get(name, "prefer")
        if wanted not in ("disable", "prefer", "require"):
            raise InvalidInputError(f"{name}: must be disable, prefer or require")
        if wanted == "require" and options.get("sslmode") != "verify-full":
            raise InvalidInputError(
                f"{name}=require is not supported. For the same protection, set "
                "sslmode=verify-full, with sslrootcert= naming a file of trusted certificates."
            )
