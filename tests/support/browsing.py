"""Shared by the tests that drive real Chromium."""

import os
import shutil
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}
SIDEWAYS = PHONE | {"viewport": {"width": 740, "height": 360}}
NARROW = PHONE | {"viewport": {"width": 320, "height": 568}}
CONTROLS = "a, button, input, select, textarea >> visible=true"
on_each_device = pytest.mark.parametrize("device", [DESKTOP, PHONE, SIDEWAYS], ids=["desktop", "phone", "sideways"])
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
        faults, server = [], "/".join(str(address).split("/")[:3]).partition("#")[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: server in request.url or faults.append(request.url))
        page.goto(str(address))
        yield page
    assert faults == [], faults


@contextmanager
def late(page, pattern):
    """Loads the page anew. Its request for `pattern` gets no reply until the block ends."""
    held, address = [], page.url
    page.goto("about:blank")  # Or the request that is held might be one of the load before.
    page.route(pattern, lambda route: held.append(route), times=1)
    with page.expect_request(pattern):
        page.goto(address, wait_until="commit")
    page.wait_for_function("() => document.readyState !== 'loading'")
    yield
    (route,) = held
    route.continue_()


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).press("Enter")
    return download.value.path()


def is_in_reach(locator):
    """Its middle is on the screen, and nothing lies over that."""
    script = """one => {
        const { x, y, width, height } = one.getBoundingClientRect();
        return one.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    return locator.evaluate(script)


def press_twice(page, locator, *, by_touch=False, milliseconds=120):
    """On one spot, whatever is there by then."""
    expect(locator).to_be_enabled()
    locator.hover(trial=True)  # Scrolls to it, and waits for a dialog over it to close.
    frame, session, start = locator.bounding_box(), page.context.new_cdp_session(page), time.time()
    x, y = frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2
    for count in (1, 2):
        when = {"timestamp": start + (count - 1) * milliseconds / 1000}  # So a busy machine changes nothing.
        if by_touch:
            for kind, points in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points} | when)
        else:
            for kind in ("mousePressed", "mouseReleased"):
                press = {"type": kind, "x": x, "y": y, "button": "left", "clickCount": count}
                session.send("Input.dispatchMouseEvent", press | when)
        page.wait_for_timeout(2 * milliseconds)


def drag_on(page, selector, shares_xyxy):
    """With the mouse, between two points that are given as fractions of an element."""
    frame, (x0, y0, x1, y1) = page.locator(selector).bounding_box(), shares_xyxy
    page.mouse.move(frame["x"] + x0 * frame["width"], frame["y"] + y0 * frame["height"])
    page.mouse.down()
    page.mouse.move(frame["x"] + x1 * frame["width"], frame["y"] + y1 * frame["height"])
    page.mouse.up()


class Keys:
    """A person without a pointer. After each key, something that can be seen must have the focus."""

    def __init__(self, page):
        self.page = page

    def press(self, *keys):
        for key in keys:
            if key == "Enter":
                self.page.wait_for_timeout(400)  # Sooner after the last one, it would be a bounce.
            self.page.keyboard.press(key)
            self.check()

    def check(self):
        expect(self.page.locator(":focus-visible")).to_be_in_viewport()

    def reach(self, locator, key="Tab"):
        """Each stop on the way must be in view, and so must the goal."""
        expect(locator).to_be_enabled()
        for _ in range(60):
            if locator.evaluate("one => one === document.activeElement"):
                assert is_in_reach(locator)
                return
            self.page.keyboard.press(key)
            if self.page.locator(":focus").count():  # Past the last stop, the browser's own bar has it.
                self.check()
        pytest.fail(f"{key} does not lead to {locator}")

    def use(self, name, role="button", key="Tab"):
        self.reach(self.page.get_by_role(role, name=name, exact=True).last, key)
        self.press("Enter")


class DoubleClicks:
    """Presses each button twice, and counts the clicks that get through to any control."""

    def __init__(self, page, device):
        self.page, self._by_touch = page, device is not DESKTOP
        self._pressed = set()
        page.evaluate(
            """() => {
                window.clicks = 0;
                const count = ({ isTrusted, target }) => (clicks += isTrusted && Boolean(target.closest("button, a")));
                document.body.addEventListener("click", count, { capture: true });
            }"""
        )

    def press(self, selector):
        self.page.wait_for_timeout(150)
        button, before = self.page.locator(selector).first, self.page.evaluate("clicks")
        self._pressed.add(button.get_attribute("id"))
        press_twice(self.page, button, by_touch=self._by_touch)
        assert self.page.evaluate("clicks") == before + 1, selector

    def left_out(self):
        """The ids of the page's buttons that it has not pressed."""
        return set(self.page.locator("button[id]").evaluate_all("all => all.map(one => one.id)")) - self._pressed
