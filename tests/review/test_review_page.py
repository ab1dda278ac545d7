"""The page of `phrasebox review` in real Chromium. What it shows is checked against what the server has stored."""

import zipfile

import pytest

from tests.support.browsing import PHONE, downloaded, expect, needs_chromium, on_each_device, visit
from tests.support.hands import Hand, places, stored
from tests.support.helpers import overlap
from tests.support.reviewing import SIZE, add_class, board, decide, record, review_truly, reviewed, write_photos

pytestmark = [pytest.mark.weights, needs_chromium]
MARKUP = "<img src=x onerror=alert(1)>"
SAVES = "**/v1/photos/1?*"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("review") / "photos", 5)


@pytest.fixture
def client(photos, tmp_path):
    with reviewed(photos, tmp_path / "project", search=lambda text: [photos / f"0{n}.jpg" for n in text]) as client:
        yield client


@on_each_device
def test_boxes_are_drawn_moved_resized_reclassed_and_deleted_on_a_sideways_photo(browser, client, device):
    first, second = add_class(client, "型"), add_class(client, MARKUP, threshold=1)
    with visit(browser, client.base_url, device) as page:
        hand = Hand(page, device)
        page.get_by_role("link", name="02.jpg").click()
        hand.drag(300, 300, 100, 100)
        assert places(stored(page, client, 2)) == [[100, 100, 300, 300]]
        assert page.evaluate("[photo.naturalWidth, photo.naturalHeight]") == list(SIZE)
        hand.drag(200, 200, 250, 470)  # It stops at the edge.
        assert places(stored(page, client, 2)) == [[150, 280, 350, 480]]
        hand.drag(150, 280, 60, 200)
        assert places(stored(page, client, 2)) == [[60, 200, 350, 480]]
        page.get_by_label("Class of the box").select_option(label=MARKUP)
        expect(page.locator(".tag")).to_have_text(MARKUP)
        assert [one["class_id"] for one in stored(page, client, 2)] == [second]
        assert page.locator("img[src=x]").count() == 0
        hand.press("Delete")
        assert stored(page, client, 2) == []
        for name in ("Undo", "Undo", "Undo", "Redo"):
            hand.press(name)
        assert [one["class_id"] for one in stored(page, client, 2)] == [first]
        width = page.locator("#photo").bounding_box()["width"]
        hand.zoom_in()
        page.wait_for_function(f"() => photo.width > {1.8 * width}")
        hand.drag(380, 150, 440, 190)
        assert places(stored(page, client, 2)) == [[60, 200, 350, 480], [380, 150, 440, 190]]
        page.reload()
        expect(page.locator("#boxes .kept")).to_have_count(2)
        assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]


@on_each_device
def test_from_a_folder_to_an_export_with_examples_names_and_teaching(browser, photos, tmp_path, device):
    with (
        reviewed(photos, tmp_path, speed="balanced") as client,
        visit(browser, client.base_url.join("#1"), device) as page,
    ):
        hand, truth = Hand(page, device), board(1)[1]
        hand.drag(*truth["cup"][0])
        page.get_by_label("Name", exact=True).fill("型")
        hand.press("Save")
        expect(page.locator("#boxes .suggested").first).to_be_visible()
        hand.tap(truth["cup"][1])
        hand.press("Find more like this")
        assert [one["is_example"] for one in stored(page, client)] == [True, True]
        page.get_by_label("New class").fill("B2")
        hand.press("Add")
        hand.press("Edit B2")
        page.get_by_label("Description").fill("cat")
        hand.press("Save")
        expect(page.locator("#boxes .tag", has_text="B2").first).to_be_visible()
        hand.tap(truth["cat"][0])
        hand.press("Accept")
        cat = stored(page, client)[-1]
        assert (cat["class_id"], cat["origin"]) == (2, "accepted")
        assert overlap(cat["box"], truth["cat"][0]) > 0.5
        hand.tap([0, 0, 4, 4])
        page.locator("#done").click()
        expect(page.locator("#photo-name")).to_have_text("02.jpg")
        hand.press("Dismiss all")
        assert stored(page, client, 2) == [] != record(client, 2)["decisions"]["dismissed"]
        hand.press("Undo")
        hand.press("Accept all")
        assert len(stored(page, client, 2)) >= 3

        review_truly(client, 3, {"cup": 1, "cat": 2})
        hand.press("Teach")
        expect(page.locator("#classes li").first).to_contain_text("precision", timeout=120_000)
        expect(page.locator("#job")).to_be_hidden()
        hand.press("Most useful photo")
        expect(page.locator("#photo-name")).to_have_text(f"0{client.get('v1/photos?order=useful').json()[0]}.jpg")
        hand.press("Export")
        page.get_by_label("Include unreviewed suggestions").set_checked(device is PHONE)
        page.locator("#export-dialog .primary").click()
        with zipfile.ZipFile(downloaded(page, "Download ZIP")) as archive:
            assert sum(name.startswith("data/labels/") for name in archive.namelist()) == (5 if device is PHONE else 3)


def test_the_keyboard_does_it_all(browser, client):
    cat, other = add_class(client, "cat"), add_class(client, "型")
    with visit(browser, client.base_url) as page:

        def press(*keys):
            for key in keys:
                page.keyboard.press(key)

        page.get_by_role("link", name="01.jpg").press("Enter")
        expect(page.locator("#boxes .suggested").first).to_be_visible()
        press("j", "a", "Escape", "2", "n")
        accepted, drawn = stored(page, client)
        assert [(one["class_id"], one["origin"]) for one in (accepted, drawn)] == [(cat, "accepted"), (other, "drawn")]
        press("ArrowRight", "Shift+ArrowDown", "1")
        changed = stored(page, client)[1]
        signs = [(new > old) - (new < old) for old, new in zip(drawn["box"], changed["box"], strict=True)]
        assert (signs, changed["class_id"]) == ([1, 0, 1, 1], cat)
        press("Delete", "Control+z", "Control+Shift+z", "x", "Enter")
        expect(page.locator("#photo-name")).to_have_text("02.jpg")
        assert stored(page, client) == [accepted]
        press("ArrowLeft")
        expect(page.locator("#hint")).to_have_text("Reviewed, with 1 box")
        press("g")
        expect(page.get_by_role("link", name="01.jpg, reviewed")).to_be_focused()


@on_each_device
def test_the_grid_filters_and_searches_and_holds_few_cards_however_long_it_is(browser, client, device):
    class_id = add_class(client, "型")
    decide(client, 2, [(class_id, [0, 0, 50, 50])])
    decide(client, 4, is_reviewed=True)
    with visit(browser, client.base_url, device) as page:
        names = page.locator("#grid .name")
        page.get_by_label("Filter by class").select_option(label="型")
        expect(names).to_have_text(["02.jpg"])
        page.get_by_label("Filter by class").select_option("")
        page.get_by_label("Filter by review").select_option(label="To review")
        expect(names).to_have_text(["01.jpg", "02.jpg", "03.jpg", "05.jpg"])
        page.get_by_label("Search by sentence").press_sequentially("541\n")
        expect(names).to_have_text(["05.jpg", "01.jpg"])

        page.route("**/v1/photos?*", lambda route: route.fulfill(json=list(range(50_000, 0, -1))))
        page.get_by_label("Search by sentence").fill("")
        expect(page.locator("#listed")).to_have_text("50,000 photos")
        page.evaluate("scroller.scrollTop = scroller.scrollHeight")
        expect(page.locator("#grid .card").last).to_have_attribute("data-photo", "1")
        expect(page.locator("#grid .card").last).to_be_in_viewport()
        assert page.locator(".card").count() < 50


@on_each_device
def test_no_edit_is_lost_to_a_500_a_503_or_a_reply_that_never_comes(browser, client, device):
    add_class(client, "型")
    with visit(browser, client.base_url.join("#1"), device) as page:
        hand, held = Hand(page, device), []
        page.clock.install()
        for count, status in enumerate((500, 503), start=1):
            page.route(
                SAVES, lambda route, _, status=status: route.fulfill(status=status, headers={"Retry-After": "0.01"})
            )
            hand.drag(100 * count, 300, 100 * count + 40, 400)
            expect(page.get_by_role("alert")).to_contain_text(f"01.jpg is not saved. The server answered {status}.")
            expect(page.locator("#saving")).to_have_text("Not saved")
            page.unroute(SAVES)
            page.clock.fast_forward(2000)
            assert len(stored(page, client)) == count
            expect(page.get_by_role("alert")).to_have_count(0)

        page.route(SAVES, lambda route: held.append(route.fetch()), times=1)  # The server saves it, and nobody hears.
        hand.drag(300, 300, 340, 400)
        hand.drag(400, 300, 440, 400)
        hand.press("Next photo")
        expect(page.locator("#stage-note")).to_be_empty()
        expect(page.locator("#saving")).to_have_text("Saving…")
        page.clock.fast_forward(15_000)
        expect(page.locator("#unsaved")).to_contain_text("did not answer")
        page.clock.fast_forward(2000)
        assert (len(stored(page, client)), held[0].status) == (4, 200)


@pytest.mark.parametrize(("choice", "left"), [("Keep mine", 100), ("Take theirs", 400)])
def test_another_tabs_edit_is_not_overwritten_unasked(browser, client, choice, left):
    class_id = add_class(client, "型")
    with visit(browser, client.base_url.join("#1")) as page:

        def get_in_first(route):
            decide(client, 1, [(class_id, [400, 100, 450, 200])])
            route.continue_()

        hand = Hand(page)
        page.route(SAVES, get_in_first, times=1)
        hand.drag(100, 100, 150, 200)
        expect(page.get_by_role("alert")).to_contain_text("changed in another tab")
        assert record(client, 1)["revision"] == 1
        hand.press(choice)
        assert places(stored(page, client)) == [[left, 100, left + 50, 200]]
        hand.press("Undo")
        assert places(stored(page, client)) == [[500 - left, 100, 550 - left, 200]]


def test_an_address_can_carry_the_token_and_does_not_keep_it(browser, photos, tmp_path):
    with (
        reviewed(photos, tmp_path, token="se-sa_me") as client,
        visit(browser, client.base_url.join("#token=se-sa_me")) as page,
    ):
        expect(page.locator("#grid .card")).to_have_count(5)
        assert "se-sa_me" not in page.url
