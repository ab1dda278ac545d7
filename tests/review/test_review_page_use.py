"""In real Chromium: the review page as a new user meets it. Its controls stay put, and it catches up by itself."""

import re
import shutil
import zipfile

import pytest
from PIL import Image

from phrasebox.datasets.formats import read_dataset
from tests.support.browsing import (
    CONTROLS,
    DESKTOP,
    NARROW,
    PHONE,
    SIDEWAYS,
    DoubleClicks,
    Keys,
    downloaded,
    drag_on,
    expect,
    is_in_reach,
    late,
    needs_chromium,
    on_each_device,
    visit,
)
from tests.support.hands import Hand, places, stored
from tests.support.helpers import overlap
from tests.support.reviewing import add_class, board, decide, finished_job, record, reviewed, suggested

pytestmark = [pytest.mark.weights, needs_chromium]
BOX = [100, 100, 200, 200]
NAMES = {"chess": "pawn", "blood": "red cell"}
FEW_CELLS = pytest.mark.xfail(reason="on this photo, the first cell brings about a fifth of the others")


def one_photo_of(domain, folder):
    """Copies the first that has over three things of a class, and gives it with those."""
    examples = read_dataset(domain / "annotations/val.json", None, domain / "images").examples
    example, target = next((one, its) for one in examples for its in one.targets if len(its.boxes_xyxy) > 3)
    folder.mkdir()
    shutil.copy(example.photo, folder)
    return example, target


@pytest.mark.parametrize("domain", ["chess", pytest.param("blood", marks=FEW_CELLS)])
def test_the_first_box_brings_half_of_its_like(samples, tmp_path, domain):
    first, *others = one_photo_of(samples / "domains" / domain, tmp_path / "photos")[1].boxes_xyxy
    with reviewed(tmp_path / "photos", tmp_path / "project", speed="balanced") as client:
        box = {"class_id": add_class(client, NAMES[domain]), "box": first, "is_example": True}
        decide(client, 1, [box]).raise_for_status()
        found = [one["box"] for one in suggested(client, 1)]
    assert sum(any(overlap(box, thing) > 0.5 for box in found) for thing in others) >= len(others) / 2


@on_each_device
@pytest.mark.parametrize("domain", ["chess", "blood"])
def test_the_first_box_brings_suggestions_as_the_docs_say(browser, samples, tmp_path, domain, device):
    example, target = one_photo_of(samples / "domains" / domain, tmp_path / "photos")
    with (
        reviewed(tmp_path / "photos", tmp_path / "project", speed="balanced") as client,
        visit(browser, client.base_url, device) as page,
    ):
        page.locator("#grid .card").click()
        expect(page.locator("#hint")).to_have_text("Drag to draw a box")
        drag_on(page, "#photo", example.fractions(target.boxes_xyxy)[0].tolist())
        page.keyboard.type(f"{NAMES[domain]}\n")
        expect(page.locator("#news")).to_contain_text("more box")
        Hand(page, device).press("Find more like this")
        expect(page.locator("#news")).to_contain_text("more box")
        assert [one["is_example"] for one in stored(page, client)] == [True]
        found = [one["box"] for one in suggested(client, 1)]
        expect(page.locator("#boxes .suggested")).to_have_count(len(found))
        assert any(overlap(box, thing) > 0.5 for box in found for thing in target.boxes_xyxy[1:])


def test_an_example_without_its_like_says_so_and_has_a_switch_of_its_own(browser, client):
    add_class(client, "型", threshold=1)
    with visit(browser, client.base_url.join("#1")) as page:
        hand, cat = Hand(page), board(1)[1]["cat"][0]
        hand.drag(*cat)
        hand.press("Find more like this")
        expect(page.locator("#news")).to_contain_text(re.compile("Found no other.*second example"))
        hand.tap(cat)
        hand.press("Use as an example")
        assert [one["is_example"] for one in stored(page, client)] == [False]
        expect(page.locator("#news")).to_be_empty()


@on_each_device
def test_a_drag_moves_the_box_under_it_however_small_unless_the_tool_draws(browser, client, device):
    class_id = add_class(client, "型")
    decide(client, 1, [(class_id, BOX), (class_id, [400, 100, 420, 120])])
    with visit(browser, client.base_url.join("#1"), device) as page:
        hand = Hand(page, device)
        hand.drag(150, 150, 250, 250)
        hand.drag(404, 104, 454, 304)
        hand.drag(454, 304, 504, 304)  # Now it is selected, and this is near a handle.
        assert places(stored(page, client)) == [[200, 200, 300, 300], [500, 300, 520, 320]]
        hand.press("Draw over other boxes")
        hand.drag(220, 220, 280, 280)
        assert places(stored(page, client))[::2] == [[200, 200, 300, 300], [220, 220, 280, 280]]


def test_keys_act_on_the_photo_after_the_strip_undo_and_a_new_class_and_a_held_arrow_is_one_edit(browser, client):
    with visit(browser, client.base_url.join("#1")) as page:
        page.get_by_label("New class").press_sequentially("型, 形\n")
        expect(page.locator("#classes li")).to_have_count(2)
        expect(page.locator("#stage")).to_be_focused()
        page.locator("#strip .card").nth(2).click()
        expect(page.locator("#photo-name")).to_have_text("03.jpg")  # The first photo has the same hint.
        expect(page.locator("#hint")).to_have_text("Drag to draw a box")
        page.keyboard.press("n")
        (drawn,) = stored(page, client, 3)
        for _ in range(20):
            page.keyboard.down("ArrowRight")
        page.keyboard.up("ArrowRight")
        assert stored(page, client, 3)[0]["box"][0] > drawn["box"][0] + 100
        page.get_by_role("button", name="Undo").click()
        assert stored(page, client, 3) == [drawn]
        page.keyboard.press("ArrowLeft")
        assert stored(page, client, 3)[0]["box"][0] < drawn["box"][0]
        page.keyboard.press("Enter")
        expect(page.locator("#photo-name")).to_have_text("04.jpg")


def test_a_filter_follows_the_suggestions_and_the_page_follows_the_servers_return(browser, client):
    class_id = add_class(client, "型")
    with visit(browser, client.base_url) as page:
        page.get_by_label("Filter by class").select_option(label="型")
        expect(page.locator("#listed")).to_have_text("No photo fits.")
        for photo_id, words in ((2, "1 photo"), (3, "2 photos")):
            decide(client, photo_id, [(class_id, BOX)])
            expect(page.locator("#listed")).to_have_text(words)
        client.put(f"v1/classes/{class_id}", json={"name": "cup", "revision": 0})
        expect(page.locator("#listed")).to_have_text("6 photos")

        page.route("**/v1/**", lambda route: route.abort())
        page.get_by_label("Filter by review").select_option(label="Reviewed")
        expect(page.locator("#problem .notice")).to_have_text(["The server cannot be reached."])
        page.unroute("**/v1/**")
        expect(page.locator("#listed")).to_have_text("No photo fits.")
        page.route("**/v1/**", lambda route: route.abort())
        page.evaluate("location.hash = 5")
        expect(page.locator("#stage-note")).to_contain_text("cannot be reached")
        page.unroute("**/v1/**")
        expect(page.locator("#boxes .suggested").first).to_be_visible()
        expect(page.locator("#problem")).to_be_empty()


def test_a_conflict_shows_both_versions_and_the_loser_is_told(browser, client):
    add_class(client, "型")
    with visit(browser, client.base_url.join("#1")) as first, visit(browser, client.base_url.join("#1")) as second:
        held = []
        second.route("**/v1/photos/1?*", lambda route: held.append(route), times=1)
        Hand(second).drag(400, 300, 500, 400)
        for box in (BOX, [220, 100, 300, 200]):
            Hand(first).drag(*box)
        stored(first, client)
        held[0].continue_()
        expect(second.locator("#versions .name")).to_have_text(["Mine: 1 box", "Theirs: 2 boxes"])
        expect(second.locator("#versions img[src]")).to_have_count(2)
        expect(second.locator("#versions .mark")).to_have_count(3)
        Hand(second).press("Keep mine")
        expect(first.locator("#news")).to_contain_text("01.jpg was changed in another tab")
        expect(first.locator("#boxes .kept")).to_have_count(1)
        Hand(first).press("Undo")
        assert places(stored(first, client)) == [BOX, [220, 100, 300, 200]]
        expect(first.locator("#news")).to_be_empty()


@pytest.mark.parametrize("device", [DESKTOP, PHONE, NARROW, SIDEWAYS], ids=["desktop", "phone", "narrow", "sideways"])
def test_notices_neither_cover_nor_move_the_photo_and_its_tools(browser, client, device):
    decide(client, 2, [(add_class(client, "型"), BOX)], is_reviewed=True)
    with visit(browser, client.base_url.join("#1"), device) as page:
        hand, work = Hand(page, device), page.locator("#stage, #photo-view .bar :is(button, a):visible, header button")
        expect(page.locator("#hint")).to_have_text("Drag to draw a box")
        before = [one.bounding_box() for one in work.all()]
        hand.press("Export")
        page.locator("#export-dialog .primary").click()
        expect(page.locator("#job")).to_contain_text("no val split")
        assert "--" not in page.locator("#job .quiet").inner_text()
        hand.press("Teach")
        expect(page.locator("#problem")).to_be_in_viewport(ratio=0.9)
        assert [one.bounding_box() for one in work.all()] == before
        assert all(map(is_in_reach, work.all()))
        assert page.locator("#photo").bounding_box()["width"] > 280


def test_a_reload_keeps_the_filters_and_the_exports_and_a_score_is_a_percentage(browser, client):
    decide(client, 2, [(add_class(client, "型", threshold=0.57), BOX)], is_reviewed=True)
    finished_job(client, "v1/exports", format="csv")
    with visit(browser, client.base_url) as page:
        page.get_by_label("Filter by class").select_option(label="型")
        page.get_by_label("Filter by review").select_option(label="Reviewed")
        expect(page.locator("#listed")).to_have_text("1 photo")
        page.reload()
        expect(page.locator("#grid .name")).to_have_text(["02.jpg"])
        expect(page.get_by_label("Filter by review")).to_have_value("true")
        page.get_by_role("button", name="Edit 型").click()
        expect(page.get_by_label("Least score")).to_have_value("57")
        page.get_by_label("Least score").fill("35")
        page.keyboard.press("Enter")
        expect(page.locator("#class-dialog")).to_be_hidden()
        assert client.get("v1/project").json()["classes"][0]["threshold"] == 0.35
        page.get_by_role("button", name="Export").click()
        with zipfile.ZipFile(downloaded(page, "1-csv.zip")) as archive:
            assert "02.jpg" in archive.read("annotations.csv").decode()


def test_names_sort_by_their_numbers_and_a_zoomed_photo_is_sharp(browser, tmp_path):
    (tmp_path / "photos").mkdir()
    for name, size in (("frame10", (64, 48)), ("frame2", (2048, 2048)), ("Frame3", (4032, 3024))):
        Image.new("RGB", size).save(tmp_path / f"photos/{name}.jpg")
    with reviewed(tmp_path / "photos", tmp_path / "project") as client, visit(browser, client.base_url) as page:
        expect(page.locator("#grid .name")).to_have_text(["frame2.jpg", "Frame3.jpg", "frame10.jpg"])
        for name, width in (("frame2.jpg", 2048), ("Frame3.jpg", 4032)):
            page.get_by_role("link", name=name).click()
            expect(page.locator("#photo-name")).to_have_text(name)
            expect(page.locator("#hint")).to_have_text("Drag to draw a box")
            page.keyboard.type("++++")
            expect(page.locator("#photo")).to_have_js_property("naturalWidth", width)


@on_each_device
def test_from_a_folder_to_a_download_by_keys_alone(browser, client, device):
    with visit(browser, client.base_url, device) as page:
        keys = Keys(page)
        keys.reach(page.get_by_label("New class"))
        page.keyboard.type("cup")
        keys.press("Enter")
        keys.use("01.jpg", "link", "Shift+Tab")
        for name in ("02.jpg", "03.jpg"):
            expect(page.locator("#boxes .suggested").first).to_be_visible()
            keys.press("j")
            keys.use("Accept")  # It is then disabled, and the photo has the keys again.
            keys.press("Escape", "Enter")
            expect(page.locator("#photo-name")).to_have_text(name)
        keys.use("Teach", key="Shift+Tab")
        expect(page.locator("#lesson-note")).to_have_text("Taught on 2 photos.", timeout=120_000)
        keys.use("Most useful photo")
        keys.use("Export", key="Shift+Tab")
        keys.reach(page.locator("#export-dialog .primary"))
        keys.press("Enter")
        with page.expect_download():
            keys.use("Download ZIP")
        keys.use("Close")


@on_each_device
def test_every_button_acts_once_for_a_double_click(browser, client, device):
    cup = add_class(client, "cup")
    for photo_id in (4, 5):
        decide(client, photo_id, [(cup, box) for box in board(photo_id)[1]["cup"]], is_reviewed=True)
    with visit(browser, client.base_url.join("#1"), device) as page:
        twice, hand, posts = DoubleClicks(page, device), Hand(page, device), []
        page.on("request", lambda request: request.method == "POST" and posts.append(request.url.split("?")[0]))
        for selector, name in (("#next", "02.jpg"), ("#previous", "01.jpg")):
            twice.press(selector)
            expect(page.locator("#photo-name")).to_have_text(name)
        for selector in ("#dismiss-all", "#undo", "#redo", "#undo", "#draw", "#draw", "#help", "#help-dialog button"):
            twice.press(selector)
            stored(page, client)  # Edits that are made during a save would share one revision.
        for selector in ("#accept", "#example", "#find-more", "#delete"):
            if not page.locator("#boxes .selected").count():
                hand.tap(board(1)[1]["cup"][0])
            twice.press(selector)
            stored(page, client)
        assert record(client, 1)["revision"] == 7  # The box was an example already, so "Find more" is no edit.
        page.get_by_label("New class").fill("型")
        for selector in ("#add-class button", "#confirm", "#confirm-dialog .primary", "#classes li + li .more"):
            twice.press(selector)
        for selector in ("#remove-class", "#done", "#previous", "#reopen", "#check", "#teach"):
            twice.press(selector)
        expect(page.locator("#lesson-note")).to_contain_text("Taught", timeout=120_000)
        for selector in ("#most-useful", "#export", "#export-dialog .primary"):
            twice.press(selector)
        for selector in ("#zoom-in", "#zoom-out") if device is DESKTOP else ():
            twice.press(selector)
        jobs = ("classes", "confirm", "check", "teach", "exports")
        assert [sum(url.endswith(f"/{job}") for url in posts) for job in jobs] == [1] * len(jobs)
        assert twice.left_out() <= {"zoom-in", "zoom-out", "start-again", "use-set-aside"}


def test_a_photo_that_opens_late_does_not_take_the_keys_from_a_field(browser, client):
    with visit(browser, client.base_url.join("#1")) as page:
        with late(page, "**/v1/photos?*"):
            page.get_by_label("New class").press_sequentially("c")
        expect(page.locator("#hint")).to_have_text("Drag to draw a box")
        page.keyboard.type("up")
        assert page.get_by_label("New class").input_value() == "cup"


def test_a_class_can_be_added_as_soon_as_its_field_is_seen(browser, client):
    with visit(browser, client.base_url) as page:
        with late(page, "**/main.js"):
            assert page.locator(CONTROLS).count() == 0
        page.get_by_label("New class").fill("cup")
        page.keyboard.press("Enter")
        expect(page.locator("#classes .name")).to_have_text(["cup"])


def test_a_class_that_is_entered_before_the_photo_opens_leaves_the_keys_to_the_photo(browser, client):
    with visit(browser, client.base_url.join("#1")) as page:
        with late(page, "**/v1/photos?*"):
            page.get_by_label("New class").press_sequentially("型\n")
        expect(page.locator("#stage")).to_be_focused()


def test_an_export_that_ends_before_its_start_is_confirmed_is_still_offered(browser, client):
    decide(client, 2, [(add_class(client, "型"), BOX)], is_reviewed=True)
    with visit(browser, client.base_url) as page:
        held = []
        page.route("**/v1/exports?*", lambda route: held.append(route))
        page.get_by_role("button", name="Export").click()
        with page.expect_request("**/v1/exports?*"):
            page.locator("#export-dialog .primary").click()
        job = finished_job(client, "v1/exports", format="csv")
        page.wait_for_event("response", lambda reply: "/v1/project" in reply.url and reply.json()["job"] == job)
        held[0].fulfill(json=job)
        expect(page.get_by_role("button", name="Download ZIP")).to_be_visible()
