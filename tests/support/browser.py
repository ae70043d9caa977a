"""Headless Chromium, as found on PATH, with a record of what a page asks for and complains of."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

# Without these, Chromium calls home at every start.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
LAPTOP = {"width": 1280, "height": 800}


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("needs Chromium on PATH: apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


def point(canvas, time, row):
    """The place on the screen of a time (0 to 1, left to right) and a row (0 to 1, downwards)."""
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    left, top, right, bottom = map(float, canvas.get_attribute("data-plot").split())
    return box["x"] + left + time * (right - left), box["y"] + top + row * (bottom - top)


@contextmanager
def visit(browser, file, viewport=LAPTOP, **options):
    """The page, once drawn. It must log nothing, and request nothing but itself."""
    address = file.resolve().as_uri()
    complaints, requests = [], []
    page = browser.new_page(viewport=viewport, offline=True, **options)
    page.set_default_timeout(120_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))
    try:
        page.goto(address)
        page.locator("body.drawn").wait_for()
        yield page
    finally:
        page.close()
        assert not complaints, complaints
        assert requests == [address], requests
