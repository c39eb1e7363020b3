"""The demo's scripted trader, on the real CLI."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from midturn.claude import Desk
from midturn.demo.broker import READ_ONLY, Fill, PaperBroker
from midturn.demo.trader import Job, Trader
from midturn.testing import ScriptedModel
from tests.support.floor import payloads, running


@asynccontextmanager
async def trading(desk, waits):
    broker = PaperBroker(lambda _: asyncio.sleep(0))
    async with ScriptedModel(Trader(desk, broker, 0, waits=waits).reply) as model:
        options = model.options(**broker.options())
        async with running(Desk(desk, options, read_only=READ_ONLY).run()):
            yield broker, model


async def ask(desk, text):
    return (await desk.wait((await desk.send(text)).trigger_id)).reply


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        (["Buy 1,000 shares of tcs"], ("buy", 1000, "TCS")),
        (["buy 500"], ("buy", 500, "INFY")),
        (["sell WIPRO 20", "no, 30 please"], ("sell", 30, "WIPRO")),
        (["buy 500 INFY", "not INFY, TCS"], ("buy", 500, "TCS")),
        (["buy 500 INFY", "stop, make it 50"], ("buy", 50, "INFY")),
        (["buy 500 INFY", "is it 9 yet?"], ("buy", 500, "INFY")),
        (["buy 500 INFY", "Don\u2019t buy"], None),
        (["buy 500 AAPL"], None),
        (["buy 500 shares of AAPL"], None),
        (["buy 500 INFY", "make it aapl"], None),
        (["buy 500 AAPL", "make it 50"], None),
    ],
)
def test_trader_trades_what_it_is_told_or_nothing(lines, wanted):
    job = Job(0)
    for line in lines:
        job.hear(line)
    assert (None if job.objection else (job.side, job.qty, job.symbol)) == wanted


async def test_first_order_waits_for_a_slow_correction_and_later_ones_do_not(desk):
    async with trading(desk, waits=True) as (broker, model):
        assert "buy 500 INFY" in await ask(desk, "hello")
        await desk.send("buy 500 TCS")
        await model.request(1)
        await asyncio.sleep(1.5)
        assert "Bought 50 TCS." in await ask(desk, "make it 50")
        assert "Sold 20 TCS." in await ask(desk, "sell 20 TCS")
        assert "You hold 30 TCS." in await ask(desk, "position?")
    assert broker.book == [Fill("buy", 50, "TCS"), Fill("sell", 20, "TCS")]
    assert [p["input"]["qty"] for p in await payloads(desk, "tool_blocked")] == [500]
    assert json.loads((await payloads(desk, "tool_ended"))[-1]["result"])["filled_qty"] == 20


async def test_cancelled_order_is_forgotten(desk):
    async with trading(desk, waits=True) as (broker, model):
        order = await desk.send("buy 500 INFY")
        await model.request(0)
        await desk.cancel()
        await desk.wait(order.trigger_id)
        assert "Type" in await ask(desk, "hello")
    assert broker.book == []
