"""A small trading day on three desks, with a paper broker and a scripted model. It needs no key."""

import asyncio
import re
import tempfile
from datetime import UTC, datetime, timedelta

from paper_desk import BROKER, ORDER, QUOTE

from midturn import EventBus, EventKind, Floor, NotAllowedError, SteeringInbox
from midturn.claude import Worker
from midturn.testing import Call, ScriptedModel


def script(request):
    """Orders what the latest "buy" says, up to any pinned limit."""
    *_, (qty, symbol, since) = re.findall(r"> buy (\d+) (\w+)((?:(?!> buy).)*)", request.text, re.S)
    if "filled" in since:
        return "(scripted) Done."
    limits = re.findall(r"never more than (\d+)", request.text)
    return Call(ORDER, {"symbol": symbol, "qty": min(map(int, [qty, *limits]))})


async def approval_for(inbox, receipt):
    async for event in inbox.bus.subscribe(inbox.name, after=receipt.seq):
        if event.kind == EventKind.APPROVAL_REQUESTED:
            return event.payload["call_id"]
    raise RuntimeError("The bus has closed.")


async def day(bus):
    equities, metals, bonds = (SteeringInbox(bus, name) for name in ("equities", "metals", "bonds"))

    print("-- A pinned limit, a price feed and a morning timer")
    await equities.pin("never more than 100 shares", key="limit", sender="risk")
    for price in range(1500, 1650):
        await equities.send(f"INFY {price}", source="prices", mode="note", replaces="INFY")
    print("unread:", [message.text for message in await equities.pending()])
    opening = datetime.now(UTC) + timedelta(seconds=1)
    await equities.wait((await equities.send("buy 500 INFY", not_before=opening)).trigger_id)

    print("-- A large order needs a second person")
    await metals.configure(self_approval=False)
    gold = await metals.send("buy 400 GOLD", sender="asha")
    call_id = await approval_for(metals, gold)
    try:
        await metals.approve(call_id, sender="asha")
    except NotAllowedError:
        print("asha may not approve her own order")
    await metals.approve(call_id, sender="ben")
    await metals.wait(gold.trigger_id)

    print("-- Risk halts the floor")
    gilts = await bonds.send("buy 900 GILT", sender="ben")
    await approval_for(bonds, gilts)
    await Floor(bus).halt(reason="the exchange is down", sender="risk")
    status = await bonds.wait(gilts.trigger_id)
    print(f"{status.state}: {status.reason}")
    print("held:", [desk.desk for desk in (await Floor(bus).overview()).desks if desk.paused])


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with EventBus(f"{folder}/desks.db") as bus, ScriptedModel(script) as model:
            worker = Worker(
                bus,
                lambda _: model.options(**BROKER),
                read_only=[QUOTE],
                approve=lambda call: call.input.get("qty", 0) > 100,
            )
            async with asyncio.TaskGroup() as tasks:
                serving = tasks.create_task(worker.run())
                await day(bus)
                serving.cancel()


asyncio.run(main())
