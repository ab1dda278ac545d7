"""The page that grounds, in real Chromium."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support.browsing import (
    DESKTOP,
    NARROW,
    PHONE,
    SIDEWAYS,
    downloaded,
    expect,
    is_in_reach,
    needs_chromium,
    visit,
)
from tests.support.helpers import EXAMPLES, SAUCER, example, overlap, saved, served

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def client(model):
    with served(model) as client:
        yield client


@pytest.fixture
def page(browser, client):
    with visit(browser, client.base_url) as page:
        yield page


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


def painted(canvas):
    """(400, 600) bool."""
    read = "one => [...one.getContext('2d').getImageData(0, 0, 600, 400).data.filter((_, at) => at % 4 == 3)].join()"
    return np.array(canvas.evaluate(read).split(","), dtype=int).reshape(400, 600) > 0


def change_replies(page, change):
    """The server's results reach the page as `change` leaves them."""

    def changed(route):
        change(result := route.fetch().json())
        route.fulfill(json=result)

    page.route("**/ground", changed)


def test_upload_type_hover_slide_and_download(page, model, coffee):
    caption = "a spoon on a saucer beside a bulldozer"
    upload_coffee(page, "")
    page.locator("#caption").press_sequentially(caption)
    expect(page.locator("#phrases .name")).to_have_text(["a spoon", "a saucer", "a bulldozer"])
    expect(page.locator("#phrases li").nth(2)).to_contain_text("absent")
    expect(page.locator(".predicate")).to_have_text(["on"])
    expect(page.locator("#hint")).to_contain_text("English")
    assert overlap(drawn_box(page, 0), model.ground(coffee, caption).phrases[0].box) > 0.9

    page.locator("mark").nth(1).hover()
    expect(page.locator(".box.lit")).to_have_attribute("data-phrase", "1")
    page.locator(".box[data-phrase='0']").hover(position={"x": 8, "y": 100})
    expect(page.locator("mark.lit")).to_have_text("a spoon")
    page.get_by_role("button", name="Download picture").focus()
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
    assert page.locator("#panel img:not(.example img), #marks img").count() == 0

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


def test_a_wrong_token_gets_another_try(browser, model):
    with served(model, token="sesame") as client, visit(browser, client.base_url) as page:
        page.get_by_role("button", name="Example: cat").click()
        for token, complaint in [("barley", "Wrong token."), ("“сезам”", "ASCII"), ("barley", "Wrong token.")]:
            page.wait_for_timeout(400)  # Sooner, its Enter would be a bounce of the last.
            page.get_by_label("Token").press_sequentially(f"{token}\n")
            expect(page.get_by_role("alert")).to_contain_text(complaint)
            expect(page.get_by_label("Token")).to_have_value("")
        page.keyboard.type("sesame\n")
        expect(page.locator("mark").first).to_have_text("A cat")
        expect(page.get_by_role("alert")).to_have_count(0)


def test_a_typed_caption_asks_for_a_photo_outlives_an_example_and_is_selected_by_phrase(page):
    page.fill("#caption", "a cup, a spoon and a croissant")
    expect(page.get_by_role("status")).to_have_text("Now choose a photo.")
    page.get_by_role("button", name="Example: coffee").click()
    expect(page.locator("mark")).to_have_text(["a cup", "a spoon", "a croissant"])
    page.locator("#caption").press("Control+End")
    for _ in "a spoon and a croissant":
        page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator("mark")).to_have_text(["a spoon", "a croissant"])


def test_on_a_phone_the_error_and_the_lit_box_are_in_view(browser, client):
    with visit(browser, client.base_url, PHONE) as page:
        upload_coffee(page, "a cup, a spoon, a saucer, a table, a dog, a horse, a bus, a kite and some coffee")
        page.locator("#phrases li").last.wait_for()
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        page.locator("#phrases li").last.tap()
        expect(page.locator(".box.lit")).to_be_in_viewport(ratio=0.9)
        page.evaluate("scrollTo(0, 0)")
        page.set_input_files("#file", {"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.7"})
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_a_lost_scene_is_sent_once_though_its_file_has_moved_and_the_old_result_is_marked(page, client, tmp_path):
    page.set_input_files("#file", photo := shutil.copy(EXAMPLES / "coffee.jpg", tmp_path / "mine.jpg"))
    with page.expect_request("**/ground") as first:
        page.fill("#caption", "a cup")
    expect(page.locator("mark")).to_have_text(["a cup"])
    photo.rename(tmp_path / "moved.jpg")
    client.delete(first.value.url.removesuffix("/ground"))
    uploads = []
    page.route("**/v1/scenes", lambda route: uploads.append(route))
    page.locator("#caption").press_sequentially(" and a spoon", delay=120)
    expect(page.get_by_role("status")).to_have_text("Sending the photo again…")
    expect(page.locator("#result")).to_have_css("opacity", "0.35")
    expect(page.get_by_role("button", name="Download JSON")).to_be_disabled()
    uploads[0].continue_()
    expect(page.locator("mark")).to_have_text(["a cup", "a spoon"])
    assert json.loads(downloaded(page, "Download JSON").read_text())["caption"] == "a cup and a spoon"
    assert len(uploads) == 1


def test_an_error_shows_whatever_its_body_and_success_clears_it(page):
    upload_coffee(page, "a cup")
    for status, body in [(500, "{}"), (502, "<h1>Bad gateway"), (400, '{"detail": [1]}')]:
        reply = {"status": status, "body": body, "content_type": "application/json"}
        page.route("**/picture", lambda route, _, reply=reply: route.fulfill(**reply), times=1)
        page.wait_for_timeout(400)  # Or it would be a double click.
        page.get_by_role("button", name="Download picture").click()
        expect(page.get_by_role("alert")).to_have_text(f"The server answered {status}.")
    downloaded(page, "Download picture")
    expect(page.locator("#problem")).to_be_empty()


def test_a_relation_that_does_not_hold_is_marked(page):
    def with_scores(result):
        result["match"] = 0.07
        for phrase, presence in zip(result["phrases"], (0.99, 0.9, 0.99), strict=True):
            phrase["presence"] = presence
        result["relations"] = [
            {"subject": 0, "predicate": "under", "object": 1, "score": 0.49},
            {"subject": 0, "predicate": "near", "object": 2, "score": 0.5},
        ]

    change_replies(page, with_scores)
    upload_coffee(page, "a cup under a saucer, near a spoon")
    expect(page.locator("#relations li")).to_contain_text(["does not hold", "holds · 50% sure"])
    expect(page.locator(".predicate")).to_have_text(["under? no", "near"])
    expect(page.locator("#match")).to_contain_text("7%")
    page.fill("#threshold", "0.95")
    expect(page.locator(".fails")).to_have_count(0)
    relations = json.loads(downloaded(page, "Download JSON").read_text())["relations"]
    assert [link["score"] for link in relations] == [None, 0.5]


def test_tags_leave_small_things_in_sight(page):
    boxes = [[2, 1, 22, 15], [300, 200, 316, 214], [318, 184, 334, 198], [580, 384, 598, 399]]

    def shrink(result):
        for phrase, box in zip(result["phrases"], boxes, strict=True):
            phrase |= {"presence": 1, "box": box, "instances": [{"box": box, "score": 1}]}

    change_replies(page, shrink)
    upload_coffee(page, "a crumb, a bean, a seed, a coin")
    expect(page.locator(".tag")).to_have_count(4)
    script = "all => all.map(one => one.getBoundingClientRect()).map(one => [one.left, one.top, one.right, one.bottom])"
    tags, things = (page.locator(selector).evaluate_all(script) for selector in (".tag rect", ".box"))
    assert max(overlap(tag, thing) for tag in tags for thing in things) < 0.03


def test_masks_are_shown_and_downloaded_when_asked_for(page, model, coffee):
    upload_coffee(page, "a spoon")
    page.get_by_label("Masks").check()
    shown = painted(page.locator("#mask-layer canvas"))
    expected = model.ground(coffee, "a spoon", masks=True)
    assert np.array_equal(shown, expected.phrases[0].mask)
    assert json.loads(downloaded(page, "Download JSON").read_text()) == expected.to_dict()
    page.get_by_label("Masks").uncheck()
    expect(page.locator("#mask-layer canvas")).to_have_count(0)


def test_an_excluded_thing_is_not_called_absent(page):
    upload_coffee(page, "everything except the spoon")
    expect(page.locator("#phrases li").nth(1)).to_contain_text("excluded")
    expect(page.locator("mark.excluded")).to_have_text("the spoon")
    expect(page.locator("#status")).to_contain_text("of 1; 1 excluded")


def test_words_that_were_not_checked_are_underlined_and_named(page):
    change_replies(page, lambda result: result["phrases"][0].update(unchecked=["broken"]))
    upload_coffee(page, "a broken cup")
    expect(page.locator(".unchecked")).to_have_text(["broken"])
    expect(page.locator("#phrases li")).to_contain_text(["not checked: broken"])
    expect(page.locator("#match")).to_contain_text("was not checked")


def test_the_last_line_speaks_of_the_selected_words(page, model, coffee):
    upload_coffee(page, "a bulldozer beside a cup")
    expect(page.locator("#match")).to_contain_text(re.compile("the whole caption.*Probably false"))
    page.locator("#caption").evaluate("field => (field.focus(), field.setSelectionRange(19, 24))")
    expect(page.locator("#match")).to_contain_text(f"“a cup” is true{model.ground(coffee, 'a cup').match:.0%}")


def test_a_small_mask_lies_on_a_large_one_whatever_their_order(page, model, coffee):
    upload_coffee(page, "a spoon on a saucer")
    page.get_by_label("Masks").check()
    expect(page.locator("#mask-layer canvas")).to_have_count(2)
    spoon, saucer = (phrase.mask for phrase in model.ground(coffee, "a spoon on a saucer", masks=True).phrases)
    assert (spoon & saucer).any()
    assert np.array_equal(painted(page.locator("#mask-layer canvas").first), spoon)
    assert np.array_equal(painted(page.locator("#mask-layer canvas").last), saucer & ~spoon)


def test_a_refused_file_stays_told_when_a_caption_is_answered(page):
    held = []
    page.route("**/ground", lambda route: held.append(route))
    with page.expect_request("**/ground"):
        upload_coffee(page, "a cup")
    page.set_input_files("#file", {"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.7"})
    expect(page.get_by_role("alert")).to_contain_text("not a photo")
    held[0].continue_()
    expect(page.locator("mark")).to_have_text(["a cup"])
    assert "not a photo" in page.get_by_role("alert").inner_text()


@pytest.mark.parametrize("lost", ["**/v1/scenes", "**/ground"])
def test_a_lost_server_can_be_tried_again(page, lost):
    page.route(lost, lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Example: coffee").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("mark").first).to_have_text("A cup of coffee")
    expect(page.locator("#problem")).to_be_empty()


def test_typing_stays_in_its_field_when_the_server_wants_a_new_token(page):
    upload_coffee(page, "a cup")
    expect(page.locator("mark")).to_have_text(["a cup"])
    page.route("**/ground", lambda route: route.fulfill(status=401), times=1)
    page.keyboard.type(" and")
    expect(page.get_by_label("Token")).to_be_visible()
    page.keyboard.type(" a spoon")
    expect(page.locator("#caption")).to_have_value("a cup and a spoon")
    page.get_by_label("Token").press_sequentially("sesame\n")
    expect(page.locator("#caption")).to_be_focused()


@pytest.mark.parametrize("device", [DESKTOP, NARROW, SIDEWAYS], ids=["desktop", "narrow", "sideways"])
def test_tags_leave_the_photo_in_sight_and_hold_no_number_of_their_own(browser, client, device):
    with visit(browser, client.base_url, device) as page:
        upload_coffee(page, "a small silver spoon and cups of hot coffee on a red saucer on a wooden table")
        expect(page.locator(".tag").nth(3)).to_be_visible()
        expect(page.locator("#photo")).to_be_in_viewport(ratio=0.99)
        areas = "all => all.map(one => one.getBoundingClientRect()).reduce((sum, r) => sum + r.width * r.height, 0)"
        tags, photo = (page.locator(css).evaluate_all(areas) for css in (".tag rect, .predicate rect", "#photo"))
        assert tags < 0.1 * photo and photo > 280 * 180
        assert not re.search(r"\d", page.locator("#marks").text_content())
        assert all(is_in_reach(one) for one in page.locator(".example, nav a:visible").all())
