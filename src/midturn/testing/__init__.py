"""Test an agent with no key: the real Claude Code CLI, and a scripted model on loopback.

A script shows what midturn and the CLI do. It shows nothing about how a real model behaves.
"""

from midturn.testing.model import ScriptedModel
from midturn.testing.script import (
    Call,
    Drop,
    Fail,
    Reply,
    Request,
    Say,
    Stop,
    Think,
    Thinking,
    Usage,
)

__all__ = [
    "Call",
    "Drop",
    "Fail",
    "Reply",
    "Request",
    "Say",
    "ScriptedModel",
    "Stop",
    "Think",
    "Thinking",
    "Usage",
]
