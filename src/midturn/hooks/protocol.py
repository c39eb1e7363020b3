"""The JSON that Claude Code hooks take and give."""

import json
from typing import Any

Json = dict[str, Any]

REASONS: dict[str, str] = {
    "unread": "a new message arrived after it was planned, and follows",
    "stale_agent": "the desk has a message that you cannot see. Make no more calls, and report "
    "back now with what has and has not been done",
    "cancelled": "the turn was cancelled",
    "turn_ended": "it is not part of a turn that this desk is running",
    "unknown_outcome": "an earlier call has an unknown outcome. Calls with side effects are "
    "blocked until the host reconciles it or a person resumes the desk",
    "rejected": "a person rejected it",
    "not_approved": "nobody approved it in time",
    "store": "the desk's store is unavailable",
}


def denial(reason: str | None) -> Json:
    if reason is None:
        return {}
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


def context(event: str, text: str) -> Json:
    output = {"hookEventName": event, "additionalContext": text}
    return {"hookSpecificOutput": output} if text else {}


def halt(reason: str) -> Json:
    return {"continue": False, "stopReason": reason}


def not_run(reason: str) -> str:
    return f"This call was not run: {REASONS[reason]}."


def result_text(response: object) -> str:
    """A tool's result as text. Images are left out."""
    if isinstance(response, list) and all(isinstance(block, dict) for block in response):
        return "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in response)
    if response is None or isinstance(response, str):
        return response or ""
    return json.dumps(response, ensure_ascii=False)
