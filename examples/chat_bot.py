"""A bot for a chat service that calls a webhook. Run `chat_service.py` beside it.

Each thread is a desk. For real Claude, give the worker `ClaudeAgentOptions()` of your own.
"""

import asyncio
import hmac
import secrets
import sys
from contextlib import suppress

from aiohttp import ClientError, ClientSession, web
from chat_service import URL, script

from midturn import Attachment, EventBus, EventKind, InvalidInputError, SteeringInbox
from midturn.claude import Worker
from midturn.testing import ScriptedModel

SECRET = secrets.token_hex()


async def post(service, thread, text, key):
    while True:  # the key lets the service drop a repeat
        with suppress(ClientError, TimeoutError):
            await service.post("/replies", json={"thread": thread, "text": text, "key": key})
            return
        await asyncio.sleep(1)


async def receive(bus, service, update):
    """If this raises, the service gets a 500 and delivers the update again."""
    inbox, files = SteeringInbox(bus, update["thread"]), []
    await inbox.configure(debounce=1)  # a burst gets one answer
    try:
        for file in update["files"]:
            data = await (await service.get(f"/files/{file['id']}")).read()
            files.append(Attachment(name=file["name"], media_type=file["type"], data=data))
        await inbox.send(
            f"(edited) {update['text']}" if update["edited"] else update["text"],
            sender=update["user"],
            attachments=files,
            key=update["id"],  # a retry is stored once
            replaces=update["message"],  # an edit replaces what is unread, or else corrects it
        )
    except InvalidInputError as error:  # no retry can help
        await post(service, update["thread"], f"Not sent. {error}", update["id"])


async def reply(bus, service):
    async for event in bus.subscribe(name="chat-bot"):  # a restart goes on where this one stopped
        if event.kind == EventKind.SAID:
            await post(service, event.desk, event.payload["text"], event.hash)
        elif event.kind == EventKind.SETTLED and event.payload["state"] == "failed":
            await post(service, event.desk, f"Failed. {event.payload['reason']}", event.hash)


async def main(url=URL):
    async def webhook(request):
        if not hmac.compare_digest(request.headers.get("X-Secret", ""), SECRET):
            raise web.HTTPUnauthorized
        await receive(bus, service, await request.json())
        return web.Response()  # only now, as the message is stored

    app, service = web.Application(), ClientSession(url, raise_for_status=True)
    app.router.add_post("/", webhook)
    async with EventBus("chats.db") as bus, service, ScriptedModel(script) as model:
        await (server := web.AppRunner(app)).setup()
        await web.TCPSite(server, "127.0.0.1", 0).start()
        hook = {"url": f"http://127.0.0.1:{server.addresses[0][1]}/", "secret": SECRET}
        await service.put("/webhook", json=hook)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(reply(bus, service))
            await Worker(bus, lambda _: model.options()).run()


asyncio.run(main(*sys.argv[1:]))
