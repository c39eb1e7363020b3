"""A throwaway PostgreSQL, and PgBouncer, on loopback. Neither runs as root."""

import asyncio
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

USER = "nobody" if os.geteuid() == 0 else None
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
_INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
BIN = _INITDB and Path(_INITDB).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def await_port(port):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on {port}")


class Postgres:
    def __init__(self, parent=None):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="pg-", dir=parent)), free_port()
        self._names = itertools.count()
        if USER:
            shutil.chown(self.folder, USER)

    def _run(self, program, *args, check=True, stdin=None):
        command = [BIN / program, *map(str, args)]
        return subprocess.run(
            command, input=stdin, user=USER, cwd=self.folder, capture_output=True, check=check
        )

    def __enter__(self):
        self._run("initdb", "data", "-U", "desk", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """As a crash: no checkpoint, and no goodbye to clients."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate", check=False)

    def running(self):
        return self._run("pg_ctl", "status", "-D", "data", check=False).returncode == 0

    def new_database(self, *options):
        name = f"desks{next(self._names)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", self.port, "-U", "desk", *options, name)
        return f"postgresql://desk@127.0.0.1:{self.port}/{name}"

    def psql(self, url, *args):
        return self._run("psql", "-qAt", "-v", "ON_ERROR_STOP=1", *args, url).stdout.decode()

    def restore(self, url, dump):
        self._run("psql", "-v", "ON_ERROR_STOP=1", url, stdin=dump)

    def schema(self, url):
        dump = self._run("pg_dump", "--schema-only", url).stdout.decode()
        return [line for line in dump.splitlines() if not line.startswith(("--", "\\"))]

    @contextmanager
    def replica(self):
        """A second server that has all that is committed now, and gets nothing more."""
        other = Postgres(self.folder.parent)
        try:
            source = ("-h", "127.0.0.1", "-p", self.port, "-U", "desk")
            other._run("pg_basebackup", *source, "-D", "data", "-c", "fast", "--no-sync")
            other.start()
            yield other
        finally:
            other.__exit__()

    @contextmanager
    def bouncer(self, url):
        """The same database, through PgBouncer in transaction mode."""
        port = free_port()
        (self.folder / "users").write_text('"desk" ""\n')
        (self.folder / "bouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
            f"listen_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_type=trust\n"
            "auth_file=users\npool_mode=transaction\ndefault_pool_size=2\n"
        )
        with subprocess.Popen([PGBOUNCER, "-q", "bouncer.ini"], user=USER, cwd=self.folder) as run:
            try:
                await_port(port)
                yield url.replace(str(self.port), str(port))
            finally:
                run.kill()


@asynccontextmanager
async def relay(url, delay=0.0):
    """The database at `url` from `delay` seconds away. `switch(port)` moves to another server."""
    loop, port, open_ends, tasks = asyncio.get_running_loop(), urlsplit(url).port, set(), set()

    async def carry(reader, writer):
        open_ends.add(writer)
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                loop.call_later(delay, lambda d=data: writer.is_closing() or writer.write(d))
        await asyncio.sleep(delay + 0.001)
        writer.close()

    async def serve(client_reader, client_writer):
        tasks.add(asyncio.current_task())
        with closing(client_writer), suppress(ConnectionError):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(carry(client_reader, writer), carry(reader, client_writer))

    def switch(new_port):
        nonlocal port
        port = new_port
        while open_ends:
            open_ends.pop().close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        own_port = server.sockets[0].getsockname()[1]
        try:
            yield SimpleNamespace(url=url.replace(f":{port}/", f":{own_port}/"), switch=switch)
        finally:
            switch(port)
            await asyncio.gather(*tasks)
