"""In real Chromium: the review page stores what a person saw and meant, and nothing else."""

import shutil
import threading
import time
from pathlib import Path

import pytest
from PIL import Image

from phrasebox.datasets.formats import read_dataset
from phrasebox.teaching import job
from tests.support.browsing import DESKTOP, expect, needs_chromium, on_each_device, visit
from tests.support.hands import Hand, places, stored
from tests.support.reviewing import (
    CLASS_IDS,
    add_class,
    board,
    decide,
    record,
    remembered,
    review_truly,
    reviewed,
    turn_by_exif,
    write_coco,
    write_photos,
)

pytestmark = [pytest.mark.weights, needs_chromium]
BOX = [100, 100, 200, 200]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("review") / "photos", 4)


@pytest.fixture
def client(photos, tmp_path):
    """Of a project in which each photo has its three things as suggestions."""
    with reviewed(write_coco(tmp_path / "guesses.json", photos, (1, 2, 3), score=0.7), tmp_path / "project") as client:
        yield client


def states(client):
    """Each photo's number of boxes, and whether it is reviewed."""
    decisions = (record(client, photo_id)["decisions"] for photo_id in client.get("v1/photos").json())
    return [(len(one["boxes"]), one["is_reviewed"]) for one in decisions]


def suggestions_in(page):
    return page.locator("#boxes .suggested")


def export(page, client, name, suggestions=False):
    """The folder of a new export, from the open dialog."""
    page.locator("#export-dialog select").select_option(name)
    page.get_by_label("Include unreviewed suggestions").set_checked(suggestions)
    page.locator("#export-dialog .primary").click()
    expect(page.locator("#job")).to_contain_text(f"-{name}")
    return Path(client.get("v1/project").json()["job"]["export"]["folder"])


@on_each_device
def test_a_double_click_or_tap_is_one_action(browser, client, device):
    with visit(browser, client.base_url.join("#1"), device) as page:
        hand, truth = Hand(page, device), board(1)[1]
        hand.tap(truth["cat"][0])
        hand.press_twice("Accept")
        assert [one["is_example"] for one in stored(page, client)] == [False]
        hand.tap(truth["cup"][0])
        hand.press_twice("Delete")
        assert (len(stored(page, client)), states(client)[0]) == (1, (1, False))
        expect(suggestions_in(page)).to_have_count(1)
        hand.press_twice("Undo")
        expect(suggestions_in(page)).to_have_count(2)
        hand.press_twice("Undo")
        expect(suggestions_in(page)).to_have_count(3)
        hand.press_twice("Accept all")
        expect(page.locator("#photo-name")).to_have_text("02.jpg")
        stored(page, client)
        assert states(client) == [(3, True), (0, False), (0, False)]


def test_a_key_that_bounces_finishes_one_photo(browser, client):
    with visit(browser, client.base_url.join("#1")) as page:
        expect(suggestions_in(page)).to_have_count(3)
        session, start = page.context.new_cdp_session(page), time.time()
        for seconds, name in ((0, "02.jpg"), (0.1, "02.jpg"), (1, "03.jpg")):
            session.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": "Enter", "timestamp": start + seconds})
            page.wait_for_timeout(100)
            expect(page.locator("#photo-name")).to_have_text(name)
            expect(page.locator("#done")).to_be_enabled()
        stored(page, client)
        assert states(client) == [(3, True), (3, True), (0, False)]


def test_enter_that_is_held_on_a_button_presses_it_once(browser, client):
    with visit(browser, client.base_url.join("#1")) as page:
        expect(suggestions_in(page)).to_have_count(3)
        for _ in range(2):
            page.locator("#done").focus()
            page.keyboard.down("Enter")
            expect(page.locator("#photo-name")).to_have_text("02.jpg")
            expect(page.locator("#done")).to_be_enabled()
        stored(page, client)
        assert states(client) == [(3, True), (0, False), (0, False)]


def test_a_dialog_that_shows_an_error_has_the_keys(browser, client):
    decide(client, 1, [(CLASS_IDS["cup"], BOX)])
    with visit(browser, client.base_url.join("#1")) as page:
        hand = Hand(page)
        hand.tap(BOX)
        hand.press("Edit cup")
        page.get_by_label("Name", exact=True).fill("cat")
        hand.press("Save")
        expect(page.locator("#class-dialog [role=alert]")).to_contain_text("Two classes")
        expect(page.get_by_role("button", name="Save")).to_be_focused()
        for key in ("Backspace", "Enter", "x"):
            page.evaluate("document.activeElement.blur()")  # As after a click beside the fields.
            page.keyboard.press(key)
        page.keyboard.press("Escape")
        expect(page.locator("#class-dialog")).to_be_hidden()
        expect(page.locator("#saving")).to_be_empty()
        assert record(client, 1)["revision"] == 1


def test_undo_brings_back_suggestions_while_the_server_is_away(browser, client):
    with visit(browser, client.base_url.join("#1")) as page:
        hand = Hand(page)
        hand.press("Dismiss all")
        assert stored(page, client) == []
        page.route("**/v1/**", lambda route: route.abort())
        page.keyboard.press("Control+z")
        expect(suggestions_in(page)).to_have_count(3)
        page.keyboard.press("Enter")
        expect(page.locator("#saving")).to_have_text("Not saved")
        page.unroute("**/v1/**")
        assert (len(stored(page, client)), states(client)[0]) == (3, (3, True))


def test_a_photo_whose_suggestions_did_not_come_cannot_pass_for_empty(browser, photos, tmp_path):
    with reviewed(photos, tmp_path) as client, visit(browser, client.base_url) as page:

        def as_waiting(route):
            route.fulfill(json=[one | {"is_fresh": False} for one in route.fetch().json()])

        page.route("**/v1/records?*", as_waiting)
        page.route("**/suggestions?*", lambda route: route.abort())
        page.get_by_role("link", name="01.jpg").click()
        expect(page.locator("#problem")).to_contain_text("No suggestions came")
        expect(page.locator("#done")).to_be_disabled()
        page.unroute_all(behavior="ignoreErrors")
        expect(page.locator("#done")).to_be_enabled()


def test_imported_suggestions_stay_when_a_class_is_added_or_saved(browser, client):
    with visit(browser, client.base_url.join("#1")) as page:
        hand, before = Hand(page), record(client, 1)["suggestions"]
        hand.press("Edit cup")
        hand.press("Save")
        expect(page.locator("#class-dialog")).to_be_hidden()
        page.get_by_label("New class").fill("zebra")
        with page.expect_response("**/photos/1/suggestions?*") as renewed:
            hand.press("Add")
        assert renewed.value.json()["suggestions"] == before
        expect(suggestions_in(page)).to_have_count(3)


@on_each_device
def test_one_action_confirms_a_data_set_and_its_export_has_its_boxes_and_splits(browser, photos, tmp_path, device):
    for split, numbers in (("train", (1, 2, 3)), ("val", (4,))):
        write_coco(tmp_path / f"coco/annotations/instances_{split}.json", photos, numbers)
    with reviewed(tmp_path / "coco", tmp_path / "project") as client, visit(browser, client.base_url, device) as page:
        hand = Hand(page, device)
        expect(page.locator("#unconfirmed")).to_contain_text("4 photos came labelled")
        hand.press("Export" if device is DESKTOP else "Teach")
        hand.press("Mark as reviewed")
        expect(page.locator("#counts")).to_have_text("4 of 4 reviewed")
        if device is not DESKTOP:
            expect(page.locator("#lesson-note")).to_have_text("Taught on 3 photos.", timeout=120_000)
            return
        folder = export(page, client, "yolo", suggestions=True)
    for split, count in (("train", 3), ("val", 1)):
        for source in (folder / "data", tmp_path / "project"):
            examples = read_dataset(source, split).examples
            assert [sum(len(target.boxes_xyxy) for target in one.targets) for one in examples] == [3] * count


def test_a_thing_that_was_boxed_is_not_suggested_as_another_class(browser, client):
    jack, (left, top, right, bottom) = add_class(client, "型"), board(1)[1]["cat"][0]
    with visit(browser, client.base_url.join("#1")) as page:
        expect(suggestions_in(page)).to_have_count(3)
        page.keyboard.type("3d")
        Hand(page).drag(left + 8, top + 8, right - 8, bottom - 8)
        expect(suggestions_in(page)).to_have_count(2)
        stored(page, client)
        assert len(record(client, 1)["suggestions"]) == 2
        page.keyboard.press("Enter")
        expect(page.locator("#photo-name")).to_have_text("02.jpg")
        assert [one["class_id"] for one in stored(page, client)] == [jack, CLASS_IDS["cup"], CLASS_IDS["cup"]]


def test_stop_while_learning_changes_nothing_and_find_more_leaves_a_photo_reviewed(
    browser, client, tmp_path, monkeypatch
):
    def held(*arguments):
        learned.set()
        stopped.wait(60)
        return choose_settings(*arguments)

    choose_settings, learned, stopped = job.choose_settings, threading.Event(), threading.Event()
    monkeypatch.setattr(job, "choose_settings", held)  # The last step before the model is written.
    for photo_id in (1, 2):
        review_truly(client, photo_id, CLASS_IDS)
    with visit(browser, client.base_url.join("#1")) as page:
        hand = Hand(page)
        hand.press("Teach")
        expect(page.locator("#job")).to_contain_text("Learning…")
        assert learned.wait(120)
        hand.press("Stop")
        expect(page.locator("#job")).to_contain_text("Stopping…")
        stopped.set()
        expect(page.locator("#job")).to_be_hidden()
        state = client.get("v1/project").json()
        assert (state["job"]["state"], state["lesson"], list(tmp_path.glob("project/model/*"))) == ("stopped", None, [])

        hand.tap(board(1)[1]["cat"][0])
        hand.press("Find more like this")
        assert stored(page, client)[-1]["is_example"]
        assert states(client)[0] == (3, True)


def test_photos_say_nothing_of_a_class_that_came_after_their_review(browser, photos, tmp_path):
    with reviewed(photos, tmp_path) as client, visit(browser, client.base_url.join("#1")) as page:
        hand, cup = Hand(page), add_class(client, "型")
        for photo_id in (1, 2, 3):
            decide(client, photo_id, [(cup, box) for box in board(photo_id)[1]["cup"]], is_reviewed=True)
        review_truly(client, 4, {"cup": cup, "cat": add_class(client, "cat")})
        page.reload()
        expect(page.locator("#hint")).to_have_text("Not yet reviewed for cat")
        expect(page.locator("#unconfirmed")).to_contain_text("3 photos were reviewed before a class was added")
        expect(suggestions_in(page).first).to_be_visible()
        hand.press("Accept all")
        expect(page.locator("#photo-name")).to_have_text("02.jpg")
        hand.press("Teach")
        expect(page.locator("#lesson-note")).to_have_text("Taught on 4 photos.", timeout=120_000)
        assert remembered(tmp_path) == [["cat", "型"]] * 2 + [["型"]] * 2

        hand.press("Export")
        assert "02.jpg" not in (export(page, client, "csv") / "annotations.csv").read_text()
        expect(page.locator("#job")).to_contain_text("not reviewed for every class (2, such as 02.jpg)")
        hand.press("Confirm all…")
        hand.press("Mark as reviewed")
        expect(page.locator("#hint")).to_have_text("Reviewed, with 2 boxes")
        assert client.get("v1/photos?reviewed=false").json() == []


def test_one_box_dragged_in_two_windows_in_turn_is_a_conflict(browser, client):
    decide(client, 1, [(CLASS_IDS["cup"], BOX)])
    with visit(browser, client.base_url.join("#1")) as first, visit(browser, client.base_url.join("#1")) as second:
        for page in (first, second):
            Hand(page).tap(BOX)
        Hand(first).drag(150, 150, 450, 150)
        assert places(stored(first, client)) == [[400, 100, 500, 200]]
        with second.expect_response("**/v1/records?*"):
            second.evaluate("dispatchEvent(new Event('focus'))")
        Hand(second).drag(150, 150, 150, 350)
        expect(second.locator("#unsaved")).to_contain_text("changed in another tab")
        Hand(second).press("Keep mine")
        assert places(stored(second, client)) == [[100, 300, 200, 400]]


def test_n_twice_is_one_box_and_down_twice_is_the_third_class(browser, client):
    third = add_class(client, "型")
    with visit(browser, client.base_url.join("#1")) as page:
        expect(suggestions_in(page)).to_have_count(3)
        for key in ("n", "n", "Escape", "2", "n"):
            page.keyboard.press(key)
        (drawn,) = stored(page, client)
        page.get_by_label("Class of the box").focus()
        for key in ("ArrowDown", "ArrowDown"):
            page.keyboard.press(key)
        assert stored(page, client) == [drawn | {"class_id": third}]
        page.locator("#classes .choice").first.focus()
        for key in ("ArrowDown", "ArrowDown"):
            page.keyboard.press(key)
        expect(page.locator("#classes .choice").last).to_be_focused()
        assert stored(page, client) == [drawn | {"class_id": third}]


@pytest.mark.parametrize("size", [(640, 480), (64, 48)])
def test_a_drag_in_the_margin_draws_nothing(browser, tmp_path, size):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", size).save(tmp_path / "photos/1.png")
    with reviewed(tmp_path / "photos", tmp_path / "project") as client:
        add_class(client, "型")
        with visit(browser, client.base_url.join("#1")) as page:
            hand = Hand(page)
            for end in (-10, 6, 100):  # In 640ths of the photo's width.
                hand.drag(-40, 100, end, 300)
            assert places(stored(page, client)) == [[0, size[0] / 6.4, size[0] / 6.4, 3 * size[0] / 6.4]]


@on_each_device
def test_a_replaced_photo_is_named_can_be_started_again_and_gets_its_boxes_back(browser, photos, tmp_path, device):
    mine = shutil.copytree(photos, tmp_path / "photos")
    with reviewed(mine, tmp_path / "project") as client:
        decide(client, 1, [(add_class(client, "型"), BOX)], is_reviewed=True)
        with visit(browser, client.base_url.join("#1"), device) as page:
            hand, notice = Hand(page, device), "dispatchEvent(new Event('focus'))"
            expect(page.locator("#boxes .kept")).to_have_count(1)
            first_pixels = page.locator("#photo").get_attribute("src")
            turn_by_exif(mine / "01.jpg")
            page.evaluate(notice)
            expect(page.locator("#replaced")).to_contain_text("replaced or turned")
            expect(page.locator("#done")).to_be_disabled()
            hand.press_twice("Go on with the new photo")
            expect(page.locator("#hint")).to_have_text("Drag to draw a box")
            assert page.locator("#photo").get_attribute("src") != first_pixels
            hand.press_twice("Old boxes")
            hand.drag(300, 300, 400, 400)
            assert places(stored(page, client)) == [BOX, [300, 300, 400, 400]]
            shutil.copy(photos / "01.jpg", mine)
            page.evaluate(notice)
            expect(page.locator("#hint")).to_have_text("Reviewed, with 1 box")
