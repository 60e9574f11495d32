"""Pages of the console in real Chromium. A test fails if its page throws, breaks its policy or calls another host."""

import pytest
from playwright.sync_api import expect

from testkit.browser import chromium

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "console", lambda said: said.type == "error" and "Failed to load" not in said.text and faults.append(said)
        )
        page.on("request", lambda request: "://127.0.0.1:" in request.url or faults.append(request.url))
        yield page
    assert not faults


def sign_in(page, server, address=""):
    page.goto(f"{server.url}/{address}")
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def search(page, filter):
    page.get_by_label("Filter").fill(filter)
    page.keyboard.press("Enter")


def verdict(page):
    return page.get_by_role("status").first
