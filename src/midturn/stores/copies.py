"""What the Claude CLI keeps of a conversation on this machine.

The CLI names each of these files after its session. The id of every session that a `Desk` starts
begins with that desk's prefix, so its files can be found even if it was killed before it logged
anything.
"""

import hashlib
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_SESSION = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Sessions:
    """A desk's sessions: those that a `Desk` started, and any that are added."""

    def __init__(self, marker: str, desk: str) -> None:
        self._half = hashlib.sha256(f"{marker} {desk}".encode()).digest()[:8]
        self._prefix = self.new()[:18]
        self._others: set[str] = set()

    def add(self, *sessions: str | None) -> None:
        self._others.update(one for one in sessions if one and _SESSION.fullmatch(one))

    def new(self) -> str:
        return str(uuid.UUID(bytes=self._half + os.urandom(8), version=4))

    def among(self, paths: Iterator[Path]) -> list[Path]:
        return [p for p in paths if p.name.startswith(self._prefix) or p.name[:36] in self._others]


@dataclass(frozen=True, slots=True)
class Copies:
    """The two folders that a CLI writes to. The methods block, so call them in a thread."""

    config: Path
    temporary: Path

    @classmethod
    def of(cls, env: Mapping[str, str], cwd: str | Path | None = None) -> "Copies":
        """Those of a CLI that is started in `cwd`, with `env` added to this process's."""
        env = {**os.environ, **env}
        config = env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude")
        temporary = env.get("CLAUDE_CODE_TMPDIR") or env.get("TMPDIR") or "/tmp"
        return cls(*(Path(cwd or "", folder).absolute() for folder in (config, temporary)))

    def first_transcript(self, session: str) -> Path | None:
        """Where the CLI has put the transcript of a new session, once it has one."""
        return next(self.config.glob(f"projects/*/{session}.jsonl"), None)

    def put_transcript(self, session: str, lines: Iterable[str]) -> Path:
        """Write a transcript for one CLI to resume. One that outlived its runner has another."""
        (folder := self.config / "midturn").mkdir(parents=True, exist_ok=True)
        path = Path(tempfile.mkdtemp(prefix=f"{session}.", dir=folder), f"{session}.jsonl")
        with path.open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
        return path

    def clear_transcript(self, path: Path) -> None:
        """Remove one CLI's transcript, and leave what it may share with another."""
        _remove([path.parent] if path.parent.parent == self.config / "midturn" else [path])

    def clear(self, sessions: Sessions) -> None:
        """Remove transcripts, tool results and pictures. The agent's own working files stay."""
        _remove(sessions.among(self.config.glob("projects/*/*")))
        _remove(sessions.among(self.config.glob("midturn/*")))
        for folder in self._scratch(sessions):
            _remove([folder / "images", folder / "tasks"])
        for root in {self.temporary, Path(tempfile.gettempdir())}:  # from the SDK's own resume
            _remove(
                path.parents[2]
                for path in sessions.among(root.glob("claude-resume-*/projects/*/*"))
            )

    def erase(self, sessions: Sessions) -> None:
        """Remove the working files too: the scratch folder, task lists and file checkpoints."""
        self.clear(sessions)
        _remove([*sessions.among(self.config.glob("*/*")), *self._scratch(sessions)])

    def _scratch(self, sessions: Sessions) -> list[Path]:
        return sessions.among(self.temporary.glob(f"claude-{os.getuid()}/*/*"))


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
