"""The web page in real Chromium."""

import json
import os
import shutil

import pytest
from helpers import EXAMPLES, SAUCER, example, overlap, saved, served
from PIL import Image
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture(scope="module")
def client(model):
    with served(model) as client:
        yield client


@pytest.fixture
def page(browser, client):
    """Fails a test in which the page throws, or asks for anything but its own server's files."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: str(client.base_url) in request.url or faults.append(request.url))
    page.goto(str(client.base_url))
    yield page
    page.close()
    assert faults == []


def upload(page, content, caption):
    page.set_input_files("#file", {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": content})
    page.fill("#caption", caption)


def upload_coffee(page, caption):
    upload(page, (EXAMPLES / "coffee.jpg").read_bytes(), caption)


def drawn_box(page, index):
    """In pixels of the coffee photo."""
    # Both are read in one step, since a later reply may replace the box at any moment.
    script = "selector => ['#photo', selector].map(css => document.querySelector(css).getBoundingClientRect().toJSON())"
    page.wait_for_selector(f".box[data-phrase='{index}']")
    photo, box = page.evaluate(script, f".box[data-phrase='{index}']")
    left, top = box["x"] - photo["x"], box["y"] - photo["y"]
    return [side * 600 / photo["width"] for side in (left, top, left + box["width"], top + box["height"])]


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).press("Enter")
    return download.value.path()


def test_upload_type_hover_slide_and_download(page, model, coffee):
    caption = "a spoon on a saucer beside a bulldozer"
    upload_coffee(page, "")
    page.locator("#caption").press_sequentially(caption)
    expect(page.locator("#phrases .name")).to_have_text(["a spoon", "a saucer", "a bulldozer"])
    expect(page.locator("#phrases li").nth(2)).to_contain_text("absent")
    expect(page.locator(".predicate")).to_have_text(["on"])
    assert overlap(drawn_box(page, 0), model.ground(coffee, caption).phrases[0].box) > 0.9

    page.locator("mark").nth(1).hover()
    expect(page.locator(".box.lit")).to_have_attribute("data-phrase", "1")
    page.locator(".box[data-phrase='0']").hover(position={"x": 8, "y": 100})
    expect(page.locator("mark.lit")).to_have_text("a spoon")
    page.locator("#caption").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.locator("mark.lit")).to_have_text("a saucer")

    assert json.loads(downloaded(page, "Download JSON").read_text()) == model.ground(coffee, caption).to_dict()
    page.locator("#threshold").press("Home")
    expect(page.locator(".box")).to_have_count(3)
    with Image.open(downloaded(page, "Download picture")) as picture:
        assert picture.tobytes() == model.ground(coffee, caption, threshold=0).draw().tobytes()


def test_markup_stays_text_and_an_emoji_moves_no_span(page, model, coffee):
    caption = "🎉🎉 a cup and a spoon. <img src=x onerror=alert(1)>"
    upload_coffee(page, caption)
    expect(page.locator("#marked")).to_have_text(caption)
    expect(page.locator("mark").first).to_have_text("a cup")
    assert page.locator("#panel img, #marks img").count() == 0

    page.locator("#caption").press("Control+Home")
    for key in ["ArrowRight"] * 14 + ["Shift+ArrowRight"] * 6:
        page.keyboard.press(key)
    expect(page.locator("mark")).to_have_text(["spoon"])
    assert overlap(drawn_box(page, 0), model.ground(coffee, caption, spans=[(15, 20)]).phrases[0].box) > 0.9


def test_a_refused_file_is_explained_and_a_sideways_photo_stands_upright_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    upload(page, b"hello", "a spoon")
    expect(page.get_by_role("alert")).to_contain_text("not a photo")
    exif = Image.Exif()
    exif[0x0112] = 6
    upload(page, saved(example("coffee").rotate(90, expand=True), "JPEG", exif=exif), "a saucer")
    assert overlap(drawn_box(page, 0), SAUCER) > 0.7
    assert page.evaluate("[photo.naturalWidth, photo.naturalHeight]") == [600, 400]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("#problem")).to_be_empty()


def test_a_late_reply_is_dropped_and_an_evicted_scene_is_uploaded_again(page, client):
    held = []
    page.route(
        "**/ground", lambda route: held.append(route) if "a cup" in route.request.post_data else route.continue_()
    )
    with page.expect_request("**/ground") as slow:
        upload_coffee(page, "a cup")
    page.fill("#caption", "a spoon")
    expect(page.locator("mark")).to_have_text(["a spoon"])
    with page.expect_request_finished():
        held[0].continue_()
    page.wait_for_timeout(200)
    expect(page.locator("mark")).to_have_text(["a spoon"])

    assert client.delete(slow.value.url.removesuffix("/ground")).status_code == 204
    page.fill("#caption", "a saucer")
    expect(page.locator("mark")).to_have_text(["a saucer"])


@pytest.mark.parametrize(
    "event", ["new DragEvent('drop', {dataTransfer: data})", "new ClipboardEvent('paste', {clipboardData: data})"]
)
def test_a_dropped_or_pasted_photo_opens(page, event):
    page.evaluate(
        f"""async () => {{
            const data = new DataTransfer();
            data.items.add(new File([await (await fetch('examples/cat.jpg')).blob()], 'cat.jpg'));
            document.dispatchEvent({event});
        }}"""
    )
    expect(page.locator("#photo")).to_have_js_property("naturalWidth", 451)


def test_the_page_asks_for_the_token(browser, model):
    with served(model, token="sesame") as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        page.get_by_role("button", name="Example: cat").click()
        page.get_by_label("Token").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("mark").first).to_have_text("A cat")


def test_the_api_reference_loads_from_the_server_alone(page, client):
    page.goto(str(client.base_url.join("docs")))
    expect(page.get_by_text("/v1/ground", exact=True)).to_be_visible()
