"""Long photos, tiles, and what `accurate` sees."""

import numpy as np
import pytest
from PIL import Image

import phrasebox
from phrasebox import ObjectClass
from phrasebox.search.index import open_index
from phrasebox.values.scene import layers_of
from tests.support.helpers import CAT, CUP, example, overlap, pasted


@pytest.fixture(scope="module")
def accurate(model):
    return phrasebox.load(speed="accurate")


@pytest.fixture(scope="module")
def fast(model):
    return phrasebox.load(speed="fast")


def strip(photos, is_tall=False):
    canvas = Image.new("RGB", (400, 300 * len(photos)) if is_tall else (400 * len(photos), 300))
    for place, photo in enumerate(photos):
        canvas.paste(photo.resize((400, 300)), (0, 300 * place) if is_tall else (400 * place, 0))
    return canvas


def coco(samples, number):
    return Image.open(next(samples.glob(f"coco/*2017/{number:012}.jpg"))).convert("RGB")


@pytest.mark.weights
@pytest.mark.parametrize("is_tall", [False, True])
@pytest.mark.parametrize("speed", ["model", "fast", "similarity"])
def test_a_strip_of_photos_gives_the_boxes_of_each(request, speed, is_tall):
    model, photos = request.getfixturevalue(speed), list(map(example, ("coffee", "cat", "astronaut", "coffee")))
    scene, step = model.encode(strip(photos, is_tall)), np.array([0, 300] * 2 if is_tall else [400, 0] * 2)
    cat, cup = np.multiply(CAT, [400 / photos[1].width, 1] * 2) + step, np.multiply(CUP, [2 / 3, 0.75] * 2)
    for result in (model.detect(scene, ["cat", "cup", "bus"]), model.ground(scene, "a cat, two cups and a bus")):
        first, second = sorted((one.box for one in result.phrases[1].instances), key=sum)
        assert min(overlap(result.phrases[0].box, cat), overlap(first, cup), overlap(second, cup + 3 * step)) > 0.5
        assert result.phrases[2].box is None


def test_the_cat_of_a_three_to_one_crop_is_where_it_is_in_the_photo(model, samples):
    photo = coco(samples, 219578)
    whole = model.ground(photo, "a cat").phrases[0].box
    top = int((whole[1] + whole[3]) / 2 - photo.width / 6)
    scene = model.encode(photo.crop((0, top, photo.width, top + photo.width // 3)))
    for result in (model.ground(scene, "a cat"), model.detect(scene, ["cat"])):
        assert overlap(np.add(result.phrases[0].box, [0, top] * 2), whole) > 0.6


@pytest.mark.weights
def test_an_index_boxes_a_thing_in_a_long_photo(cli, tmp_path):
    (tmp_path / "photos").mkdir()
    strip([*[example("astronaut")] * 5, example("coffee")]).save(tmp_path / "photos/long.jpg")
    assert cli("index", tmp_path / "photos", "--out", tmp_path / "index").returncode == 0
    (hit,) = open_index(tmp_path / "index").search("a cup", threshold=0)
    assert overlap(hit.grounding.phrases[0].box, np.multiply(CUP, [2 / 3, 0.75] * 2) + [2000, 0] * 2) > 0.6


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (900, 2), (41, 20)])
def test_every_job_takes_a_photo_of_any_shape(fast, size):
    scene = fast.encode(example("coffee").resize(size))
    whole = ObjectClass("part", examples=[(scene, (0, 0, *size))]) if min(size) > 3 else "part"
    results = [fast.detect(scene, ["cup", whole], threshold=0, tile=True)]
    results += [fast.ground(scene, caption, threshold=0) for caption in ("it is", "two cups but no cat on the left")]
    boxes = np.array([one.box for result in results for phrase in result.phrases for one in phrase.instances])
    assert (boxes >= 0).all() and (boxes <= size * 2).all()


@pytest.fixture(scope="module")
def tiny_cups():
    places = [(left, top, left + 55, top + 50) for left, top in ((60, 50), (540, 90), (100, 380), (500, 370))]
    return pasted(example("coffee").crop((60, 0, 500, 400)), (640, 480), *places), places


def score_on(phrase, place):
    return max((one.score for one in phrase.instances if overlap(one.box, place) > 0.2), default=0)


def test_tiles_look_closer_at_a_small_photo_too(model, tiny_cups):
    photo, places = tiny_cups
    whole, tiled = (model.detect(photo, ["cup"], tile=tile, threshold=0).phrases[0] for tile in (False, True))
    assert all(score_on(tiled, place) > score_on(whole, place) for place in places)


def test_tiles_lose_no_large_thing(model):
    scene = model.encode(example("coffee").resize((1800, 1200)))
    (cup,) = model.detect(scene, ["cup"], tile=True).phrases[0].instances
    assert overlap(cup.box, np.multiply(CUP, 3)) > 0.7


def test_accurate_sees_small_things_better_and_no_class_changes_another(accurate, model, tiny_cups):
    photo, places = tiny_cups
    scene = accurate.encode(photo)
    first_view = scene.region_boxes
    plain, close = model.detect(photo, ["cup"], threshold=0), accurate.detect(scene, ["cup"], threshold=0)
    assert np.mean([score_on(close.phrases[0], one) - score_on(plain.phrases[0], one) for one in places]) > 0.05
    beside = accurate.detect(scene, ["giraffe", "cup"], threshold=0).phrases[1]
    assert [one.score for one in beside.instances] == pytest.approx(
        [one.score for one in close.phrases[0].instances], abs=2e-4
    )
    assert len(first_view) == 24 * 24 and np.array_equal(scene.region_boxes, first_view)


def test_accurate_looks_closely_at_a_part_and_at_nothing_else(accurate):
    scene = accurate.encode(example("astronaut"))

    def region_layers():
        return sum(name.startswith("owlvit") for name in layers_of(scene).known)

    accurate.ground(scene, "a woman")
    assert region_layers() == 1
    mouth = accurate.ground(scene, "the mouth of the woman").phrases[0]
    assert region_layers() > 2
    assert overlap(mouth.box, (200, 138, 248, 160)) > 0.4


@pytest.mark.parametrize("number", [329323, 389, 395])
def test_similarity_finds_the_people_of_a_crowd(similarity, samples, number):
    assert len(similarity.detect(coco(samples, number), ["person"]).phrases[0].instances) >= 4
