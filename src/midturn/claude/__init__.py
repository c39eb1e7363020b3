"""midturn on the Claude Agent SDK."""

from midturn.claude.calls import call_id
from midturn.claude.desk import Desk
from midturn.claude.driver import run_turn
from midturn.claude.options import with_steering
from midturn.claude.sessions import BusSessionStore
from midturn.claude.worker import Worker

__all__ = ["BusSessionStore", "Desk", "Worker", "call_id", "run_turn", "with_steering"]
