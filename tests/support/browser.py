"""Debian's Chromium. A script error, or a request to another host, fails the test."""

import shutil
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=20_000)


@asynccontextmanager
async def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=path, args=QUIET) as browser,
    ):
        yield browser


@asynccontextmanager
async def profile(browser, **options):
    """One person's browser: its tabs share connections and workers, and nothing else does."""
    faults = []

    def check(request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            faults.append(request.url)

    async with await browser.new_context(**options) as context:
        context.on("weberror", lambda fault: faults.append(fault.error.stack))
        context.on("request", check)
        yield context
    assert faults == []


@pytest.fixture
async def page():
    async with chromium() as browser, profile(browser) as context:
        yield await context.new_page()
