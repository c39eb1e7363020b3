"""What a desk needs to know of Claude Code's tools: which act, and which wait for a person."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase

from midturn.base.errors import InvalidInputError
from midturn.base.tasks import log
from midturn.rules.gate import Consent
from midturn.turn import host
from midturn.turn.gatekeeping import Veto
from midturn.values.calls import ASK, ToolCall

Approve = Iterable[str] | Callable[[ToolCall], bool | Awaitable[bool]]

HARMLESS = ("Agent", "Task", "StructuredOutput", ASK)
"""`Agent`, also called `Task`, starts a subagent, whose own calls pass the gate one by one."""
BACKGROUND = ("Monitor", "Workflow")


class ToolPolicy:
    def __init__(self, desk: str, read_only: Iterable[str], approve: Approve) -> None:
        self._desk = desk
        self._read_only = _patterns("read_only", read_only) + _patterns("", HARMLESS)
        self._function = approve if callable(approve) else None
        self._approve = [] if callable(approve) else _patterns("approve", approve)
        self._mistake = ""

    def side_effects(self, name: str) -> bool:
        return not any(fnmatchcase(name.lower(), pattern) for pattern in self._read_only)

    def know_tools(self, names: Collection[str]) -> None:
        """An entry of `approve=` that matches none of the agent's tools would approve them all."""
        names = [*names, *["Agent"] * ("Task" in names)]
        wrong = [p for p in self._approve if not any(_covers(p, name) for name in names)]
        mistake = " ".join(_explain(pattern, names) for pattern in wrong)
        if mistake and mistake != self._mistake:
            log.error("Desk %r blocks all side effects. %s", self._desk, mistake)
        self._mistake = mistake

    def veto(self, call: ToolCall) -> Veto | None:
        in_background = call.tool_name == "Bash" and call.input.get("run_in_background")
        if in_background or call.tool_name in BACKGROUND:
            return Veto("background")
        return Veto("setup", self._mistake) if self._mistake and call.side_effects else None

    async def need(self, call: ToolCall) -> Consent | None:
        if call.tool_name == ASK:
            return "answer"
        if not self._function:
            return "approval" if any(_covers(p, call.tool_name) for p in self._approve) else None
        try:
            return "approval" if await host.call(self._desk, self._function, call) else None
        except Exception:
            log.exception("approve= failed for call %s of desk %r", call.call_id, self._desk)
            return "approval" if call.side_effects else None


def _patterns(option: str, given: Iterable[str]) -> list[str]:
    if isinstance(given, str):
        raise InvalidInputError(f"{option} takes a list of tool names: [{given!r}]")
    return [pattern.strip().lower() for pattern in given]


def _covers(pattern: str, name: str) -> bool:
    """`order` is that tool on any MCP server, and `mcp__broker` is each tool of that server."""
    forms = (pattern, f"mcp__*__{pattern}", f"{pattern}__*")
    return any(fnmatchcase(name.lower(), form) for form in forms)


def _explain(pattern: str, names: Collection[str]) -> str:
    as_typed = {n.lower() if "__" in pattern else n.lower().rpartition("__")[2]: n for n in names}
    nearest = [as_typed[name] for name in get_close_matches(pattern, as_typed, 1, 0)]
    hint = f" The nearest is {nearest[0]!r}." if nearest else ""
    return f"approve= names {pattern!r}, which is none of the agent's tools.{hint}"
