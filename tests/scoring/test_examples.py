import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebox import ObjectClass, PhraseboxError
from phrasebox.datasets.class_lists import read_classes
from phrasebox.encoders.regions import regions_of
from phrasebox.scoring.few_shot.features import inner, pooled
from phrasebox.training.examples.trays import HELD_OUT_SHAPES, draw_tray
from phrasebox.values.scene import layers_of, scene_without_pixels
from tests.support.drawn_parts import BLOCK, CROSS, DISC, SIZE, drawn, finds_exactly
from tests.support.helpers import overlap


@pytest.fixture(scope="module")
def shown(model):
    photo, boxes = drawn(0)
    return model.encode(photo), boxes


@pytest.fixture(scope="module")
def other(model):
    photo, boxes = drawn(1)
    return model.encode(photo), boxes


def test_one_box_finds_the_rest_on_its_own_photo_and_on_another(model, shown, other):
    category = ObjectClass(DISC, examples=[(shown[0], shown[1][DISC][0])])
    for scene, boxes in (shown, other):
        assert finds_exactly(model.detect(scene, [category]).phrases[0], boxes[DISC])


def test_classes_with_examples_and_plain_names_mix_in_any_order(model, shown, other):
    categories = [ObjectClass(name, examples=[(shown[0], shown[1][name][0])]) for name in (CROSS, BLOCK)]
    result = model.detect(other[0], [*categories, "giraffe"])
    assert all(finds_exactly(phrase, other[1].get(phrase.text, [])) for phrase in result.phrases)
    backwards = model.detect(other[0], ["giraffe", *categories[::-1]])
    assert [one.instances for one in backwards.phrases[::-1]] == [one.instances for one in result.phrases]
    assert model.explain(categories) == [f"like 1 example; and by name: {CROSS}", "like 1 example"]


def test_a_counter_example_takes_its_like_away_from_a_name(model, shown, other):
    def score_at(category, box):
        found = model.detect(other[0], [category], threshold=0).phrases[0].instances
        return max((one.score for one in found if overlap(one.box, box) > 0.5), default=0)

    plain = ObjectClass("coloured shape")
    narrowed = ObjectClass(plain.name, counter_examples=[(shown[0], box) for box in shown[1][DISC]])
    disc, cross = other[1][DISC][0], other[1][CROSS][0]
    assert score_at(narrowed, disc) < score_at(plain, disc) / 2
    assert score_at(narrowed, cross) == pytest.approx(score_at(plain, cross), rel=0.1)


def test_examples_score_stored_regions_that_have_no_pixels(model, shown, other):
    category = ObjectClass(DISC, examples=[(shown[0], box) for box in shown[1][DISC]])
    scene, boxes = other
    stored = scene_without_pixels(*SIZE, scene.encoder, regions_of(scene))
    best = model.detect(stored, [category], threshold=0).phrases[0].instances[0]
    assert max(overlap(best.box, box) for box in boxes[DISC]) > 0.5
    nearest = (regions_of(scene).matcher().embeddings @ model.class_vectors([category])[0]).argmax()
    assert max(overlap(scene.region_boxes[nearest], box) for box in boxes[DISC]) > 0.3


def like(model, scene, box, name="thing", on=None, **more):
    return model.detect(on or scene, [ObjectClass(name, examples=[(scene, box)], **more)]).phrases[0].instances


@pytest.mark.parametrize("seed", range(200, 204))
def test_one_box_counts_a_tray_and_the_next(model, seed):
    first, second = (draw_tray(seed, layout, HELD_OUT_SHAPES) for layout in (0, 1))
    scene = model.encode(first.photo)
    for tray, on in ((first, scene), (second, model.encode(second.photo))):
        assert len(like(model, scene, first.boxes_xyxy[0], on=on)) == pytest.approx(len(tray.boxes_xyxy), rel=0.1)


def test_more_examples_and_a_counter_example_keep_a_trays_count(model):
    tray = draw_tray(206)
    scene = model.encode(tray.photo)
    examples, counter_examples = [(scene, box) for box in tray.boxes_xyxy[:3]], [(scene, tray.others_xyxy[0])]
    (parts,) = model.detect(scene, [ObjectClass("part", examples=examples, counter_examples=counter_examples)]).phrases
    assert len(parts.instances) == pytest.approx(len(tray.boxes_xyxy), rel=0.05)
    assert not any(overlap(one.box, other) > 0.5 for one in parts.instances for other in tray.others_xyxy)


def test_an_example_is_in_its_own_photos_result_as_it_was_drawn(model, shown):
    best = like(model, shown[0], box := shown[1][DISC][0])[0]
    assert (list(best.box), best.score) == (box, 1)


def test_a_name_that_says_nothing_does_not_count(model, shown, other):
    found = {
        like(model, shown[0], shown[1][DISC][0], name, other[0]) for name in ("thing", "My Object", "example 2", BLOCK)
    }
    assert len(found) == 1


def test_examples_that_no_region_fits_still_give_a_result(model, shown):
    scene, (left, top, right, _) = shown[0], shown[1][DISC][0]
    strips = [(left - 30, top + offset, right + 40, top + offset + 22) for offset in (0, 35)]
    (found,) = model.detect(scene, [ObjectClass("band", examples=[(scene, box) for box in strips])]).phrases
    assert [one.box for one in found.instances[:2]] == strips


def coco(model, samples, number):
    return model.encode(next(samples.glob(f"coco/*2017/{number:012}.jpg")))


def test_an_example_takes_nothing_from_a_good_name(model, samples):
    scene = model.encode(samples / "faults-2/example-finds-only-itself/tray.jpg")
    assert [len(like(model, scene, (166, 90, 220, 144), name)) for name in ("thing", "pill")] == [48, 48]


def test_an_example_keeps_what_its_name_finds_in_a_box_of_unlike_things(model, samples):
    scene = coco(model, samples, 438)
    by_name = model.detect(scene, ["donut"]).phrases[0].instances
    found = like(model, scene, by_name[0].box, "donut")
    assert all(any(overlap(one.box, named.box) > 0.5 for one in found) for named in by_name)


def test_most_donuts_find_most_others(model, samples):
    scene = coco(model, samples, 438)
    donuts = [one.box for one in model.detect(scene, ["donut"]).phrases[0].instances]
    assert np.median([len(like(model, scene, box)) for box in donuts]) > len(donuts) / 2


ONLY_ITS_OWN_SORT = pytest.mark.xfail(reason="This donut has a twin, and finds only those of its own sort.")


@pytest.mark.parametrize(
    ("number", "name", "least"), [pytest.param(438, "donut", 11, marks=ONLY_ITS_OWN_SORT), (154, "zebra", 3)]
)
def test_one_box_finds_the_others_in_a_photo(model, samples, number, name, least):
    scene = coco(model, samples, number)
    by_name = model.detect(scene, [name]).phrases[0].instances
    found = like(model, scene, by_name[0].box)
    assert sum(any(overlap(one.box, named.box) > 0.5 for named in by_name) for one in found) >= least


def test_a_zebra_is_no_example_of_an_elephant(model, samples):
    folder = samples / "faults-2/example-boxes-other-things"
    assert not like(model, model.encode(folder / "shown.jpg"), (1, 20, 442, 399), on=model.encode(folder / "other.jpg"))


def test_names_alone_do_not_run_the_second_encoder(model):
    scene = model.encode(drawn(2)[0])
    model.detect(scene, ["disc"])
    assert list(layers_of(scene).known) == [scene.encoder]


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ([500, 10, 600, 90], "outside its photo of 480×360"),
        ([400, 300, 700, 350], "outside its photo"),
        ([10, 10, 10, 90], "no area"),
        ([90, 90, 10, 10], "no area"),
        ([0.1, 0.1, 0.5, 0.5], "in pixels"),
        ([10, 10, float("nan"), 90], "no area"),
        ([10, 10, 90], "four numbers"),
        (None, "four numbers"),
    ],
)
def test_a_bad_example_is_refused(model, shown, box, message):
    with pytest.raises(PhraseboxError, match=f"examples of 'part', number 1: .*{message}"):
        model.detect(shown[0], [ObjectClass("part", examples=[(shown[0], box)])])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- name: 部品\n  examples:\n    - parts/0.png: 10, 20, 70, 80\n    - parts/0.png: [1, 2, 30, 40]\n"),
        ("a.csv", 'name,examples\n部品,"parts/0.png: 10, 20, 70, 80; parts\\0.png 1 2 30 40"\n'),
        (
            "a.json",
            '[{"name": "部品", "examples": [{"photo": "parts/0.png", "box": [10, 20, 70, 80]},'
            ' ["parts/0.png", [1, 2, 30, 40]]]}]',
        ),
    ],
)
def test_class_files_name_examples_from_their_own_folder(tmp_path, name, text):
    (tmp_path / "parts").mkdir()
    drawn(0)[0].save(tmp_path / "parts/0.png")
    (tmp_path / name).write_text(text, encoding="utf-8")
    (category,) = read_classes(tmp_path / name)
    assert [(photo.width, box) for photo, box in category.examples] == [(480, (10, 20, 70, 80)), (480, (1, 2, 30, 40))]


@pytest.mark.weights
def test_a_run_does_not_go_on_with_other_examples(cli, tmp_path):
    photo, boxes = drawn(0)
    photo.save(tmp_path / "0.png")
    label = ["label", tmp_path / "0.png", "--classes", tmp_path / "classes.json", "--out", tmp_path / "out.jsonl"]
    for name, code in ((DISC, 0), (CROSS, 2)):
        (tmp_path / "classes.json").write_text(json.dumps([{"name": "part", "examples": [["0.png", boxes[name][0]]]}]))
        assert (result := cli(*label)).returncode == code, result.stderr
    assert "differ in classes" in result.stderr


@given(st.lists(st.integers(0, 5), min_size=4, max_size=4))
def test_pooling_over_whole_patches_is_their_mean(cells):
    patches = np.random.default_rng(0).normal(size=(6, 8, 3)).astype(np.float32)
    (left, right), (top, bottom) = sorted(cells[:2]), sorted(cells[2:])
    box = np.array([[left / 8, top / 6, (right + 1) / 8, (bottom + 1) / 6]], np.float32)
    expected = patches[top : bottom + 1, left : right + 1].mean(axis=(0, 1))
    np.testing.assert_allclose(pooled(patches, box, inner)[0], expected, atol=1e-5)
