"""What lies between the browser and the gateway: a relay that misbehaves on demand, and nginx."""

import asyncio
import re
import shutil
import subprocess
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import pytest

from tests.support.postgres import await_port, free_port

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
PREFIX = "/trading/console/"
REQUEST_LINE = re.compile(rb"(GET|POST|PATCH|DELETE) /\S* HTTP/1.1\r\n")


@contextmanager
def nginx(folder, upstream):
    """The port of a proxy that serves `upstream` under `PREFIX`, set up as docs/console.md says."""
    if not NGINX:
        pytest.skip("nginx is not installed")
    port, kinds = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port};
                location {PREFIX} {{
                    proxy_pass {upstream};
                    proxy_set_header Host $http_host;
                    proxy_http_version 1.1;
                    client_max_body_size 72m;
                }}
            }}
        }}""")
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]) as proxy:
        try:
            await_port(port)
            yield port
        finally:
            proxy.kill()


@dataclass
class Fault:
    kind: str
    pattern: str
    met: asyncio.Event = field(default_factory=asyncio.Event)
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Relay:
    """Passes bytes on after `delay` seconds, and while `flowing` is set."""

    def __init__(self, upstream):
        self.upstream, self.delay, self.flowing = upstream, 0, asyncio.Event()
        self._faults, self._connections = [], set()
        self.flowing.set()

    @asynccontextmanager
    async def listening(self):
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0) as server:
            try:
                yield server.sockets[0].getsockname()[1]
            finally:
                self.drop()

    def drop(self):
        for connection in self._connections:
            connection.cancel()

    @contextmanager
    def fault(self, kind, pattern):
        """Mistreat the requests whose first line matches.

        "hold" keeps the first such request until the block ends, and then passes it on, even if its
        sender has gone. "lose answer" passes each on and hangs up. "404" answers in its place.
        """
        self._faults.append(fault := Fault(kind, pattern))
        try:
            yield fault
        finally:
            self._faults.remove(fault)
            fault.over.set()

    def _fault_for(self, line):
        for fault in self._faults:
            if re.search(fault.pattern, line) and not (fault.kind == "hold" and fault.met.is_set()):
                fault.met.set()
                return fault
        return None

    async def _serve(self, from_browser, to_browser):
        self._connections.add(asyncio.current_task())
        fault = to_gateway = None

        async def carry(reader):
            data = await reader.read(2**20)
            await asyncio.sleep(self.delay)
            await self.flowing.wait()
            return data

        async def requests():
            nonlocal fault
            while data := await carry(from_browser):
                if line := REQUEST_LINE.match(data):
                    fault = self._fault_for(line[0].decode())
                if fault and fault.kind == "404":
                    return to_browser.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                if fault and fault.kind == "hold":
                    await fault.over.wait()
                to_gateway.write(data)
            return await asyncio.sleep(2 if fault else 0)  # nginx drops a request once we hang up

        async def answers():
            while (data := await carry(from_gateway)) and not (
                fault and fault.kind == "lose answer"
            ):
                to_browser.write(data)

        pumps = []
        with suppress(asyncio.CancelledError, ConnectionError):
            from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", self.upstream)
            pumps = [asyncio.create_task(pump()) for pump in (requests, answers)]
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.cancel()
        for writer in filter(None, (to_browser, to_gateway)):
            writer.close()
        self._connections.discard(asyncio.current_task())
        await asyncio.gather(*pumps, return_exceptions=True)
