"""Hard words on real photos, and a floor for `match`."""

from itertools import pairwise

import numpy as np
import pytest
import statements
from behaviour_cases.coco import read_boxed
from PIL import Image
from search_cases import indexed

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.values.boxes import area
from tests.support.helpers import overlap


@pytest.fixture(scope="module")
def ground(model, samples):
    def on_photo(number, text):
        return model.ground(model.encode(next((samples / "coco").rglob(f"{number:012}.jpg")), cache=True), text)

    return on_photo


def known_failure(*case, reason):
    return pytest.param(*case, marks=pytest.mark.xfail(raises=AssertionError, reason=reason))


@pytest.mark.parametrize(
    ("number", "text"),
    [
        *((127, f"the {thing}") for thing in ("broken plate", "metal table", "paper cup", "empty cup")),
        (536, "the sleeping woman"),
        (438, "the donut with a bite taken out"),
        (250, "the sign that says Broadway"),
        (219578, "two dogs"),
    ],
)
def test_what_is_false_is_absent_or_unsure(ground, number, text):
    assert ground(number, text).match < 0.75


@pytest.mark.parametrize(
    ("number", "text", "box"),
    [
        (536, "the blonde woman", (305, 135, 448, 336)),
        known_failure(536, "the woman who is not on the phone", (305, 135, 448, 336), reason="one phone is not seen"),
        known_failure(308, "the man pouring wine", (365, 20, 565, 426), reason="he has no lead over the others"),
        (165, "the tie of the man", (160, 165, 252, 406)),
        (142, "the lid of the jar", (264, 84, 420, 200)),
        (219578, "dogs", (30, 115, 480, 372)),
        (250, "the sign that says Vesey St", (355, 252, 501, 396)),
        (58636, "the word GLADYS", (65, 303, 300, 371)),
    ],
)
def test_the_words_pick_the_thing(ground, number, text, box):
    result = ground(number, text)
    main = result.phrases[result.main]
    assert (overlap(main.box, box) > 0.5, len(main.instances)) == (True, 1)


def test_no_animal_is_seen_on_empty_ground(model, samples):
    assert model.detect(samples / "faults-2/animal-on-empty-ground/grass.jpg", ["animal"]).phrases[0].box is None


def test_two_workers_who_overlap_each_have_their_own_helmet(model, samples):
    helmet, bare = model.detect(samples / "domains/safety/images/055.jpg", ["helmet", "no-helmet"]).phrases
    assert (len(helmet.instances), bare.box) == (2, None)


def test_two_photos_of_one_dog_each_show_two(model, samples):
    photos, _ = read_boxed(samples / "coco/annotations/instances_train2017.json", samples / "coco/train2017")
    lone = [one for one in photos if len(dogs := one.boxes.get("dog", ())) == 1 and area(np.array(dogs[0])) > 0.05]
    halves = [Image.open(one.picture.source).convert("RGB").resize((480, 400)) for one in lone]
    counts = [len(model.ground(np.hstack(pair), "some dogs").phrases[0].instances) for pair in pairwise(halves)]
    assert counts.count(2) >= 0.8 * len(counts) > 0, counts


def altered_captions(samples):
    """Each false caption differs from the true one in a few words."""
    photos = statements.pairs_by_photo(samples)[1::12]
    if not all(path.exists() for path, _ in photos):
        pytest.skip("these samples lack the photos of coco-more")
    return photos


def other_photos_captions(samples):
    """Easier, and on photos that the samples always hold."""
    captions = read_dataset(samples / "coco/annotations/captions_val2017.json", None, samples / "coco/val2017")
    return [
        (
            owns[0].photo,
            [{"true": own.caption, "false": other.caption} for own, other in zip(owns, others, strict=False)],
        )
        for owns, others in pairwise(sorted(captions.by_photo(), key=lambda examples: examples[0].photo))
    ]


@pytest.mark.parametrize("pairs_of", [altered_captions, other_photos_captions])
def test_match_tells_true_captions_from_false_ones(model, samples, pairs_of):
    """On photos that did not calibrate it."""
    scores = statements.matches(model, pairs_of(samples))
    own, wrong = (scores[..., 0] > scores[..., 1]).mean(axis=0)
    assert own >= 0.8
    assert scores[:, 0, 0].mean() > 0.55 > 0.2 > scores[:, 1, 0].mean()
    assert own > wrong + 0.1


@pytest.mark.xfail(raises=AssertionError, reason="to both encoders, a cat on a couch looks much like a small dog")
def test_a_cat_is_no_hit_for_a_dog(model, samples, tmp_path):
    photos, _ = read_boxed(samples / "coco/annotations/instances_train2017.json", samples / "coco/train2017")
    cats = [one.picture.source for one in photos if "cat" in one.boxes and "dog" not in one.boxes]
    assert not phrasebox.open_index(indexed(cats, tmp_path), model=model).search("dog")
