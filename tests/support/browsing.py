"""Shared by the tests that drive real Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}
needs_chromium = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@contextmanager
def visit(browser, address, device=DESKTOP):
    """Fails a test in which the page throws, or asks for anything but its own server's files."""
    with browser.new_page(**device) as page:
        faults, server = [], str(address).partition("#")[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: server in request.url or faults.append(request.url))
        page.goto(str(address))
        yield page
    assert faults == []


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).press("Enter")
    return download.value.path()
