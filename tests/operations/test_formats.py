"""What released versions stored. Add a fixture for each new format, and never change an old one.

Each holds a scripted turn with a correction, its transcript trimmed to the messages, a snapshot, a
named subscriber, a waiting image and a pause.
"""

import shutil
from pathlib import Path

import pytest

from midturn import EventBus, SteeringInbox
from midturn.audit import Audit
from midturn.claude import Desk
from midturn.testing import ScriptedModel
from tests.support.floor import running

FIXTURES = Path(__file__).parents[1] / "fixtures"
HEADS = {
    "format-1.sqlite": "24:2447d5f0734e2e0f762401c1acc49219ec2c117bf92b65cdc021082e6c44e1c3",
    "format-1.sql": "24:e461626d494bc0dcae0f7eed1301664d6a099b8a57af7fe73f11139cefc9216d",
}


@pytest.mark.parametrize("name", HEADS)
async def test_released_format_opens_whole_and_its_desk_goes_on(request, path, name):
    if name.endswith(".sqlite"):
        location = shutil.copy(FIXTURES / name, path)
    else:
        server = request.getfixturevalue("server")
        server.restore(location := server.new_database(), (FIXTURES / name).read_bytes())
    async with ScriptedModel(["A teal square."]) as model, EventBus(location) as bus:
        inbox = SteeringInbox(bus, "equities")
        repeat = await inbox.send("buy 500 INFY", sender="asha", key="click-17")
        assert (await inbox.status(repeat.trigger_id)).reply == "Bought 50."
        assert (await anext(bus.subscribe("equities", name="compliance"))).payload[
            "sender"
        ] == "ben"
        desk = await inbox.overview()
        assert (desk.paused, desk.settings.timezone) == (True, "Asia/Kolkata")
        await inbox.resume()
        async with running(Desk(inbox, model.options()).run()):
            assert (await inbox.wait(desk.pending[0].trigger_id)).reply == "A teal square."
        told = model.requests[0].text
        assert [told.count(t) for t in ("> make it 50, रुको", "FILLED-50", "image/png")] == [1] * 3
        assert "desk's log" not in told  # the transcript was enough
        audit = Audit(HEADS[name])
        for event in await bus.history("equities"):
            audit.feed(event)
        assert [summary.faults for summary in audit.finish()] == [[]]
