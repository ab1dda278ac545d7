"""Class lists, descriptions and negation."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from phrasebox import ObjectClass, PhraseboxError
from tests.support.helpers import (
    CUP,
    EXAMPLES,
    SAUCER,
    SPOON,
    example,
    nearest,
    overlap,
    pasted,
    place_of,
    recoloured_pair,
)


def test_detect_gives_each_class_its_instances_and_ids(each_model, coffee):
    result = each_model.detect(coffee, ["spoon", ObjectClass("beaker", 7, ["cup"]), "giraffe", "saucer"])
    spoon, cup, giraffe, saucer = result.phrases
    assert [(phrase.text, phrase.class_id) for phrase in result.phrases] == [
        ("spoon", 0),
        ("beaker", 7),
        ("giraffe", 2),
        ("saucer", 3),
    ]
    assert all(result.caption[slice(*phrase.span)] == phrase.text for phrase in result.phrases)
    assert [len(phrase.instances) for phrase in (spoon, cup, saucer)] == [1, 1, 1]
    assert [nearest(phrase.box, SPOON, CUP, SAUCER) for phrase in (spoon, cup, saucer)] == [SPOON, CUP, SAUCER]
    assert (giraffe.box, giraffe.instances) == (None, ())


def test_a_list_that_was_seen_before_is_scored_anew_on_each_photo_and_may_be_changed(model, coffee):
    names, cat = ["cat", "cup"], model.encode(EXAMPLES / "cat.jpg")

    def found(scene):
        return [phrase.text for phrase in model.detect(scene, names).phrases if phrase.box]

    assert [found(coffee), found(cat), found(coffee)] == [["cup"], ["cat"], ["cup"]]
    names[0] = "spoon"
    assert found(coffee) == ["spoon", "cup"]


def test_a_class_has_its_own_threshold_and_the_order_changes_nothing(model, coffee):
    strict, loose = model.detect(coffee, [ObjectClass("spoon", threshold=1), "giraffe"], threshold=0).phrases
    assert (strict.box, bool(loose.box)) == (None, True)
    forwards, backwards = (model.detect(coffee, names).phrases for names in (["cup", "spoon"], ["spoon", "cup"]))
    assert [phrase.instances for phrase in forwards] == [phrase.instances for phrase in backwards[::-1]]


def test_every_instance_is_found_once(model, row_of_cups):
    (cups,) = model.detect(row_of_cups, ["cup"]).phrases
    assert sorted(place_of(instance.box) for instance in cups.instances) == [0, 1, 2]


def test_tiles_find_small_things_in_a_large_photo(model):
    places = [(150, 200, 238, 280), (1800, 30, 1888, 110), (950, 400, 1038, 480)]
    scene = model.encode(pasted(example("coffee").crop((60, 0, 500, 400)), (2000, 1100), *places))
    whole, tiled = (model.detect(scene, ["cup"], tile=tile).phrases[0].instances for tile in (False, True))
    assert len(whole) < 3
    assert sorted(np.argmax([overlap(instance.box, place) for place in places]) for instance in tiled) == [0, 1, 2]


def test_a_description_picks_those_who_fit_it(model):
    names = [
        "woman in a green jacket",
        "woman in an orange jacket",
        "woman without a green jacket",
        "woman",
        "woman with a guitar",
    ]
    sides = [
        sorted(int(one.box[0] > 300) for one in phrase.instances)
        for phrase in model.detect(recoloured_pair(), names).phrases
    ]
    assert sides == [[1], [0], [0], [0, 1], []]


def test_negation_in_a_caption_picks_the_one_without_and_boxes_nothing_for_the_thing(each_model):
    for photo, orange_side in ((recoloured_pair(), 0), (ImageOps.mirror(recoloured_pair()), 1)):
        scene = each_model.encode(photo)
        for caption, side in (
            ("the woman without a green jacket", orange_side),
            ("a woman not wearing an orange jacket", 1 - orange_side),
        ):
            result = each_model.ground(scene, caption)
            woman, jacket = result.phrases
            assert (result.main, int(woman.box[0] > 300), jacket.box) == (0, side, None)


def test_a_mapping_gives_ids(model, coffee):
    for classes in ({7: "cup", 3: "saucer"}, {"cup": 7, "saucer": 3}):
        assert [(one.text, one.class_id) for one in model.detect(coffee, classes).phrases] == [
            ("cup", 7),
            ("saucer", 3),
        ]


def test_two_words_for_one_thing_do_not_both_get_it(model, coffee):
    cup, teacup = model.detect(coffee, ["cup", "coffee cup"]).phrases
    assert len(cup.instances + teacup.instances) == 1


def test_the_command_gives_the_librarys_result_and_says_how_it_reads(cli, model, coffee, tmp_path):
    printed = cli(
        "detect", "example:coffee", "cups", "no-helmet", "--json", "--explain", "--draw", tmp_path / "out.png"
    )
    assert json.loads(printed.stdout) == model.detect(coffee, ["cups", "no-helmet"]).to_dict()
    assert "no-helmet is read as: person, without helmet" in printed.stderr
    assert (tmp_path / "out.png").stat().st_size
    heading, cup, giraffe = cli("detect", "example:coffee", "cup", "giraffe").stdout.splitlines()
    assert (heading.split()[0], len(cup.split()), giraffe.split()) == ("class", 6, ["giraffe", "absent"])
    assert cli("detect", "example:coffee", "cup . saucer .").returncode == 2


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ("cup", "a list"),
        ([], "0 classes"),
        (["cup", "Cup"], "two classes"),
        ([""], "name"),
        ([3], "string"),
        (["狗"], "English"),
        (["person . hat . wine glass ."], "looks like a list"),
        (["person, hat"], "looks like a list"),
        ({"striped shirt": "referee"}, "synonyms="),
        ([ObjectClass("cup", threshold=2)], "threshold"),
        (["cup", ObjectClass("mug", 0)], "the id 0"),
    ],
)
def test_bad_classes(model, coffee, classes, cause):
    with pytest.raises(PhraseboxError, match=cause):
        model.detect(coffee, classes)


def test_ground_many_equals_single_calls_and_outlives_bad_pairs(model, coffee, monkeypatch):
    path, source = EXAMPLES / "coffee.jpg", model.encoder
    encode, calls = source.encode, []
    monkeypatch.setattr(source, "encode", lambda photo: calls.append(photo) or encode(photo))
    pairs = [(path, "a cup"), (path, ""), (path, "a spoon"), ("missing.jpg", "a cup"), (coffee, "a saucer")]
    cup, empty, spoon, missing, saucer = model.ground_many(iter(pairs))
    assert [cup, spoon, saucer] == [model.ground(coffee, caption) for caption in ("a cup", "a spoon", "a saucer")]
    assert ("empty" in str(empty), "missing.jpg" in str(missing), len(calls)) == (True, True, 1)


def test_ground_many_takes_each_photo_as_it_was_when_it_was_given(model):
    def pairs():
        with Image.open(EXAMPLES / "coffee.jpg") as closed_soon:
            yield closed_soon, "a cat"
        frame = example("cat")
        yield frame, "a cat"
        frame.paste("grey", (0, 0, *frame.size))
        yield frame, "a cat"

    assert [bool(result.phrases[0].box) for result in model.ground_many(pairs())] == [False, True, False]


def test_supervision_and_notebooks(model, coffee, tmp_path):
    result = model.detect(coffee, [ObjectClass("cup", 47), "giraffe"])
    detections = result.to_supervision()
    assert (list(detections.class_id), list(detections["class_name"])) == ([47], ["cup"])
    assert overlap(detections.xyxy[0], CUP) > 0.7
    assert len(model.ground(coffee, "a giraffe").to_supervision()) == 0
    (tmp_path / "shown.png").write_bytes(result._repr_png_())
    with Image.open(tmp_path / "shown.png") as shown:
        assert shown.size == result.draw().size
