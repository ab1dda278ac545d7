"""Class lists, descriptions and negation."""

import numpy as np
import pytest
from helpers import CUP, EXAMPLES, SAUCER, SPOON, example, overlap, pasted, place_of, recoloured_pair
from PIL import Image, ImageOps

from phrasebox import ObjectClass, PhraseboxError
from phrasebox.grounders.conditions import chance_met
from phrasebox.language.descriptions import read_description
from phrasebox.values.instances import Instances
from phrasebox.values.regions import Regions, TextMatch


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
    for phrase, truth in ((spoon, SPOON), (cup, CUP), (saucer, SAUCER)):
        (instance,) = phrase.instances
        assert overlap(instance.box, truth) > (0.5 if truth == SPOON else 0.7)  # It is thin, and lies aslant.
    assert (giraffe.box, giraffe.instances) == (None, ())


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
    scene = model.encode(pasted(example("coffee").crop((60, 0, 500, 400)), (2000, 560), *places))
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


@pytest.mark.parametrize(
    ("caption", "denied"),
    [
        ("a rider without a helmet or a scarf rides a bike", ["a helmet", "a scarf"]),
        ("a man with no shirt and a dog", ["no shirt"]),
        ("a girl who isn't wearing a hat", ["a hat"]),
        ("a dog not far from a tree", []),
        ("a man near a no parking sign", []),
    ],
)
def test_which_phrases_are_denied(model, caption, denied):
    mentions = model._pipeline.parse(caption).mentions
    assert [caption[slice(*mention.span)] for mention in mentions if mention.negated] == denied


@pytest.mark.parametrize(
    ("name", "subject", "conditions"),
    [
        ("hot dog", "hot dog", []),
        ("black and white cat", "black and white cat", []),
        ("bottle of wine", "bottle of wine", []),
        ("Worker in a yellow vest but no helmet", "worker", [("a yellow vest", True), ("helmet", False)]),
        ("man who is not wearing a hat or gloves", "man", [("a hat", False), ("gloves", False)]),
        ("woman in a black and white dress", "woman", [("a black and white dress", True)]),
        ("dog on the left", "dog", []),
    ],
)
def test_descriptions(name, subject, conditions):
    description = read_description(name)
    assert description.subject.wording == subject
    assert [(own.thing.wording, own.wanted) for own in description.conditions] == conditions


def test_a_helmet_counts_for_the_one_whose_head_it_is_on():
    class Source:
        def embed(self, texts):
            return np.ones((len(texts), 1), np.float32)

    helmets = np.array([[0.22, 0.1, 0.3, 0.2], [0.75, 0.6, 0.85, 0.7]], np.float32)
    regions = Regions(helmets, np.zeros((1, 2, 1)), text_match=TextMatch(np.zeros((2, 1)), np.zeros(2), np.ones(2)))
    # The wearer, a neighbour whose box takes the helmet in too, and one who carries a helmet at the hip.
    workers = Instances(np.array([[0.15, 0.1, 0.37, 0.9], [0.22, 0.08, 0.55, 0.9], [0.7, 0.1, 0.9, 0.9]]), np.ones(3))
    (bare,) = read_description("worker without a helmet").conditions
    assert list(chance_met(Source(), regions, workers, bare).round()) == [0, 1, 1]


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ("cup", "a list"),
        ([], "0 classes"),
        (["cup", "Cup"], "two classes"),
        ([""], "name"),
        ([3], "string"),
        (["狗"], "English"),
        ([ObjectClass("cup", threshold=2)], "threshold"),
        (["cup", ObjectClass("mug", 0)], "the id 0"),
    ],
)
def test_bad_classes(model, coffee, classes, cause):
    with pytest.raises(PhraseboxError, match=cause):
        model.detect(coffee, classes)


def test_ground_many_equals_single_calls_and_outlives_bad_pairs(model, coffee, monkeypatch):
    path, source = EXAMPLES / "coffee.jpg", model._source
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
