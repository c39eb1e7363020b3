"""The JSON that Claude Code hooks take and give."""

import json
import re

from midturn.base.errors import OutcomeUnknownError
from midturn.values.payloads import CallOutcome, Json

_NO_ANSWER = re.compile(
    "|".join(
        [
            rf"\A(Error executing tool \S+: )?{OutcomeUnknownError.PREFIX}",
            r"\A(MCP error -3200[01]|Connection closed)",
            r'\AMCP server ".*" (tool ".*" (timed out|sent no response)|transport dropped)',
            r"\A(Streamable HTTP error|Error POSTing to endpoint)",
            r"\A(ECONNRESET|EPIPE|ETIMEDOUT|The socket connection was closed)",
            r"\A(The operation (timed out|was aborted)|fetch failed|terminated)",
            r"\b(call|tool) may have run\b",
            r"^Command timed out after \S+( \S+)?$",
        ]
    ),
    re.MULTILINE,
)
_CUT = re.compile(
    r"\AInterrupted|\[Request interrupted|may have (run|partially)|Streaming fallback",
    re.IGNORECASE,
)


def success(response: object) -> CallOutcome:
    """The CLI also counts as a success a call that goes on, and a subagent that it has stopped."""
    facts = response if isinstance(response, dict) else {}
    if facts.get("backgroundTaskId"):
        return "unknown"
    return "error" if facts.get("agentId") and facts.get("turnLimit") else "ok"


def failure(error: str) -> CallOutcome:
    """The CLI reports a call that got no answer as it does any error, so only the text tells."""
    return "unknown" if _NO_ANSWER.search(error) else "error"


def unclosed(result: str) -> CallOutcome:
    """For an admitted call that has a result and no hook: it was refused, or the CLI cut it."""
    return "cut" if _CUT.search(result) else "denied"


def pre_tool_use(**output: object) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}


def denial(reason: str) -> Json:
    return pre_tool_use(permissionDecision="deny", permissionDecisionReason=reason)


def context(event: str, text: str) -> Json:
    output = {"hookEventName": event, "additionalContext": text}
    return {"hookSpecificOutput": output} if text else {}


def halt(reason: str) -> Json:
    return {"continue": False, "stopReason": reason}


def result_text(response: object) -> str:
    """A tool's result as text. Images are left out."""
    if isinstance(response, list) and all(isinstance(block, dict) for block in response):
        return "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in response)
    if response is None or isinstance(response, str):
        return response or ""
    return json.dumps(response, ensure_ascii=False)
