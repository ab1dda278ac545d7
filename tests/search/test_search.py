"""Search, on boards of the example photos whose truth is known because the test lays them out."""

import json
import math
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import phrasebox
from phrasebox.labelling.rows import open_input
from phrasebox.search.indexing import add_shards, index_photos
from phrasebox.search.parsing import read_search, text_to_embed
from phrasebox.search.search_words import plain_text
from phrasebox.search.store import SHARD_PHOTOS, open_store
from phrasebox.search.worker import IndexSettings
from phrasebox.solving.claims import unwanted, wanted_groups
from tests.support.drawn_parts import CROSS, drawn
from tests.support.fuzzing import statuses
from tests.support.helpers import CUP, EXAMPLES, SPOON, example, overlap, served

pytestmark = pytest.mark.weights

LEFT, RIGHT = (20, 150, 420, 450), (480, 150, 880, 450)
BOARDS = {
    "cat-cup.jpg": ("cat", "coffee"),
    "cup-cat.jpg": ("coffee", "cat"),
    "cup-cup.jpg": ("coffee", "coffee"),
}
WITH_CAT = {"cat.jpg", "cat-cup.jpg", "cup-cat.jpg"}
WITH_CUP = {"coffee.jpg", *BOARDS}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    photos = shutil.copytree(EXAMPLES, folder / "photos")
    for name, parts in BOARDS.items():
        board = Image.new("RGB", (900, 600), "white")
        for part, place in zip(parts, (LEFT, RIGHT), strict=True):
            board.paste(example(part).resize((400, 300)), place)
        board.save(photos / name, quality=95)
    source = open_input(photos, captions=False, split=None, photos=None, names={})
    index_photos(source, folder / "photos.index", IndexSettings("balanced"), ray=None, overwrite=False)
    return folder


@pytest.fixture(scope="module")
def index(folder, model):
    return phrasebox.open_index(folder / "photos.index", model=model)


def images(hits):
    return [hit.image for hit in hits]


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("a cat", WITH_CAT),
        ("Show me photos of cups", WITH_CUP),
        ("a cat and a cup", {"cat-cup.jpg", "cup-cat.jpg"}),
        ("a cat or a woman", {*WITH_CAT, "astronaut.jpg"}),
        ("a cup but no cat", {"coffee.jpg", "cup-cup.jpg"}),
        ("a cat and no other animals", WITH_CAT),
        ("no cups", {"cat.jpg", "astronaut.jpg"}),
        ("two cups", {"cup-cup.jpg"}),
        ("more than one cup", {"cup-cup.jpg"}),
        ("a cat to the left of a cup", {"cat-cup.jpg"}),
        ("a cat to the right of a cup", {"cup-cat.jpg"}),
        ("a woman in an orange suit smiles beside a flag", {"astronaut.jpg"}),
        ("a penguin", set()),
        ("a green cup", set()),
        pytest.param(
            "a blue cup",
            set(),
            marks=pytest.mark.xfail(strict=True, reason="the rescoring head believes this cup is blue"),
        ),
        ("a cat and a bicycle", set()),
        ("Ein Flugzeug landet auf einem Flughafen", set()),
    ],
)
def test_the_hits_are_the_photos_of_which_the_text_is_true(index, text, answers):
    hits = index.search(text)
    assert set(images(hits)) == answers
    assert answers or "No photo fits" in hits.note


def test_text_never_reaches_the_store_as_code(index):
    """The boards are made of photos, so it may have faint hits."""
    assert not index.search("'; DROP TABLE photos; --", threshold=0.25)
    assert len(index) == 6 and set(images(index.search("a cat"))) == WITH_CAT


@pytest.mark.xfail(strict=True, reason="a general word scores far below the thing's own name")
def test_a_general_word_finds_its_hyponyms(index):
    assert "cat.jpg" in images(index.search("an animal"))


def test_a_place_is_a_part_of_the_photo(index):
    assert images(index.search("a cat on the right", top=1)) == ["cup-cat.jpg"]
    assert "cat-cup.jpg" not in images(index.search("a cat on the right"))


@pytest.mark.parametrize(
    ("text", "wanted", "negated", "affirmed"),
    [
        ("two dogs but no people", [[("dog", (2, 2))]], ["person"], "two dogs"),
        ("photos of at least three cars", [[("car", (3, math.inf))]], [], "three cars"),
        ("fewer than 4 chairs and a cat", [[("chair", (1, 3))], [("cat", None)]], [], "4 chairs and a cat"),
        ("a bus or a train", [[("bus", None), ("train", None)]], [], "a bus or a train"),
        ("a street without cars", [[("street", None)]], ["car"], "a street"),
        ("a man without a hat", [[("man", None)]], [], "a man"),
        ("a beach without people or dogs", [[("beach", None)]], ["person", "dog"], "a beach"),
        ("a cat, a dog or a horse", [[("cat", None), ("dog", None), ("horse", None)]], [], "a cat, a dog or a horse"),
        ("neither cats nor dogs", [], ["cat", "dog"], ""),
        ("two or three dogs and no one", [[("dog", (2, 3))]], ["person"], "three dogs"),
        ("a man but no hat", [[("man", None)]], ["hat"], "a man"),
        ("a man not riding a horse", [[("man", None)]], [], "a man"),
        ("dog -cat", [[("dog", None)]], ["cat"], "dog"),
        ("pictures with no dogs in them", [], ["dog"], ""),
        ("both a cat and a dog", [[("cat", None)], [("dog", None)]], [], "a cat and a dog"),
        ("between two and four dogs", [[("dog", (2, 4))]], [], "four dogs"),
        ("over five cars", [[("car", (6, math.inf))]], [], "five cars"),
        ("a bird over two boats", [[("bird", None)], [("boat", (2, 2))]], [], "a bird over two boats"),
        ("an old photo of a dog", [[("dog", None)]], [], "an old photo of a dog"),
    ],
)
def test_a_text_is_read_as_a_claim_about_the_whole_photo(model, text, wanted, negated, affirmed):
    query = read_search(text, model)
    assert [[(one.prompt, one.count_range) for one in group] for group in wanted_groups(query)] == wanted
    assert ([one.prompt for one in unwanted(query)], text_to_embed(query)) == (negated, affirmed)


WORDS = "a no two 3 3+ 0 or to and but -cat dogs photos of at least more than over only not without one in it ,".split()


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=7).map(" ".join))
def test_any_jumble_of_search_words_is_read_with_spans_in_the_text_as_typed(model, text):
    query = read_search(text, model)
    assert query.caption == text and len(plain_text(text).text) == len(text)
    assert all(text[slice(*entity.span)].strip() for entity in query.entities)


def test_hits_have_their_boxes_though_no_photo_can_be_opened(folder, index):
    (folder / "photos").rename(folder / "away")
    try:
        spoons, (pair,) = index.search("a spoon beside a cup but no cat"), index.search("a cup to the left of a cup")
    finally:
        (folder / "away").rename(folder / "photos")
    result = next(hit.grounding for hit in spoons if hit.image == "coffee.jpg")
    spoon, cup, cat = result.phrases
    assert overlap(spoon.box, SPOON) > 0.5 and overlap(cup.box, CUP) > 0.7 and cat.box is None
    assert phrasebox.Grounding.from_dict(result.to_dict()) == result
    first, second = pair.grounding.phrases
    assert first.box[2] <= LEFT[2] and second.box[0] >= RIGHT[0]


def test_another_language_is_ranked_by_its_gist_and_says_so(index):
    hits = index.search("Eine Astronautin in einem orangefarbenen Anzug")
    assert (images(hits), hits[0].grounding.phrases) == (["astronaut.jpg"], ()) and "no boxes" in hits.note


def test_stopping_early_changes_no_hit(index):
    for text in ("a cup", "two cups", "a cat to the left of a cup"):
        every = index.search(text, top=None, threshold=0)
        assert len(every) == len(index) == 6
        assert [hit.score for hit in every] == sorted((hit.score for hit in every), reverse=True)
        assert index.search(text, top=2, threshold=0) == every[:2]
        assert index.search(text, threshold=0.5) == [hit for hit in every if hit.score >= 0.5]


def test_an_example_box_finds_its_like(index):
    hits = index.search(phrasebox.ObjectClass("qz-7", examples=[(EXAMPLES / "coffee.jpg", CUP)]))
    assert set(images(hits)) == WITH_CUP
    assert len(next(hit for hit in hits if hit.image == "cup-cup.jpg").grounding.phrases[0].instances) == 2


@pytest.mark.parametrize(
    ("query", "options", "cause"),
    [
        (" ", {}, "the query is empty"),
        ("?!", {}, "has no words"),
        (None, {}, "a string or an ObjectClass"),
        ("a cat " * 200, {}, "the limit is 1,000"),
        ("a cat", {"top": 0}, "top must be"),
        ("a cat", {"threshold": 2}, "threshold must be"),
    ],
)
def test_a_bad_query_is_refused(index, query, options, cause):
    with pytest.raises(phrasebox.PhraseboxError, match=cause):
        index.search(query, **options)


def test_the_shortlist_of_a_large_index_finds_the_few_that_fit_and_follows_a_change(folder, model, tmp_path):
    large, rng = shutil.copytree(folder / "photos.index", tmp_path / "large"), np.random.default_rng(0)
    with open_store(large, to_write=True) as store:
        astronaut, cat, coffee = store.entries(
            [store.file(f"{name}.jpg").id for name in ("astronaut", "cat", "coffee")]
        )
        with store.database:
            store.remove(store.ids(0))
            for number in range(SHARD_PHOTOS + 8):
                entry = np.array(cat if number % 206 == 0 else coffee if number % 2 else astronaut).copy()
                entry["embeddings"] += rng.integers(-2, 3, entry["embeddings"].shape, np.int8)
                store.keep(store.set_file(str(number), 0, 0), entry.tobytes(), "digest")
        add_shards(store, 1)
        assert list(store.shard_checksums()) == [0]
    assert (large / "index.sqlite").stat().st_size / SHARD_PHOTOS < 40_000
    index, cats = phrasebox.open_index(large, model=model), {"0", "206", "412", "618", "824", "1030"}
    assert set(images(hits := index.search("a cat"))) == cats
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("phrasebox.search.index.has_faiss", lambda: False)
        assert index.search("a cat") == hits
    with open_store(large, to_write=True) as store, store.database:
        store.remove([206])
    assert set(images(index.search("a cat"))) == cats - {"206"}


def test_the_server_searches_its_index_and_serves_no_other_photo(folder, model, index):
    shutil.copy(EXAMPLES / "cat.jpg", folder / "outside.jpg")
    with served(model, index) as client:
        reply = client.post("/v1/search", json={"text": "a cat", "top": 2}).json()
        assert reply == {"hits": [hit.to_dict() for hit in index.search("a cat", top=2)], "note": None}
        assert client.post("/v1/search", json={"text": ""}).json() == {"detail": "the query is empty"}
        assert client.get("/v1/search/photo", params={"image": "cat.jpg"}).headers["content-type"] == "image/jpeg"
        for name in ("../outside.jpg", str(folder / "outside.jpg")):
            assert client.get("/v1/search/photo", params={"image": name}).status_code == 404
    with served(model) as client:
        assert client.post("/v1/search", json={"text": "a cat"}).status_code == 404


@pytest.mark.parametrize("query", [{"text": "a cat"}, {"image": "cat.jpg", "box": [20, 20, 200, 200]}])
def test_a_damaged_request_gives_hits_or_a_refusal(model, index, query):
    with served(model, index) as client:
        assert statuses(client, "/v1/search", query | {"top": 2, "threshold": 0.1}, 30) >= {200, 422}


@pytest.mark.parametrize("text", ["Eine Katze läuft über die Straße", "a cup in a café"])
def test_a_separate_accent_changes_no_hit(index, text):
    joined, apart = (index.search(unicodedata.normalize(form, text), threshold=0) for form in ("NFC", "NFD"))
    assert [(hit.image, hit.score) for hit in apart] == [(hit.image, hit.score) for hit in joined]


def test_a_contact_sheet_does_not_replace_a_photo(cli, folder, tmp_path):
    photo = Path(shutil.copy(EXAMPLES / "cat.jpg", tmp_path))
    assert "--overwrite" in cli("search", folder / "photos.index", "a cup", "--draw", photo).stderr
    assert photo.read_bytes() == (EXAMPLES / "cat.jpg").read_bytes()


def test_an_index_of_version_1_is_searched(model, tmp_path):
    released = shutil.copytree(Path(__file__).parents[1] / "released/index-1", tmp_path / "index")
    (hit,) = phrasebox.open_index(released, model=model).search("a cup")
    assert hit.image == "coffee.jpg" and overlap(hit.grounding.phrases[0].box, CUP) > 0.7


def test_a_taught_class_is_searched_by_its_name_in_an_index_made_before_the_lesson(similarity, tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    shutil.copy(EXAMPLES / "coffee.jpg", photos)
    photo, boxes = drawn(99)
    photo.save(photos / "parts.png")
    source = open_input(photos, captions=False, split=None, photos=None, names={})
    index_photos(source, tmp_path / "index", IndexSettings("balanced"), ray=None, overwrite=False)
    phrasebox.teach([drawn(seed) for seed in range(3)], out=tmp_path / "model", model=similarity)
    (hit,) = phrasebox.open_index(tmp_path / "index", model=tmp_path / "model").search(CROSS.upper())
    (phrase,) = hit.grounding.phrases
    assert (hit.image, hit.grounding.model, phrase.text) == ("parts.png", "model", CROSS)
    assert max(overlap(phrase.instances[0].box, box) for box in boxes[CROSS]) > 0.5


def test_a_whole_photo_finds_its_like_however_it_is_given(index, model, tmp_path):
    example("cat").transpose(Image.Transpose.FLIP_LEFT_RIGHT).crop((40, 20, 420, 290)).save(path := tmp_path / "q.png")
    hits = index.search(path, threshold=0)
    assert (images(hits)[0], set(images(hits)[:3])) == ("cat.jpg", WITH_CAT)
    assert "astronaut.jpg" not in images(index.search(path))
    for same in (path.read_bytes(), Image.open(path), np.asarray(Image.open(path)), model.encode(path)):
        assert [hit.score for hit in index.search(same, threshold=0)] == [hit.score for hit in hits]
    assert hits[0].grounding.phrases == () and hits[0].draw().size


def test_a_string_is_never_opened_and_a_files_name_is_never_read_as_words(index):
    for name in (str(EXAMPLES / "cat.jpg"), "my cat.JPG"):
        with pytest.raises(phrasebox.PhraseboxError, match=r"file's name.*pathlib\.Path"):
            index.search(name)


def test_the_command_searches_by_a_photo(folder, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    index = folder / "photos.index"
    for name in ("a cat.jpg", "cat", "scan.bin"):
        shutil.copy(EXAMPLES / "coffee.jpg", name)
    for query, first in (("a cat.jpg", "coffee.jpg"), ("scan.bin", "coffee.jpg"), ("example:cat", "cat.jpg")):
        assert cli("search", index, query, "--draw", "hits.png").stdout.splitlines()[1].split()[1] == first
    assert json.loads(cli("search", index, "cat", "--json").stdout)[0]["image"] in WITH_CAT
    assert "gone.jpg" in (result := cli("search", index, "gone.jpg")).stderr and result.returncode == 2
    assert cli("search", index, "a cat.jpg", "--draw", "a cat.jpg", "--overwrite").returncode == 2
    assert Path("a cat.jpg").read_bytes() == (EXAMPLES / "coffee.jpg").read_bytes()
    Path("like.jsonl").write_text(cli("search", index, "a cat.jpg", "--all").stdout)
    Path("classes.txt").write_text("cup")
    assert cli("label", "like.jsonl", "--classes", "classes.txt", "--out", "labels.jsonl").returncode == 0
