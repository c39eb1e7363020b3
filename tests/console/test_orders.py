"""Whatever the user's hands and the network do, no order goes out that they did not want."""

import asyncio

from playwright.async_api import expect

from tests.console.screen import (
    attach,
    button,
    card,
    centre,
    composer,
    health,
    in_one_browser,
    message,
    say,
    send_as,
)
from tests.console.trading import ORDER, order, quote, trading
from tests.support.browser import profile
from tests.support.floor import event, payloads

pytestmark = in_one_browser


async def received(desk):
    return [(p["text"], p["mode"]) for p in await payloads(desk, "received")]


async def test_a_mode_is_for_one_message_so_stop_still_stops(floor, desk):
    page = await floor.open(desk)
    async with trading(desk, [[quote(), order(500)], "Stopped."]) as broker:
        broker.open.clear()
        await send_as(page, "Follow-up", "buy 500 INFY")
        await broker.called.wait()
        await page.keyboard.type("stop\n")
        await expect(message(page, "stop")).to_contain_text("Stored, not read yet")
        broker.open.set()
        await expect(page.locator(".call.void")).to_contain_text("before the agent had read “stop”")
        await expect(message(page, "stop")).to_contain_text("Answered")
    assert await received(desk) == [("buy 500 INFY", "follow_up"), ("stop", "steer")]
    assert broker.fills == []


async def test_messages_typed_on_a_slow_network_stay_apart_and_in_order(floor, desk):
    page = await floor.open(desk)
    floor.relay.delay = 0.05
    await page.keyboard.type("buy 500\nINFY\nmake it 50\n")
    await expect(page.locator(".message:not(.letter)")).to_have_count(3)
    assert [text for text, _ in await received(desk)] == ["buy 500", "INFY", "make it 50"]


async def test_stop_overtakes_an_upload_which_is_taken_back_if_it_lands(floor, desk):
    page = await floor.open(desk)
    async with trading(desk, ["Nothing to stop.", [quote(), order(500)]]) as broker:
        broker.open.clear()
        await attach(page, "basket.csv", b"INFY,500\n")
        with floor.relay.fault("hold", "POST .*/messages") as upload:
            await say(page, "buy 500 INFY")
            await upload.met.wait()
            await page.keyboard.type("stop\n")
            await expect(message(page, "stop")).to_contain_text("Answered")
            await expect(page.locator(".letter")).to_contain_text(
                "your next message could go first"
            )
        await expect(page.locator(".attempt.good")).to_contain_text("“buy 500 INFY” arrived after")
        broker.open.set()
        late = await event(desk, "settled", 2)
    assert late.payload["state"] in ("retracted", "cancelled")
    assert [text for text, _ in await received(desk)] == ["stop", "buy 500 INFY"]
    assert broker.fills == []


async def test_a_message_that_lands_behind_a_halt_does_not_wait_for_the_resume(floor, desk):
    page = await floor.open(desk)
    with floor.relay.fault("hold", "POST .*/messages") as send:
        late = await say(page, "buy 500 INFY")
        await send.met.wait()
        await button(page, "Halt equities").click()
        await expect(health(page)).to_have_text("Halted")
        await button(page, "Dismiss").click()  # out of sight, but still looked out for
    await expect(late).to_contain_text("Retracted")


async def test_an_edit_that_comes_too_late_is_offered_as_a_correction(floor, desk):
    page = await floor.open(desk)
    await button(await send_as(page, "Follow-up", "buy 500 INFY"), "Edit").click()
    async with trading(desk, [[quote(), order(500)], "Stopped."]) as broker:
        broker.open.clear()
        await expect(page.get_by_role("alert")).to_contain_text("no longer waits")
        await broker.called.wait()
        await page.get_by_label("Edited text").fill("stop")
        await page.keyboard.press("Enter")
        await event(desk, "received", text="Correction to “buy 500 INFY”: stop", mode="steer")
        await expect(composer(page)).to_be_focused()
        broker.open.set()
        await expect(page.locator(".said")).to_contain_text("Stopped.")
    assert broker.fills == []


async def test_an_edit_that_the_gateway_refuses_as_late_keeps_its_text(floor, desk):
    page = await floor.open(desk)
    await button(await send_as(page, "Follow-up", "buy 500 INFY"), "Edit").click()
    await page.get_by_label("Edited text").fill("buy 50 INFY")
    with floor.relay.fault("hold", "PATCH") as edit:
        await page.keyboard.press("Enter")
        await edit.met.wait()
        await desk.take_undelivered()
    await expect(page.locator(".attempt")).to_have_count(0)
    await button(page, "Send as a correction").click()
    await event(desk, "received", text="Correction to “buy 500 INFY”: buy 50 INFY")


async def test_halt_and_send_go_to_the_desk_that_they_name(floor, desk):
    metals = await floor.desk("metals")
    page = await floor.open(desk)
    floor.relay.delay = 0.1
    await say(page, "for equities")
    await page.get_by_role("link", name="metals").click()
    await button(page, "Halt metals").click()
    await expect(await say(page, "for metals")).to_be_visible()
    await event(metals, "paused")
    assert await received(desk) == [("for equities", "steer")]
    assert await received(metals) == [("for metals", "steer")]
    assert not (await desk.overview()).paused


async def test_a_mistyped_name_makes_no_desk_but_asking_for_one_does(floor, desk):
    page = await floor.open(desk)
    for typed in ("equites", "x/y", "Equities"):
        await page.goto(f"{floor.url}#desk={typed}")
        await expect(page.get_by_role("heading", level=2)).to_contain_text(f"no desk “{typed}”")
        await expect(health(page)).to_have_text("No such desk")
        await expect(button(page, f"Halt {typed}")).to_be_disabled()
        await page.keyboard.type("buy\n")
    await expect(page.get_by_role("link", name="Open equities")).to_be_visible()
    await page.goto(f"{floor.url}#desk=+4477")
    await button(page, "Make this desk…").click()
    await button(page, "Open the new desk").click()
    await expect(await say(page, "hello")).to_be_visible()
    assert sorted(await floor.bus.desks()) == ["+4477", "equities"]


async def test_a_double_click_approves_one_order(floor, desk):
    page = await floor.open(desk)
    async with trading(desk, [order(1), order(900), "Done."], approve=[ORDER]) as broker:
        await say(page, "buy")
        approval = card(page, "Approval")
        await expect(button(approval, "Approve")).to_be_enabled()
        x, y = await centre(button(approval, "Approve"))
        await page.evaluate("""() => new MutationObserver((_, observer) => {
            const cards = [...document.querySelectorAll(".card")];
            const next = cards.find((card) => card.innerText.includes("900"));
            if (next) observer.disconnect(), next.querySelector(".primary").click();
        }).observe(document.body, { childList: true, subtree: true })""")  # as soon as it appears
        await page.mouse.click(x, y)
        await expect(approval).to_contain_text("900")
        await expect(button(approval, "Approve")).to_be_enabled()
        await page.mouse.down(click_count=2)  # a slow double click's second half
        await page.mouse.up(click_count=2)
        await approval.get_by_label("Reason for rejecting").fill("too large")
        await page.keyboard.press("Enter")
        await expect(page.locator(".said")).to_contain_text("Done.")
    assert broker.fills == [1]
    filled, rejected = await page.locator(".call").all()
    await expect(filled).to_contain_text("Approved by asha")
    await expect(filled).to_contain_text("COMPLETE")
    await expect(rejected).to_contain_text("Rejected by asha: too large")
    await expect(rejected).to_contain_text("Did not run")


async def test_nothing_ever_takes_the_place_of_halt(floor, desk):
    page = await floor.open(desk)
    for width in (360, 600, 800, 1280):
        await page.set_viewport_size({"width": width, "height": 700})
        place = await centre(button(page, "Halt equities"))
        await page.mouse.click(*place)
        await expect(button(card(page, "Halted"), "Lift this halt")).to_be_visible()
        assert await centre(button(page, "Halt equities")) == place
        await desk.resume(sender="asha")
        await expect(health(page)).to_have_text("Idle")


async def test_halt_leaves_a_browser_with_twenty_tabs(floor, browser):
    desks = [await floor.desk(f"desk-{n}") for n in range(20)]
    async with profile(browser, viewport={"width": 360, "height": 360}) as small:  # less to paint
        pages = [await floor.open(desk, context=small) for desk in desks]
        await asyncio.gather(*(desk.send(f"for {desk.name}") for desk in desks))
        for desk, page in zip(desks, pages, strict=True):
            await expect(page.locator(".message > .text")).to_have_text([f"for {desk.name}"])
        await pages[0].close()  # the tab that opened the stream
        await button(pages[-1], "Halt desk-19").click()
        await expect(health(pages[-1])).to_have_text("Halted")


async def test_a_send_whose_answer_is_lost_is_confirmed_by_the_log(floor, desk):
    page = await floor.open(desk)
    with floor.relay.fault("lose answer", "POST .*/messages"):
        await expect(await say(page, "buy 500 INFY")).to_be_visible()
        await expect(page.locator(".letter")).to_have_count(0)
    await expect(composer(page)).to_have_value("")
    assert len(await received(desk)) == 1


async def test_a_send_in_doubt_is_stored_once_however_often_it_is_sent(floor, desk):
    page = await floor.open(desk)
    with floor.relay.fault("404", "GET .*/(events|history)"):
        floor.relay.drop()
        with floor.relay.fault("lose answer", "POST .*/messages"):
            await say(page, "buy 500 INFY")
            await expect(page.locator(".letter")).to_contain_text("Not confirmed")
        await page.reload()
        await button(page, "Send again").click()
        await expect(page.locator(".letter")).to_contain_text("Stored")
    await expect(page.locator(".letter")).to_have_count(0)
    assert await received(desk) == [("buy 500 INFY", "steer")]
