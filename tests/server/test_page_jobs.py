"""The page's built-in examples and its mode for `detect`, on each device, by pointer and by keys alone."""

import json

import pytest

import phrasebox
from tests.support.browsing import (
    CONTROLS,
    DoubleClicks,
    Keys,
    downloaded,
    drag_on,
    expect,
    late,
    needs_chromium,
    on_each_device,
    visit,
)
from tests.support.helpers import CAT, CUP, HELMET, SAUCER, SPOON, SUIT, WOMAN, overlap, pasted, saved, served
from tests.support.helpers import example as example_photo

pytestmark = needs_chromium
FLAG, SHUTTLE = (0, 0, 100, 512), (352, 0, 465, 290)
EYES, NOSE = [(135, 85, 207, 148), (294, 108, 342, 165)], (230, 220, 295, 268)
# For each example and mode, the true things of each phrase or class.
TRUTH = {
    "coffee": {"ground": [[CUP], [SAUCER], [SPOON], []], "detect": [[CUP], [SAUCER], [SPOON]]},
    "astronaut": {"ground": [[WOMAN], [SUIT], [HELMET], [FLAG]], "detect": [[WOMAN], [FLAG], [SHUTTLE]]},
    "cat": {"ground": [[CAT], EYES, [NOSE], []], "detect": [EYES, [NOSE]]},
}


@pytest.fixture(scope="module")
def client(model):
    with served(model) as client:
        yield client


def three_cups():
    """The first lies where a box that is placed by keys starts."""
    places = [(360, 240, 540, 360), (40, 60, 220, 180), (660, 400, 840, 520)]
    return saved(pasted(example_photo("coffee").crop(CUP), (900, 600), *places), "PNG")


def upload_three_cups(page):
    page.set_input_files("#file", {"name": "cups.png", "mimeType": "image/png", "buffer": three_cups()})
    expect(page.locator("#status")).to_contain_text("Now type classes")


@pytest.mark.xfail(reason="by their name, the model finds two of the three")
def test_a_name_finds_all_of_three_like_things(model):
    assert len(model.detect(three_cups(), ["cup"]).phrases[0].instances) == 3


@on_each_device
def test_each_built_in_example_is_right(browser, client, device):
    with visit(browser, client.base_url, device) as page:
        assert page.locator(".example").count() == len(TRUTH)
        for name, by_mode in TRUTH.items():
            for mode, truth in by_mode.items():
                page.get_by_role("link", name=mode.title()).click()
                page.get_by_role("button", name=f"Example: {name}").click()
                expect(page.locator("#status")).to_contain_text("Found")
                expect(page.locator("#relations .fails")).to_have_count(0)
                result = json.loads(downloaded(page, "Download JSON").read_text())
                for phrase, things in zip(result["phrases"], truth, strict=True):
                    boxes = sorted(one["box"] for one in phrase["instances"])
                    assert all(overlap(*pair) > 0.5 for pair in zip(boxes, things, strict=True)), (name, phrase)
                if mode == "ground":  # There is no croissant.
                    assert (result["match"] > 0.5) == (name != "coffee")


@on_each_device
def test_classes_or_one_box_give_every_instance_and_its_count(browser, client, model, device):
    with visit(browser, client.base_url.join("#mode=detect"), device) as page:
        upload_three_cups(page)
        count = len(model.detect(three_cups(), ["cup", "<b>horse"]).phrases[0].instances)
        page.fill("#classes", "cup, <b>horse\nCup")
        expect(page.locator("#phrases li")).to_have_text([f"Acup{count} found", "B<b>horsenone found"])
        expect(page.locator(".box")).to_have_count(count)
        page.fill("#class-threshold", "1")
        expect(page.locator("#status")).to_contain_text("Found nothing")
        page.fill("#class-threshold", "0.25")
        drag_on(page, "#photo", (0.4, 0.4, 0.6, 0.6))
        expect(page.locator("#phrases li")).to_have_text(["Aexample3 found"])
        page.get_by_role("button", name="Clear box").click()
        expect(page.locator("#phrases .name").first).to_have_text("cup")


@on_each_device
def test_the_keyboard_does_both_jobs(browser, client, device):
    with visit(browser, client.base_url, device) as page:
        keys = Keys(page)
        keys.use("Example: coffee")
        expect(page.locator("#status")).to_have_text("Found 3 of 4.")
        keys.reach(page.locator("#caption"))
        keys.press("Control+a")
        page.keyboard.type("a spoon")
        expect(page.locator("mark")).to_have_text(["a spoon"])
        with page.expect_download():
            keys.use("Download picture")
        keys.reach(page.locator("#phrases li"))
        expect(page.locator(".box.lit")).to_be_in_viewport(ratio=0.9)

        keys.use("Detect", "link", "Shift+Tab")
        with page.expect_file_chooser():
            keys.use("Choose a photo")
        upload_three_cups(page)
        keys.use("Box by keys")
        with page.expect_request("**/detect") as asked:
            keys.press("ArrowLeft", "Shift+ArrowRight", "Enter")
        assert asked.value.post_data_json["classes"][0]["examples"] == [{"box": [342, 240, 540, 360]}]
        expect(page.locator("#status")).to_have_text("Found 3 with your example.")
        keys.use("Clear box")
        expect(page.locator(".box")).to_have_count(0)
        keys.check()


@on_each_device
def test_every_button_acts_once_for_a_double_click(browser, client, device):
    with visit(browser, client.base_url.join("#mode=detect"), device) as page:
        twice, events = DoubleClicks(page, device), []
        page.on("request", lambda request: request.url.endswith("/scenes") and events.append("upload"))
        page.on("download", lambda download: events.append(download.suggested_filename))
        page.on("filechooser", lambda _: events.append("chooser"))
        for selector in ("#choose", ".example"):
            twice.press(selector)
        for selector in ("#save-json", "#save-picture"):
            with page.expect_download():
                twice.press(selector)
        twice.press("#place-box")
        drag_on(page, "#photo", (0.28, 0.05, 0.68, 0.76))
        twice.press("#clear-box")
        expect(page.locator("#save-json")).to_be_enabled()
        assert sorted(events) == ["chooser", "phrasebox.json", "phrasebox.png", "upload"]
        assert twice.left_out() == set()


def test_nothing_can_be_clicked_before_it_works(browser, client):
    with visit(browser, client.base_url.join("#mode=detect")) as page:
        with late(page, "**/main.js"):
            assert page.locator(CONTROLS).count() == 0
        page.get_by_role("button", name="Example: cat").click()
        expect(page.locator("#status")).to_have_text("Found 3 things.")


@pytest.fixture(scope="module")
def taught_client(similarity, tmp_path_factory):
    pairs = [(example_photo("coffee"), {"cup": [CUP]}), (example_photo("cat"), {})]
    taught = phrasebox.teach(pairs, out=tmp_path_factory.mktemp("taught") / "model", model=similarity).model
    with served(taught) as client:
        yield client


def test_a_taught_model_shows_no_threshold_until_one_is_chosen(browser, taught_client):
    with visit(browser, taught_client.base_url.join("#mode=detect")) as page:
        expect(page.locator("#detect output")).to_have_text("Auto")
        page.locator("#class-threshold").fill("0.9")
        expect(page.locator("#detect output")).to_have_text("90%")


def test_the_servers_default_leaves_a_threshold_that_was_chosen_before_it_came(browser, taught_client):
    with visit(browser, taught_client.base_url.join("#mode=detect")) as page:
        with late(page, "**/health"):
            page.locator("#class-threshold").fill("0.9")
        expect(page.get_by_placeholder("The classes that the model was taught")).to_be_visible()
        assert page.locator("#class-threshold").input_value() == "0.9"
