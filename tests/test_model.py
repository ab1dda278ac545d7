"""The Python interface, on real photos."""

import contextlib
import dataclasses
import json
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageOps

import phrasebox
from phrasebox import PhraseboxError, loading
from phrasebox.drawing.style import colour_of
from phrasebox.values.photo import open_photo
from tests.support.fuzzing import SCALE, refusals
from tests.support.helpers import (
    CUP,
    EXAMPLES,
    SAUCER,
    SPOON,
    WOMAN,
    example,
    nearest,
    overlap,
    pasted,
    place_of,
    recoloured_pair,
    saved,
)


def boxes(result):
    return {phrase.text: phrase.box for phrase in result.phrases}


def test_the_result_has_the_documented_shape(each_model, coffee):
    result = each_model.ground(coffee, "A spoon on a saucer beside a bulldozer")
    record = json.loads(json.dumps(result.to_dict()))
    spoon, saucer, bulldozer = record.pop("phrases")
    assert record["relations"][0].pop("score") > 0.5
    assert record.pop("match") <= bulldozer["presence"]
    assert record == {
        "format_version": 1,
        "model": each_model.name,
        "width": 600,
        "height": 400,
        "caption": "A spoon on a saucer beside a bulldozer",
        "main": 0,
        "relations": [
            {"subject": 0, "predicate": "on", "object": 1},
            {"subject": 1, "predicate": "beside", "object": 2, "score": None},
        ],
    }
    assert list(spoon) == ["text", "span", "type", "presence", "score", "box", "instances", "excluded", "unchecked"]
    assert (spoon["text"], spoon["span"], len(spoon["instances"])) == ("A spoon", [0, 7], 1)
    assert [nearest(phrase["box"], SPOON, CUP, SAUCER) for phrase in (spoon, saucer)] == [SPOON, SAUCER]
    assert (bulldozer["box"], bulldozer["instances"]) == (None, [])


def test_options(each_model, coffee):
    result = each_model.ground(coffee, "a horse and a cup", spans=[(12, 17), (0, 7)], threshold=0, top_k=10)
    cup, horse = result.phrases
    assert (cup.text, horse.text, result.main) == ("a cup", "a horse", 1)
    assert horse.box is not None
    assert horse.presence < each_model.threshold < cup.presence
    scores = [candidate.score for candidate in cup.candidates]
    assert (len(scores), cup.candidates[0].box) == (10, cup.box)
    assert scores == sorted(scores, reverse=True)


def test_a_caption_without_phrases_gives_an_empty_result(model, coffee):
    result = model.ground(coffee, "is running quickly")
    assert (result.phrases, result.relations, result.main) == ((), (), None)
    assert model.ground(coffee, "a cup", spans=[]).phrases == ()


def test_every_kind_of_photo_gives_the_scenes_result(model, coffee):
    expected = model.ground(coffee, "a cup on a saucer")
    for photo in ((EXAMPLES / "coffee.jpg").read_bytes(), np.asarray(example("coffee"))):
        assert model.ground(photo, "a cup on a saucer") == expected


def test_threads_and_other_captions_change_nothing(coffee, astronaut):
    pairs = [(coffee, "a cup"), (astronaut, "a woman near a flag"), (coffee, "a spoon and a cup on a table")] * 4
    shared, fresh = phrasebox.load(), phrasebox.load()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: shared.ground(*pair), pairs))
    for result, pair in zip(results[::-1], pairs[::-1], strict=True):
        np.testing.assert_allclose(list(boxes(result).values()), list(boxes(fresh.ground(*pair)).values()), atol=0.11)


def test_a_lists_order_and_punctuation_change_nothing(each_model, coffee):
    expected = boxes(each_model.ground(coffee, "cup, spoon, saucer"))
    for caption in ("saucer, spoon and cup", "spoon . cup . saucer"):
        found = boxes(each_model.ground(coffee, caption))
        np.testing.assert_allclose([found[text] for text in expected], list(expected.values()), atol=0.11)


@pytest.fixture(scope="module")
def fp32():
    """Both models and the coffee photo's scene. In int8 the spoon's IoU is 0.52 to 0.62, by the rounding."""
    models = [phrasebox.load(name, speed="accurate") for name in ("graph", "similarity")]
    return models, models[0].encode(EXAMPLES / "coffee.jpg")


@pytest.mark.weights
def test_the_gate_does_not_spoil_the_detectors_box_for_a_rare_noun(fp32):
    models, scene = fp32
    ours, theirs = (boxes(each.ground(scene, "a saucer, a teaspoon")) for each in models)
    assert all(overlap(ours[text], box) > 0.9 for text, box in theirs.items())


@pytest.mark.weights
def test_boxes_are_tight_even_on_a_thin_thing_that_lies_aslant(fp32):
    models, scene = fp32
    for model in models:
        grounded = model.ground(scene, "A spoon on a saucer beside a bulldozer").phrases[:2]
        detected = model.detect(scene, ["spoon", "saucer", "cup"]).phrases
        for phrase, truth in zip(grounded + detected, (SPOON, SAUCER, SPOON, SAUCER, CUP), strict=True):
            assert overlap(phrase.box, truth) > 0.7, (model.name, phrase.text)


def test_a_blank_photo_holds_nothing(each_model):
    for colour in ("white", "black"):
        result = each_model.ground(Image.new("RGB", (640, 480), colour), "a horse, a man, two dogs, a car")
        assert list(boxes(result).values()) == [None] * 4


@pytest.mark.parametrize(("size", "corner"), [((1500, 450), (800, 30)), ((620, 1300), (10, 800))])
def test_boxes_are_in_the_pixels_of_wide_and_tall_photos(model, size, corner):
    canvas = pasted(example("coffee"), size, (*corner, corner[0] + 600, corner[1] + 400))
    assert overlap(model.ground(canvas, "a cup").phrases[0].box, np.add(CUP, corner * 2)) > 0.7


def test_a_large_sideways_jpeg_gives_upright_boxes(model):
    exif = Image.Exif()
    exif[0x0112] = 6
    result = model.ground(
        saved(example("coffee").resize((3600, 2400)).rotate(90, expand=True), "JPEG", exif=exif), "a cup"
    )
    assert (result.width, result.height) == (3600, 2400)
    assert overlap(result.phrases[0].box, np.multiply(CUP, 6)) > 0.7


def test_a_plural_gives_its_instances_and_the_box_around_them(each_model, row_of_cups):
    (phrase,) = each_model.ground(row_of_cups, "three cups").phrases
    assert sorted(place_of(instance.box) for instance in phrase.instances) == [0, 1, 2]
    corners = np.array([instance.box for instance in phrase.instances])
    assert phrase.box == (*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))


def test_position_and_size_words_pick_the_instance_in_a_photo_and_its_mirror(model, row_of_cups):
    wanted = {"the cup on the left": 0, "middle cup": 1, "rightmost cup": 2, "the biggest cup": 1, "the right cup": 2}
    for photo in (row_of_cups, ImageOps.mirror(row_of_cups)):
        scene = model.encode(photo)
        results = {caption: model.ground(scene, caption) for caption in wanted}
        assert {caption: place_of(result.phrases[result.main].box) for caption, result in results.items()} == wanted


def test_an_attribute_picks_the_one_who_has_it(model):
    scene = model.encode(recoloured_pair())
    for colour, shift in (("an orange", 0), ("a green", 380)):
        result = model.ground(scene, f"the woman in {colour} jacket")
        woman, jacket = result.phrases
        assert result.main == 0
        assert overlap(woman.box, np.add(WOMAN, (shift, 0) * 2)) > 0.6
        assert overlap(woman.box, jacket.box) > 0.4


def test_the_last_of_many_phrases_is_grounded(model, astronaut):
    result = model.ground(astronaut, "A flag hangs on a pole near a helmet. " * 100 + "There is a woman")
    assert len(result.phrases) == 301
    assert overlap(result.phrases[-1].box, WOMAN) > 0.6


def test_values_are_immutable_and_a_model_refuses_anothers_scene(model, coffee):
    with pytest.raises(dataclasses.FrozenInstanceError):
        coffee.encoder = "other"
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.ground(coffee, "a cup").phrases[0].box = None
    fast = phrasebox.load(speed="fast")
    with pytest.raises(PhraseboxError, match="encoded by"):
        fast.ground(coffee, "a cup")
    assert overlap(fast.ground(EXAMPLES / "coffee.jpg", "a saucer").phrases[0].box, SAUCER) > 0.7


@pytest.mark.parametrize("option", [{"threshold": 2}, {"threshold": float("nan")}, {"top_k": 0}, {"top_k": "3"}])
def test_bad_ground_options(model, coffee, option):
    with pytest.raises(PhraseboxError, match=next(iter(option))):
        model.ground(coffee, "a cup", **option)


@pytest.mark.parametrize(
    "option", [{"model": "grpah"}, {"model": None}, {"speed": "max"}, {"device": "tpu"}, {"threads": 0}]
)
def test_bad_load_options(option):
    with pytest.raises(PhraseboxError, match=next(iter(option))):
        phrasebox.load(**option)


def test_a_copied_model_folder_works_and_a_damaged_one_is_named(model, coffee, tmp_path):
    folder = Path(shutil.copytree(loading.SHIPPED / "graph", tmp_path / "copy"))
    assert phrasebox.load(folder).ground(coffee, "a cup") == model.ground(coffee, "a cup")
    header = json.loads((folder / "model.json").read_text())
    for change, cause in (
        ({"format_version": 2}, "newer phrasebox"),
        ({"settings": {}}, "'(regions|decision)' is missing"),
    ):
        (folder / "model.json").write_text(json.dumps(header | change))
        with pytest.raises(PhraseboxError, match=cause):
            phrasebox.load(folder)
    (folder / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(PhraseboxError, match=r"weights\.safetensors: damaged"):
        phrasebox.load(folder)


def test_similarity_with_spans_needs_no_weights_trained_on_flickr(coffee, monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "SHIPPED", tmp_path)
    bare = phrasebox.load("similarity")
    assert overlap(bare.ground(coffee, "a cup", spans=[(0, 5)]).phrases[0].box, CUP) > 0.7
    assert overlap(bare.detect(coffee, ["cup"]).phrases[0].box, CUP) > 0.7
    with pytest.raises(PhraseboxError, match="not a model folder"):
        bare.ground(coffee, "a spoon")


def test_a_second_run_imports_neither_torch_nor_the_hub_client(model):
    model.ground(EXAMPLES / "cat.jpg", "a cat")
    script = (
        "import sys, phrasebox; phrasebox.load().ground(sys.argv[1], 'a cat').draw();"
        "print({'torch', 'transformers', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, EXAMPLES / "cat.jpg"], text=True) == "set()\n"


def test_the_picture_colours_a_phrase_as_its_box_and_an_absent_one_not_at_all(model, coffee):
    result = model.ground(coffee, "a spoon beside a bulldozer")
    pixels = np.asarray(result.draw())
    photo, caption = pixels[:600], pixels[600:]
    spoon, bulldozer = (ImageColor.getrgb(colour_of(index)) for index in (0, 1))
    left, top, _, bottom = np.multiply(result.phrases[0].box, 1.5).astype(int)
    assert tuple(photo[(top + bottom) // 2, left + 2]) == spoon
    assert (caption == spoon).all(axis=2).any()
    assert not (pixels == bulldozer).all(axis=2).any()


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000), (5000, 4000)])
def test_a_photo_of_any_shape_is_drawn_at_a_legible_size(model, coffee, size):
    result = model.ground(coffee, "a cup on a saucer 🎉\nwith " + "w" * 90, threshold=0)
    scale = np.tile(np.divide(size, (600, 400)), 2)
    phrases = tuple(dataclasses.replace(phrase, box=tuple(phrase.box * scale)) for phrase in result.phrases)
    picture = dataclasses.replace(result, phrases=phrases, _photo=open_photo(Image.new("RGB", size))).draw()
    assert 640 <= picture.width <= 1600


def test_damaged_settings_are_refused_or_give_a_sound_result(model, coffee, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "OwlVit", lambda *_: model.encoder)  # Only to save opening it in each round.
    folder = shutil.copytree(loading.SHIPPED / "graph", tmp_path / "model")

    def use():
        result = phrasebox.load(folder).ground(coffee, "a cup on two saucers", threshold=0)
        assert all(0 <= phrase.score <= 1 and 0 <= phrase.presence <= 1 for phrase in result.phrases)

    assert refusals([folder / "model.json"], use, 12)


def test_any_caption_is_refused_or_its_spans_hold(model, coffee):
    pieces = "a two the no without and of left cup cups man 's - , . ( \" \n \0 \u202e \ud800 é 🎉 İ 猫 3 1e9 ½".split(
        " "
    )
    rng, answered = random.Random(0), 0
    for _ in range(60 * SCALE):
        caption = "".join(rng.choice(pieces) + rng.choice(["", " ", " "]) for _ in range(rng.randrange(12)))
        for job in (model.ground, lambda scene, text: model.detect(scene, [text])):
            with contextlib.suppress(phrasebox.PhraseboxError):
                result = job(coffee, caption)
                assert all(result.caption[slice(*phrase.span)] == phrase.text for phrase in result.phrases)
                answered += bool(json.dumps(result.to_dict(), allow_nan=False))
    assert answered > 30
