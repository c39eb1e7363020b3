"""Every mode and control at random against the real CLI, judged by the model and the broker."""

import asyncio
import random
from contextlib import suppress

import pytest

from midturn import MidturnError
from midturn.testing import Think
from tests.support.floor import ORDER, fail, final, order, png, quote, running

SENDS = ["steer", "steer", "now", "now", "note", "follow_up", "long", "image", "redirect"]
CONTROLS = ["cancel", "pause", "retract", "prioritize"]


@pytest.mark.parametrize("seed", [1, 2])
async def test_storm_places_no_stale_order_cuts_none_and_strands_nothing(scene, seed):
    plans, hands = random.Random(seed), random.Random(-seed)
    calm, sent = False, {}

    def script(request):
        """An order's quantity is the index of the request that planned it."""
        if calm or plans.random() < 0.2:
            return "done"
        calls = [
            quote(seconds=plans.random() / 20),
            fail(),
            order(request.index, seconds=plans.random() / 20),
        ]
        return [Think(plans.random() / 30), *plans.sample(calls, plans.randint(1, 3))]

    async def act(n):
        text, target = f"<{n}>", hands.choice(s.receipts).trigger_id
        move = hands.choice(SENDS + CONTROLS)
        if move in ("cancel", "pause"):
            await getattr(s.inbox, move)(sender="asha")
            await asyncio.sleep(hands.random() / 20)
            await s.inbox.resume(sender="asha")
            return
        if move in ("retract", "prioritize"):
            await getattr(s.inbox, move)(target, *[3] * (move == "prioritize"))
            return
        if move == "redirect":
            s.receipts.append(await s.inbox.redirect(text, sender="asha"))
        else:
            mode = "steer" if move in ("long", "image") else move
            padding, files = " ." * 6000 * (move == "long"), [png()] * (move == "image")
            await s.send(
                text + padding, mode=mode, attachments=files, sender=hands.choice(["asha", "ben"])
            )
        receipt = s.receipts[-1]
        if move not in ("note", "follow_up"):
            known = {*s.broker.orders, *(call.input.get("qty") for call in receipt.in_flight)}
            sent[text] = receipt, known

    async def approver():
        async for event in s.inbox.bus.subscribe(s.inbox.name):
            if event.kind == "approval_requested":
                with suppress(MidturnError):
                    await getattr(s.inbox, "reject" if event.seq % 5 == 0 else "approve")(
                        event.payload["call_id"]
                    )

    async with scene(script, approve=[ORDER] * (seed % 2)) as s, running(approver()):
        await s.model.request(0)
        for n in range(70):
            await asyncio.sleep(hands.expovariate(8))
            with suppress(MidturnError):
                await act(n)
        calm = True
        await s.send("the end")  # takes the last notes along
        states = await s.states()

        assert set(states) <= {"answered", "cancelled", "retracted"}
        assert len(await s.payloads("settled")) == len(states)
        assert s.broker.orders, "the storm must let some orders through to prove anything"
        assert s.broker.orders == s.broker.fills
        assert all(s.conversation.count(f"FILLED-{qty}\n") == 1 for qty in s.broker.orders)
        for text, (receipt, known) in sent.items():
            copies = s.conversation.count(f"> {text}")
            if (await final(s.inbox, receipt)).state != "answered":
                assert copies <= 1
                continue
            assert copies == 1
            stale = [
                q
                for q in s.broker.orders
                if q not in known and text not in s.model.requests[q].text
            ]
            assert stale == [], f"planned without {text}"
