"""How long a halt takes while something else keeps the desk or the gateway busy."""

import asyncio
import base64
import io
import json
import random

from PIL import Image

from benchmarks.measure import always_under, child, mb, timed
from midturn import EventBus, SteeringInbox
from midturn.server.app import MAX_BODY
from tests.support.command import serving
from tests.support.gateway import DESK, MESSAGES, client
from tests.support.postgres import Postgres, relay

CHUNK = 2**18


async def feed(location):
    async with EventBus(location) as bus:
        inbox = SteeringInbox(bus, "equities")
        await inbox.send("the market is open", mode="note")
        print("feeding")
        while True:
            await inbox.send("INFY 1520.40", source="prices", mode="note", replaces="INFY")
            await asyncio.sleep(0.005)


async def under_a_feed(run, store, near, far):
    async with child(feed, near) as feeder:
        await feeder.stdout.readline()
        async with EventBus(far) as bus:
            inbox, times = SteeringInbox(bus, "equities"), []
            for _ in range(run.size(10, 2)):
                await asyncio.sleep(0.1)
                times.append(await timed(inbox.halt()))
                await inbox.resume()
        assert feeder.returncode is None, "the feed has died"
    return always_under(f"A halt under a busy feed, {store}", times, 1)


def photo(rng, size):
    """A JPEG of noise, of about `size` bytes."""
    height = size // 3600
    picture = Image.frombytes("RGB", (4000, height), rng.randbytes(4000 * height * 3))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


async def under_an_upload(run, what, name, data):
    async def chunks():
        for start in range(0, len(body), CHUNK):
            yield body[start : start + CHUNK]

    contents = (data + bytes([n]) for n in range(3))  # equal files would be stored only once
    files = [{"name": name, "data": base64.b64encode(one).decode()} for one in contents]
    body, times = json.dumps({"attachments": files}).encode(), []
    with serving(run.file()) as server:
        async with client(server) as http:
            await http.post(MESSAGES, json={"text": "work the order"})
            headers = {"Content-Type": "application/json"}
            upload = asyncio.create_task(http.post(MESSAGES, content=chunks(), headers=headers))
            while not upload.done():
                for control in ("halt", "resume"):  # either may be the one that is held up
                    times.append(await timed(succeeds(http.post(f"{DESK}/{control}"))))
            await succeeds(upload)
    return always_under(f"A halt while the gateway takes {mb(len(body))} of {what}", times, 0.25)


async def succeeds(request):
    (await request).raise_for_status()


async def halts(run):
    yield await under_a_feed(run, "SQLite", path := run.file(), path)
    with Postgres() as server:
        async with relay(url := server.new_database(), delay=0.01) as far:  # each way
            yield await under_a_feed(run, "PostgreSQL 20 ms away", url, far.url)
    rng, size = random.Random(run.seed), run.size(MAX_BODY // 4 - 200_000, 2_000_000)
    yield await under_an_upload(run, "files", "ticks.bin", rng.randbytes(size))
    yield await under_an_upload(run, "photos", "desk.jpg", photo(rng, size))
