"""The `midturn` command, as a user runs it."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.postgres import await_port

MIDTURN = Path(sys.executable).with_name("midturn")
TOKEN = "test-token"


async def midturn(*args, stdin=b"", env=None, cwd=None):
    """The result has `out`, `err`, `returncode` and, for --json, `values()`."""
    result = await asyncio.to_thread(
        subprocess.run,
        [MIDTURN, *map(str, args)],
        input=stdin,
        capture_output=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=120,
    )
    result.out, result.err = result.stdout.decode(), result.stderr.decode()
    result.values = lambda: [json.loads(line) for line in result.out.splitlines()]
    return result


@contextmanager
def serving(db, *args, port=0, token=TOKEN, **popen):
    """`midturn serve`, with its `url` and `port`."""
    command = [MIDTURN, "serve", "--db", db, "--port", str(port), *args]
    env = os.environ | {"MIDTURN_TOKEN": token} | popen.pop("env", {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, **popen) as server:
        try:
            server.url, port = re.search(r"(http://.*:(\d+))/", server.stdout.readline()).groups()
            server.port = int(port)
            await_port(server.port)
            yield server
        finally:
            server.terminate()
