"""Shared by the tests of the review page: a person's hand, and what the server has stored of its work."""

import pytest

from tests.support.browsing import DESKTOP, expect, press_twice
from tests.support.reviewing import SIZE, record


class Hand:
    """A mouse, or on a phone fingers. Points are in pixels of the photo."""

    def __init__(self, page, device=DESKTOP):
        self.page, self._touch = page, device is not DESKTOP and page.context.new_cdp_session(page)
        self._last_pressed = None

    def _on_screen(self, points):
        expect(self.page.locator("#photo")).to_be_visible()
        expect(self.page.locator("#stage-note")).to_be_empty()
        frame = self.page.locator("#photo").bounding_box()
        scale = frame["width"] / SIZE[0]
        return [{"x": frame["x"] + x * scale, "y": frame["y"] + y * scale} for x, y in points]

    def _touches(self, *steps):
        for kind, points in zip(("touchStart", "touchMove", "touchEnd"), (*steps, []), strict=True):
            self._touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def drag(self, x0, y0, x1, y1):
        start, end = self._on_screen([(x0, y0), (x1, y1)])
        if self._touch:
            return self._touches([start], [end])
        self.page.mouse.move(**start)
        self.page.mouse.down()
        self.page.mouse.move(**end)
        return self.page.mouse.up()

    def tap(self, box):
        (point,) = self._on_screen([((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)])
        (self.page.touchscreen.tap if self._touch else self.page.mouse.click)(**point)

    def zoom_in(self):
        points = self._on_screen([(320, 240), (260, 240), (380, 240), (200, 240), (440, 240)])
        if self._touch:
            return self._touches(points[1:3], points[3:])
        self.page.mouse.move(**points[0])
        return self.page.mouse.wheel(0, -280)

    def press(self, name):
        if name == self._last_pressed:
            self.page.wait_for_timeout(400)  # Or it would be a double click.
        button, self._last_pressed = self.page.get_by_role("button", name=name, exact=True).last, name
        button.tap() if self._touch else button.click()

    def press_twice(self, name):
        press_twice(self.page, self.page.get_by_role("button", name=name, exact=True).last, by_touch=bool(self._touch))
        expect(self.page.locator("#stage-note")).to_be_empty()


def stored(page, client, photo_id=1):
    """The photo's boxes on the server, once the page says that they are saved."""
    expect(page.locator("#saving")).to_have_text("Saved")
    return record(client, photo_id)["decisions"]["boxes"]


def places(boxes):
    return [pytest.approx(one["box"], abs=3) for one in boxes]
