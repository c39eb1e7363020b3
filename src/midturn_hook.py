"""`midturn hook`: pass one hook to its session's keeper, and print the answer.

This runs before and after every tool call, so it imports next to nothing. The keeper is started on
first use, holds the desk's lease and state, and ends with its Claude Code process.
"""

import json
import os
import socket
import sys
import zlib

BLOCK, WARN = 2, 1
"""Exit codes. On Stop, blocking would keep Claude going, so only the gate uses it."""
WAKE = 75
"""hooks.json turns it into the 2 that wakes Claude Code, so that no failure can start a turn."""


def command() -> None:
    """The `midturn` command. It starts here, outside the package, whose import takes 0.2 s."""
    if sys.argv[1:] in (["hook"], ["hook", "--wait"]):
        return main(wait="--wait" in sys.argv)
    from midturn.cli import main as cli

    return cli.main()


def main(*, wait: bool = False) -> None:
    """With `wait`, stay until an idle Claude Code should be woken."""
    if not os.environ.get("MIDTURN_DESK") or (wait and not _interactive()):
        return
    event = "PreToolUse"
    try:
        data = json.loads(sys.stdin.buffer.read())
        event = data["hook_event_name"]
        if not os.environ.get("MIDTURN_DB"):
            raise ValueError("MIDTURN_DESK is set, but MIDTURN_DB is not.")
        with _connect(str(data.get("session_id"))) as keeper:
            keeper.sendall(json.dumps(data | {"wait": wait}).encode() + b"\n")
            answer = json.loads(keeper.makefile("rb").readline() or '{"error": "its keeper ended"}')
        if "error" in answer:
            raise ValueError(answer["error"])
    except Exception as error:
        print(f"midturn: {error}", file=sys.stderr)
        sys.exit(BLOCK if event == "PreToolUse" else WARN)
    if "wake" in answer:
        print(answer["wake"], file=sys.stderr)
        sys.exit(WAKE)
    if answer:
        print(json.dumps(answer))


def _interactive() -> bool:
    """Anywhere else, Claude Code would hold its prompt until the waiting hook had ended."""
    in_terminal = os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli"
    return in_terminal and os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "1"


def _connect(session: str) -> socket.socket:
    started_in = os.getcwd()
    folder = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"midturn-{os.getuid()}")
    os.makedirs(folder, 0o700, exist_ok=True)
    os.chdir(folder)  # a socket's path may have only about 100 bytes
    if (info := os.stat(".")).st_uid != os.getuid() or info.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private to this user.")
    key = repr([session, os.environ["MIDTURN_DB"], os.environ["MIDTURN_DESK"]]).encode()
    name = f"{os.environ.get('CLAUDE_PID', 0)}-{zlib.crc32(key):x}{zlib.adler32(key):x}"
    return _dial(name) or _start(name, os.environ.get("CLAUDE_PROJECT_DIR", started_in))


def _dial(name: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(name) == 0:
        return connection
    connection.close()
    return None


def _start(name: str, cwd: str) -> socket.socket:
    """Listen on the keeper's behalf, so that this hook can queue while it starts."""
    import fcntl
    import subprocess

    with open("lock", "w") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel calls' hooks start together
        if connection := _dial(name):
            return connection
        if os.path.exists(name):
            os.unlink(name)
        listener.bind(name)
        listener.listen()
        fd, path = listener.fileno(), os.path.abspath(name)
        subprocess.Popen(
            [sys.executable, "-P", "-m", "midturn.plugin.keeper", str(fd), path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=cwd,
            pass_fds=[fd],
            start_new_session=True,
        )
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(name)
        return connection
