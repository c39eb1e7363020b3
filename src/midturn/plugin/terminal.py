"""What the person at Claude Code's terminal sees and does."""

import json
import os
import re
import time

from midturn.base.validation import visible
from midturn.rules.frame import TAG
from midturn.stores.copies import Copies
from midturn.values.payloads import Json

FOREGROUND = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"
SETTLE_SECONDS = 0.3
"""A turn's last hook can come a moment after Claude Code has gone idle."""


def shown(output: Json) -> Json:
    """A hook's output, with the text that it gives the model also put on the screen."""
    if not (text := output.get("hookSpecificOutput", {}).get("additionalContext")):
        return output
    unmarked = re.sub(r"(?m)^\[midturn \w+\]", TAG, text)
    return output | {"systemMessage": visible(unmarked, keep="\n")}


def always_backgrounds() -> bool:
    """In a terminal, a subagent runs in the background whatever its call says."""
    turned_off = os.environ.get(FOREGROUND, "").strip().lower() in ("1", "true", "yes", "on")
    return os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "1" and not turned_off


def idle_since(moment: float) -> bool:
    """Whether Claude Code has gone back to its prompt since then, by the status that it keeps."""
    path = Copies.of({}).config / "sessions" / f"{os.environ.get('CLAUDE_PID')}.json"
    try:
        status = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    changed = status.get("statusUpdatedAt", 0) / 1000
    return status.get("status") == "idle" and bool(moment < changed < time.time() - SETTLE_SECONDS)


class Printer:
    """`claude -p` prints only the model's last message, so each begins with the earlier replies."""

    def __init__(self) -> None:
        self._earlier = self._due = ""

    def keep(self, reply: str) -> None:
        self._earlier += f"{reply}\n\n" if reply else ""
        self.next_message()

    def next_message(self) -> None:
        self._due = self._earlier

    def display(self, block: str) -> Json:
        """Answer MessageDisplay, which changes what is printed but not what the model sees."""
        earlier, self._due = self._due, ""
        output = {"hookEventName": "MessageDisplay", "displayContent": earlier + block}
        return {"hookSpecificOutput": output} if earlier else {}
