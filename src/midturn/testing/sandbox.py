"""Options for a CLI that can reach only the scripted model, and holds nothing of yours."""

import os
import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

BUNDLED_CLI = Path(str(files("claude_agent_sdk"))) / "_bundled" / "claude"

_INHERITED = re.compile(r"(ANTHROPIC_|CLAUDE)\w*|(?i:(https?|all)_proxy)", re.ASCII)


def sealed_options(url: str, home: Path, **overrides: Any) -> ClaudeAgentOptions:
    inherited = [name for name in os.environ if _INHERITED.fullmatch(name)]
    env = dict.fromkeys(inherited, "") | {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "scripted",
        "CLAUDE_CONFIG_DIR": str(home),
        "HOME": str(home),
        "CLAUDE_CODE_TMPDIR": str(home),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    defaults: dict[str, Any] = {
        "env": env | overrides.pop("env", {}),
        "cwd": home,
        "setting_sources": [],
        "tools": [],
        "permission_mode": "default",
        "cli_path": _launcher(home, inherited) if inherited else None,
    }
    return ClaudeAgentOptions(**defaults | overrides)


def _launcher(home: Path, blanked: list[str]) -> Path:
    """The SDK passes this process's environment on, and can blank a variable but not drop it."""
    path = home / "claude"
    if not path.exists():
        drops = "".join(f'[ -n "${name}" ] || unset {name}\n' for name in blanked)
        path.write_text(f'#!/bin/sh\n{drops}exec {shlex.quote(str(BUNDLED_CLI))} "$@"\n')
        path.chmod(0o700)
    return path
