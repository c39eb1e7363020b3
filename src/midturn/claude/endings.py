"""What the CLI's result means for a turn."""

import re

from claude_agent_sdk import ResultMessage

from midturn.rules.finalizer import Ending

LIMITS = ("max_turns", "budget_exhausted")
REFUSED = (400, 413, 422)
_ACCOUNT = re.compile(
    r"usage limits?|spend(ing)? (limit|cap)|credit balance|disabled organi[sz]ation"
)
"""These are 400s too. One that this misses is found out by the finalizer's probes, more slowly."""
_PASSING_IN_COMPACTION = re.compile(r"compaction failed: .*API Error: (?!400|413|422)")
"""The CLI then says that the prompt is too long, although nothing is wrong with it."""


def ending_of(result: ResultMessage, error: str | None, asked_to_stop: Ending | None) -> Ending:
    """`error` is the kind that the last assistant message gave."""
    why, text = result.terminal_reason or "", result.result or ""
    if why == "completed" and not result.is_error:
        return Ending("completed", output=result.structured_output)
    if asked_to_stop and (why == "hook_stopped" or why.startswith("aborted")):
        return asked_to_stop
    if why in LIMITS or result.subtype == "error_max_structured_output_retries":
        return Ending("halted", f"the turn hit a limit ({result.subtype})")
    if error == "max_output_tokens":
        return Ending("halted", f"the turn hit a limit ({text})")
    if result.stop_reason == "refusal":
        return Ending("halted", "the model declined to go on", intact=False)
    if _PASSING_IN_COMPACTION.search(text):
        return Ending("api_error", text)
    if result.subtype == "success" and result.is_error:
        refused = result.api_error_status in REFUSED or error == "invalid_request"
        account = error in ("billing_error", "authentication_failed") or _ACCOUNT.search(
            text.lower()
        )
        if refused and not account and result.api_error_status not in (401, 403, 404):
            return Ending("rejected", text or why, intact=False)
        return Ending("api_error", text or why)
    # The host's own hook or interrupt, either of which may have lost what was handed over.
    detail = f"the host ended the turn ({why or 'prompt refused'})"
    return Ending("halted", detail, intact=False, prompt_refused=not why)
