"""The HTTP gateway and its console. Needs the extra `server`."""

from midturn.server.app import create_app
from midturn.server.callers import Caller

__all__ = ["Caller", "create_app"]
