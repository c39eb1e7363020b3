"""A network that a test can cut."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit


@asynccontextmanager
async def cable(url):
    """The same URL through a proxy, and a function that cuts its connections."""
    port, ends = urlsplit(url).port, []

    async def copy(reader, writer):
        ends.append(writer.transport)
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def carry(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    def cut():
        while ends:
            ends.pop().abort()

    async with await asyncio.start_server(carry, "127.0.0.1", 0) as proxy:
        try:
            yield url.replace(f":{port}/", f":{proxy.sockets[0].getsockname()[1]}/"), cut
        finally:
            cut()
