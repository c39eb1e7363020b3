"""The gateway from a plain page in Chromium: `EventSource`, and files that must not run."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.async_api import async_playwright

from midturn import Attachment
from tests.support.command import TOKEN, serving
from tests.support.floor import payloads, png
from tests.support.gateway import DESK, client

DOCS = Path(__file__).parents[2] / "docs/gateway.md"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
async def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield await browser.new_page()
        await browser.close()


async def test_documented_event_source_signs_in_and_outlives_a_restart(page, path, desk):
    follow, urls = re.search(r"```js\n(.*?)```", DOCS.read_text(), re.DOTALL)[1], []
    page.on("request", lambda request: urls.append(request.url))
    await desk.send("one")
    with serving(path) as server:
        await page.goto(f"{server.url}/openapi.json")
        start = "window.seen = []; follow('equities', token, (e) => seen.push(e.payload.text));"
        await page.evaluate(f"(token) => {{ {follow} {start} }}", TOKEN)
        await page.wait_for_function("seen.length == 1")
    await desk.send("two")
    with serving(path, port=server.port):
        await page.wait_for_function("seen.length > 1")
    assert await page.evaluate("seen") == ["one", "two"]
    assert [url for url in urls if TOKEN in url] == []


async def test_file_opens_under_its_name_and_never_runs(page, path, desk):
    script = b"<svg xmlns='http://www.w3.org/2000/svg'><script>localStorage.ran=1</script></svg>"
    await desk.send(attachments=[png(), Attachment(name="page.html", data=script)])
    image, markup = (f["sha256"] for f in (await payloads(desk, "received"))[0]["attachments"])
    with serving(path) as server:
        async with client(server) as http:

            async def link(sha256, name):
                file = f"{DESK}/attachments/{sha256}"
                ticket = (await http.post("/tickets", json={"path": file})).json()["ticket"]
                return str(
                    http.build_request("GET", file, params={"ticket": ticket, "name": name}).url
                )

            await page.goto(await link(image, "chart.PNG"))
            assert await page.evaluate("document.images[0].naturalWidth") == 8
            await page.goto(await link(markup, "page.txt"))
            assert await page.inner_text("body") == script.decode()
            await page.goto(f"{server.url}/openapi.json")
            for name, saved in [
                ("page.html", "page.html"),
                ("page.svg", "page.svg"),
                ("../सौदे 1;2.csv", "सौदे 1;2.csv"),
                ("a\r\nSet-Cookie=1.xml", "a_r_nSet-Cookie=1.xml"),
            ]:
                async with page.expect_download() as download:
                    await page.evaluate("(url) => { location = url }", await link(markup, name))
                assert (await download.value).suggested_filename == saved
            assert await page.evaluate("localStorage.length") == 0
