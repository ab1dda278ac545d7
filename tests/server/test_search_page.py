"""`serve --index`: its page in real Chromium, its routes, and the API reference."""

import os
import shutil

import pytest
from PIL import Image

import phrasebox
from phrasebox.labelling.rows import open_input
from phrasebox.search.indexing import index_photos
from phrasebox.search.worker import IndexSettings
from tests.support.browsing import (
    CONTROLS,
    DoubleClicks,
    Keys,
    drag_on,
    expect,
    late,
    needs_chromium,
    on_each_device,
    visit,
)
from tests.support.helpers import CUP, EXAMPLES, example, pasted, saved, served

pytestmark = needs_chromium
MARKUP = "<img src=x onerror=alert(1)> & #.jpg"
NOT_UTF8 = os.fsdecode(b"caf\xe9.jpg")


@pytest.fixture(scope="module")
def index(tmp_path_factory, model):
    """Beside the examples: a mirrored cat, and a cup alone in the middle of a board."""
    photos = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("search") / "photos")
    example("cat").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(photos / MARKUP)
    pasted(example("coffee").crop(CUP), (900, 600), (360, 240, 540, 360)).save(photos / NOT_UTF8)
    source = open_input(photos, captions=False, split=None, photos=None, names={})
    index_photos(source, photos.parent / "index", IndexSettings("balanced"), ray=None, overwrite=False)
    return phrasebox.open_index(photos.parent / "index", model=model)


@pytest.fixture(scope="module")
def client(model, index):
    with served(model, index) as client:
        yield client


def names(page):
    return page.locator("#hits .name")


def search(page, text):
    page.get_by_label("Search by sentence").fill(text)
    page.get_by_role("button", name="Search", exact=True).click()


@on_each_device
def test_from_a_sentence_to_more_like_a_photo_or_a_box_and_back(browser, client, index, device):
    with visit(browser, client.base_url, device) as page:
        page.get_by_role("link", name="Search").click()
        expect(page.locator("#status")).to_contain_text("Describe")
        search(page, "a cat")
        expect(names(page)).to_have_text([hit.image for hit in index.search("a cat")])
        expect(page.locator("#hits img[src^=blob]")).to_have_count(2)
        expect(page.locator("#hits .mark")).to_have_count(2)
        page.get_by_role("button", name="More like cat.jpg").click()
        expect(page.locator("#status")).to_contain_text("like cat.jpg")
        expect(names(page).first).to_have_text(MARKUP)
        page.go_back()
        expect(page.get_by_label("Search by sentence")).to_have_value("a cat")

        search(page, "a spoon")
        expect(names(page)).to_have_text([hit.image for hit in index.search("a spoon")])
        page.get_by_role("button", name="coffee.jpg,").click()
        expect(page.locator("#viewer .tag")).to_have_text(["a spoon"])
        drag_on(page, "#stage", (0.28, 0.05, 0.68, 0.76))
        for _ in range(2):
            expect(page.locator("#status")).to_contain_text("like the box in coffee.jpg")
            expect(names(page).first).to_contain_text("caf")
            expect(page.locator("#hits img").first).to_have_js_property("naturalWidth", 400)
            page.reload()
        assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]


def test_an_upload_is_searched_by_and_a_bad_one_or_a_text_without_hits_says_why(browser, client):
    with visit(browser, client.base_url.join("search")) as page:
        content = saved(example("astronaut").crop((0, 0, 400, 400)), "PNG")
        page.set_input_files("#file", {"name": "mine.png", "mimeType": "image/png", "buffer": content})
        expect(names(page).first).to_have_text("astronaut.jpg")
        page.set_input_files("#file", {"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.7"})
        expect(page.get_by_role("alert")).to_contain_text("not a photo")
        expect(page.locator("#status")).to_contain_text("like mine.png")
        search(page, "a bulldozer")
        expect(page.locator("#status")).to_contain_text("No photo fits")
        page.get_by_role("button", name="Show the nearest photos").click()
        expect(names(page)).to_have_count(5)


@on_each_device
def test_the_keyboard_does_it_all(browser, client, device):
    with visit(browser, client.base_url.join("search"), device) as page:
        keys = Keys(page)
        page.keyboard.type("a cup")
        keys.press("Enter")
        keys.reach(page.locator(".open[aria-label^=caf]"))
        keys.press("Enter", "Escape")
        expect(page.locator(".open[aria-label^=caf]")).to_be_focused()
        keys.press("Enter")
        keys.use("Box by keys")
        keys.press("Enter")
        expect(page.locator("#status")).to_contain_text("like the box")
        expect(names(page).first).to_have_text("coffee.jpg")
        keys.use("More like coffee.jpg")
        expect(page.locator("#status")).to_contain_text("like coffee.jpg")
        keys.check()


@on_each_device
def test_every_button_acts_once_for_a_double_click(browser, client, device):
    with visit(browser, client.base_url.join("search"), device) as page:
        twice, searches = DoubleClicks(page, device), []
        page.on("request", lambda request: request.url.endswith("/v1/search") and searches.append(request))
        page.on("filechooser", lambda _: None)
        page.fill("#text", "a bulldozer")
        for selector in ("#choose", "#query .primary", "#more", ".open", "#place-box", "#close"):
            twice.press(selector)
        for selector in ("#hits .row button", "#like", "#like-photo"):
            expect(page.locator("#hits")).to_have_attribute("aria-busy", "false")
            twice.press(selector)
        assert (len(searches), twice.left_out()) == (4, set())


def test_nothing_can_be_typed_before_it_works(browser, client):
    with visit(browser, client.base_url.join("search")) as page:
        with late(page, "**/main.js"):
            assert page.locator(CONTROLS).count() == 0
        expect(page.get_by_label("Search by sentence")).to_be_focused()


def test_the_token_goes_from_page_to_page_and_stays_in_no_address_or_document(browser, model, index):
    with served(model, index, token="se+same") as client, visit(browser, f"{client.base_url}#token=se%2Bsame") as page:
        page.get_by_label("Search the photos").fill("a cat")
        page.keyboard.press("Enter")
        expect(page.locator("#hits img[src]")).to_have_count(2)
        assert page.url.endswith("/search#text=a+cat")
        page.get_by_role("link", name="Detect").click()
        page.get_by_role("button", name="Example: cat").click()
        expect(page.locator("#status")).to_have_text("Found 3 things.")
        assert page.url.endswith("/#mode=detect")
        assert index.first_name() not in client.get("/openapi.json").text


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({}, 422),
        ({"text": "a cat", "image": "cat.jpg"}, 422),
        ({"text": "a cat", "box": CUP}, 422),
        ({"text": str(EXAMPLES / "cat.jpg")}, 422),
        ({"image": str(EXAMPLES / "cat.jpg")}, 404),
        ({"image": "../photos/cat.jpg"}, 404),
        ({"image": "cat.jpg", "box": [0, 0, 9000, 9000]}, 422),
        ({"scene": "gone"}, 404),
    ],
)
def test_a_bad_search_opens_no_file_and_names_none(client, index, body, status):
    reply = client.post("/v1/search", json=body)
    assert reply.status_code == status
    assert str(index.path_of("cat.jpg").parent) not in reply.json()["detail"]


def test_try_it_out_works_as_prefilled_on_every_route(browser, client):
    routes = sum(map(len, client.get("/openapi.json").json()["paths"].values()))
    with visit(browser, client.base_url) as page:
        page.get_by_role("link", name="API").click()
        expect(page.locator(".opblock")).to_have_count(routes)
        for block in page.locator(".opblock").all():
            block.locator(".opblock-summary-control").click()
            block.get_by_role("button", name="Try it out").click()
            for field in block.locator("[type=file]").all():
                field.set_input_files(EXAMPLES / "coffee.jpg")
            page.wait_for_timeout(500)  # Swagger UI takes in what is typed only after a pause.
            with page.expect_response(lambda reply: reply.request.resource_type == "fetch") as answered:
                block.get_by_role("button", name="Execute").click()
            reply = answered.value
            status = 204 if reply.request.method == "DELETE" else 201 if reply.url.endswith("/scenes") else 200
            assert reply.status == status, (reply.url, reply.text())
            if reply.url.endswith(("/ground", "/detect")):
                assert all(phrase["box"] for phrase in reply.json()["phrases"])
            assert not reply.url.endswith("/search") or reply.json()["hits"]
            block.locator(".opblock-summary-control").click()
