"""A mock chat service for `chat_bot.py`. It plays a few users, and prints the bot's replies.

Like real ones, it delivers a thread's updates in order and at least once, and is sometimes down.
"""

import asyncio
import itertools
import re
import socket
import sys
from collections import defaultdict

from aiohttp import ClientSession, web

PORT = 8760
URL = f"http://127.0.0.1:{PORT}"
FILES = {"orders.csv": ("text/csv", b"symbol,qty\nWIPRO,70\n"), "photo.png": ("image/png", b"?")}


def script(request):
    """The scripted model lists the orders that it has been sent."""
    heard = re.sub(r"\(scripted\).*", "", request.text)
    orders = re.findall(r"(?:buy|sell) \d+ [A-Z]+|[A-Z]+,\d+", heard)
    return f"(scripted) I have read: {'; '.join(orders)}"


class Service:
    def __init__(self, http):
        self.http, self.hook = http, asyncio.get_running_loop().create_future()
        self.replies, self.attempts = defaultdict(asyncio.Queue), defaultdict(int)
        self.ids = itertools.count()

    async def set_webhook(self, request):
        self.hook.set_result(await request.json())
        return web.Response()

    async def file(self, request):
        return web.Response(body=FILES[request.match_info["id"]][1])

    async def take_reply(self, request):
        """It refuses each reply once, and shows no key twice."""
        reply = await request.json()
        self.attempts[reply["key"]] += 1
        if self.attempts[reply["key"]] == 1:
            raise web.HTTPServiceUnavailable
        if self.attempts[reply["key"]] == 2:
            self.replies[reply["thread"]].put_nowait(reply["text"])
        return web.Response()

    async def say(self, thread, user, message, text, *files, edited=False):
        hook = await self.hook
        update = {
            "id": f"update-{next(self.ids)}",
            "thread": thread,
            "user": user,
            "message": message,
            "text": text,
            "edited": edited,
            "files": [{"id": name, "name": name, "type": FILES[name][0]} for name in files],
        }
        for _ in range(2):  # as if the bot's first answer was lost
            await self.http.post(hook["url"], json=update, headers={"X-Secret": hook["secret"]})

    async def show_reply(self, thread):
        print(f"{thread}: {await self.replies[thread].get()}", flush=True)

    async def play(self):
        asha, ben = "-100200:7", "-100200:8"
        await self.say(asha, "asha", "m1", "buy 500 INFY")
        await self.say(asha, "asha", "m2", "sell 20 TCS")
        await self.say(asha, "asha", "m1", "buy 50 INFY", edited=True)
        await self.say(ben, "ben", "m3", "work these", "orders.csv")
        await self.show_reply(asha)
        await self.show_reply(ben)
        await self.say(asha, "asha", "m2", "sell 2 TCS", edited=True)
        await self.show_reply(asha)
        await self.say(ben, "ben", "m4", "and this", "photo.png")
        await self.show_reply(ben)


async def main(port=PORT):
    async with ClientSession(raise_for_status=True) as http:
        service, app = Service(http), web.Application()
        app.router.add_put("/webhook", service.set_webhook)
        app.router.add_get("/files/{id}", service.file)
        app.router.add_post("/replies", service.take_reply)
        await (server := web.AppRunner(app)).setup()
        listener = socket.create_server(("127.0.0.1", int(port)))
        await web.SockSite(server, listener).start()
        print(f"Waiting for a bot at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        try:
            await service.play()
        finally:
            await server.cleanup()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
