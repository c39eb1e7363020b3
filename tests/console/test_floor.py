"""What needs a person is seen, and can be dealt with."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.async_api import expect

from midturn.claude import Worker
from midturn.testing import Call, Fail, ScriptedModel
from tests.console.screen import button, card, health, in_one_browser, message, say, send_as
from tests.console.trading import order, trading
from tests.support.floor import event, running

pytestmark = in_one_browser


def row(page, desk):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=desk, exact=True))


async def test_the_floor_is_live_and_halts_all_desks(floor, desk):
    metals = await floor.desk("metals")
    page = await floor.open()
    await expect(row(page, "equities")).to_contain_text("Idle")
    await metals.send("sell gold")
    await expect(row(page, "metals")).to_contain_text("No runner")
    await expect(page).to_have_title("(1) No runner on metals · Floor · midturn")
    await page.get_by_role("link", name="1 desk needs a person").click()
    await expect(page.locator("tbody th")).to_have_text(["metals"])

    await button(page, "Halt all").dblclick()
    await page.keyboard.type("exchange outage\n")
    await expect(card(page, "All desks halted")).to_contain_text("exchange outage by asha")
    await expect(page.locator("td.state")).to_have_text(["Halted", "Halted"])
    await button(page, "Lift on all desks").click()
    await expect(page).to_have_title("Floor · midturn")
    await button(page, "All desks").click()
    await button(page, "Halt metals").click()
    await expect(page.locator("td.state")).to_have_text(["Idle", "Halted"])


async def test_an_idle_desk_under_a_worker_is_healthy_and_has_its_cost(floor, desk):
    page = await floor.open(desk)
    async with (
        ScriptedModel(["Hello."]) as model,
        running(Worker(floor.bus, lambda _: model.options(), idle=0.1).run()),
    ):
        await expect(await say(page, "hello")).to_contain_text("Answered")
        await event(desk, "released")
        await expect(page.locator(".amount")).not_to_have_text("$0.00")
        await expect(health(page)).to_have_text("Idle")
        await expect(page).to_have_title("equities · midturn")


async def test_a_providers_error_needs_a_person(floor, desk):
    page = await floor.open(desk)
    async with trading(desk, lambda _: Fail(400, "Your credit balance is too low")):
        await say(page, "buy 500")
        await expect(card(page, "Cannot work")).to_contain_text(re.compile("credit", re.I))
        await expect(health(page)).to_have_text("Cannot work")


async def test_each_hold_says_who_and_why_and_is_lifted_alone(floor, desk):
    await desk.halt(reason="over the limit", sender="ravi")
    page = await floor.open(desk)
    await button(page, "Desk actions").click()
    await page.get_by_text("Pause…").click()
    await page.keyboard.type("lunch\n")
    await expect(card(page, "Halted")).to_contain_text("over the limit by ravi")
    await expect(card(page, "Paused")).to_contain_text("lunch by asha")
    await button(page, "Lift this pause").click()
    await expect(page.locator(".notice").last).to_contain_text("asha lifted asha's pause")
    assert [hold.by for hold in (await desk.overview()).holds] == ["ravi"]


async def test_an_unknown_outcome_is_recorded_by_a_person(floor, desk):
    page = await floor.open(desk)
    async with trading(desk, [order(500, "LOST"), "I got no answer."]):
        await say(page, "buy 500")
        await expect(health(page)).to_have_text("Orders blocked")
        await card(page, "Unknown outcome").get_by_label("What happened").fill("filled 200")
        await button(page, "Record the outcome").click()
        await expect(page.locator(".call")).to_contain_text(re.compile("by asha: *filled 200"))
        await expect(card(page, "Unknown outcome")).to_have_count(0)


async def test_a_question_is_answered_by_choice_and_in_words(floor, desk):
    def ask(question, *labels):
        options = [{"label": label, "description": f"Use {label}"} for label in labels]
        return {"question": question, "header": "Order", "multiSelect": False, "options": options}

    asked = [ask("Which venue?", "NSE", "BSE"), ask("How many?", "50", "500")]
    script = [Call("AskUserQuestion", {"questions": asked}), "Thanks."]
    page = await floor.open(desk)
    async with trading(desk, script, tools=["AskUserQuestion"]):
        await say(page, "buy INFY")
        await card(page, "Question").get_by_label("BSE").check()
        await button(page, "Answer").click()  # one is still blank, and gets the focus
        await expect(page.get_by_label("50 Use 50", exact=True)).to_be_focused()
        await page.get_by_label("Your own answer").last.fill("75")
        await button(page, "Answer").click()
        await expect(page.locator(".said")).to_contain_text("Thanks.")
    await event(desk, "question_answered", answers={"Which venue?": "BSE", "How many?": "75"})
    await expect(page.locator(".call")).to_contain_text("How many? 75")


async def test_pins_timers_and_a_new_conversation(floor, desk):
    page = await floor.open(desk)
    await button(page, "Add a pin").click()
    await page.get_by_label("Instruction", exact=True).fill("Never more than 100 shares")
    await page.get_by_label("Name").fill("risk/size")
    await page.get_by_label("Until").fill("2001-01-01T09:15")
    await button(page, "Pin").click()
    await expect(page.get_by_role("alert")).to_contain_text("That time has passed")
    await page.get_by_label("Until").clear()
    await button(page, "Pin").click()
    await expect(card(page, "Pins")).to_contain_text("Never more than 100 shares")

    due = (datetime.now(UTC) + timedelta(days=1)).astimezone(ZoneInfo("Asia/Kolkata"))
    await send_as(page, "Later…", "check the open")
    await page.get_by_label("Send at (Asia/").fill(f"{due:%Y-%m-%d}T09:15")
    await button(page, "Schedule").click()
    await expect(card(page, "Timers")).to_contain_text("09:15:00 GMT+5:30")
    await button(card(page, "Timers"), "Retract").click()
    await expect(message(page, "check the open")).to_contain_text("Retracted by asha")
    await button(page, "Unpin").click()
    await expect(card(page, "Pins")).to_contain_text("None")

    await button(page, "Desk actions").click()
    await page.get_by_text("New conversation…").click()
    await button(page, "Start afresh").click()
    await expect(page.locator(".notice").last).to_contain_text("asha started a new conversation")
