"""Drafts, files, the keyboard and phones."""

from playwright.async_api import expect

from tests.console.screen import (
    PHONE,
    attach,
    button,
    composer,
    in_one_browser,
    message,
    say,
    send_as,
)
from tests.support.browser import profile
from tests.support.floor import payloads, png

pytestmark = in_one_browser

PASTE = """(box, bytes) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "chart.png", { type: "image/png" }));
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
}"""


async def test_a_draft_outlives_an_edit_another_desk_and_a_reload(floor, desk):
    await floor.desk("metals")
    page = await floor.open(desk)
    waiting = await send_as(page, "Follow-up", "buy 500")
    await composer(page).fill("half a thought")
    await attach(page, "basket.csv", b"INFY,500\n")
    await button(waiting, "Edit").click()
    await page.keyboard.press("Backspace")
    await page.keyboard.press("Enter")
    await expect(message(page, "buy 50")).to_contain_text("edited by asha")
    await page.get_by_role("link", name="metals").click()
    await expect(composer(page)).to_have_value("")
    await page.go_back()
    await expect(button(page, "Remove basket.csv")).to_be_visible()
    await page.reload()
    await expect(composer(page)).to_have_value("half a thought")
    await expect(page.get_by_role("alert")).to_contain_text("“basket.csv” was lost in the reload")


async def test_typing_reaches_the_composer_after_any_click(floor, desk):
    page = await floor.open(desk)
    waiting = await say(page, "buy 500")
    await button(waiting, "Retract").click()
    await expect(waiting).to_contain_text("Retracted")
    await expect(composer(page)).to_be_focused()
    await page.get_by_label("Timeline").click()
    await page.keyboard.type("stop")
    await expect(composer(page)).to_have_value("stop")


async def test_files_keep_their_names_and_open_even_if_deleted_before_the_send(
    floor, desk, tmp_path
):
    page = await floor.open(desk)
    (file := tmp_path / "खाता 1.txt").write_text("INFY,500")
    await page.locator("#files").set_input_files(file)
    await composer(page).evaluate(PASTE, list(png().data))
    await expect(page.locator(".composer .name")).to_have_text(["खाता 1.txt", "chart.png"])
    file.unlink()
    sent = await say(page, "these two")
    await expect(sent.locator("img")).to_have_js_property("naturalWidth", 8)
    async with page.context.expect_page() as opened:
        await sent.get_by_text("खाता 1.txt").click()
    await expect((await opened.value).locator("body")).to_have_text("INFY,500")


async def test_refusals_name_the_file_and_lose_nothing(floor):
    desk = await floor.desk(max_attachment_bytes=1024, max_text_bytes=20)
    page = await floor.open(desk)
    await attach(page, "year.csv", b"x" * 4096)
    await expect(page.get_by_role("alert")).to_contain_text("“year.csv” was not attached: it is 4")
    await say(page, "a text that is too long")
    await expect(page.get_by_role("alert")).to_contain_text("this desk takes 20 bytes")
    await attach(page, "broken.png", b"not a picture", "image/png")
    await say(page, "see this")
    await expect(page.get_by_role("alert")).to_contain_text("broken.png")
    await expect(page.get_by_role("alert")).not_to_contain_text("attachments")
    await button(page, "Edit").click()
    await button(page, "Remove broken.png").click()
    await page.keyboard.press("Enter")
    await expect(message(page, "see this")).to_be_visible()


async def test_the_enter_that_ends_a_composition_sends_nothing(floor, desk):
    page = await floor.open(desk)
    await composer(page).fill("かう")
    for how in ({"isComposing": True}, {"keyCode": 229}):
        await composer(page).dispatch_event("keydown", {"key": "Enter", **how})
    await expect(composer(page)).to_have_value("かう")


async def test_on_a_phone_enter_is_a_new_line_and_nothing_is_wider_than_the_screen(floor, browser):
    desk = await floor.desk("a-desk-with-a-very-long-name-indeed-" * 2)
    await desk.pause(reason="unbroken" * 20, sender="someone-with-a-long-name@a-long-domain.test")
    async with profile(browser, **PHONE) as phone:
        page = await floor.open(desk, context=phone)
        await attach(page, f"{'statement_' * 15}.csv", b"a,b\n")
        await composer(page).tap()
        await page.keyboard.type("buy\n500")
        await expect(button(page, "Send")).to_be_in_viewport(ratio=1)
        await button(page, "Send").tap()
        await expect(page.locator(".message .file")).to_be_in_viewport(ratio=1)
        for place in (page.url, f"{floor.url}#"):
            await page.goto(place)
            await expect(page.locator("#halt")).to_be_in_viewport(ratio=1)
            boxes = page.locator("body, header, main, aside, #timeline")
            assert max(await boxes.evaluate_all("all => all.map((box) => box.scrollWidth)")) == 360
    assert [p["text"] for p in await payloads(desk, "received")] == ["buy\n500"]
