"""Test an agent with no key: the real Claude Code CLI, and a scripted model on loopback.

A script shows what midturn and the CLI do. It shows nothing about how a real model behaves.
"""

from midturn.testing.model import ScriptedModel
from midturn.testing.script import Call, Fail, Reply, Request, Think, Usage

__all__ = ["Call", "Fail", "Reply", "Request", "ScriptedModel", "Think", "Usage"]
