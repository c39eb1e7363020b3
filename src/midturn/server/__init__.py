"""The HTTP gateway and its console. Needs the extra `server`."""

from midturn.server.access import Caller
from midturn.server.app import create_app

__all__ = ["Caller", "create_app"]
