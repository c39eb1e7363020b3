"""What the agent may not do with the `midturn` command, whose store its shell inherits."""

import os

from midturn.base.errors import NotAllowedError

READING = ("audit", "desks", "events", "status", "verify")
STOPPING = ("cancel", "halt", "pause", "reject")


def refuse_the_agent(command: str) -> None:
    """Let the shell of a Claude Code that runs a desk read and stop, but not speak for a person.

    Raises:
        NotAllowedError: The command would approve, resume, send, or change the desk in another way.
    """
    agents_shell = os.environ.get("CLAUDECODE") and os.environ.get("MIDTURN_DESK")
    if agents_shell and command not in (*READING, *STOPPING, "hook"):
        raise NotAllowedError(
            f"`midturn {command}` is refused in the shell of the Claude Code that runs the desk. "
            "A person can run it in another terminal."
        )
