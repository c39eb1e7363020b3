"""The page as its user sees and works it."""

import pytest

in_one_browser = pytest.mark.asyncio(loop_scope="package")

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


def composer(page):
    return page.get_by_label("Message", exact=True)


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def message(page, text):
    """One that the log holds."""
    return page.locator(".message:not(.letter)").filter(has=page.get_by_text(text, exact=True))


def health(page):
    return page.get_by_role("status")


async def say(page, text):
    await composer(page).fill(text)
    await page.keyboard.press("Enter")
    return message(page, text)


async def send_as(page, mode, text):
    await composer(page).fill(text)
    await button(page, "Send as").click()
    await page.locator("#modes").get_by_text(mode, exact=True).click()
    return message(page, text)


async def attach(page, name, data, media_type="text/csv"):
    file = {"name": name, "mimeType": media_type, "buffer": data}
    await page.locator("#files").set_input_files(file)


async def centre(locator):
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
