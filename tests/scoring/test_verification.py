"""States, materials and actions are checked by SigLIP 2, and only where they occur."""

import numpy as np
import pytest
import torch
from transformers import AutoModel

import phrasebox
from phrasebox.encoders.siglip import ImageTower, SentenceTower
from phrasebox.runtime.hub import SIGLIP
from phrasebox.runtime.session import Compute
from phrasebox.values.photo import open_photo
from tests.support.helpers import CUP, EXAMPLES, HELMET, overlap


@pytest.fixture
def no_siglip(monkeypatch):
    def refuse(*_):
        raise AssertionError("SigLIP 2 was asked")

    monkeypatch.setattr(ImageTower, "encode", refuse)
    monkeypatch.setattr(SentenceTower, "encode", refuse)


@pytest.mark.weights
def test_a_box_is_pooled_as_transformers_pools_its_patches():
    photo, tower = open_photo(EXAMPLES / "coffee.jpg"), ImageTower(Compute())
    ours = tower.embed_boxes(tower.encode(photo), np.array([[0, 0, 14, 14], [4, 1, 10, 6], [0, 9, 3, 14]]) / 14)
    peer = AutoModel.from_pretrained(SIGLIP.name, revision=SIGLIP.revision).vision_model.requires_grad_(False)
    pixels = torch.tensor(photo.pixels((224, 224))).permute(2, 0, 1)[None] / 127.5 - 1
    grid = peer(pixels).last_hidden_state.reshape(14, 14, -1)
    theirs = torch.cat([peer.head(part.flatten(0, 1)[None]) for part in (grid, grid[1:6, 4:10], grid[9:, :3])])
    cosines = ours @ torch.nn.functional.normalize(theirs).numpy().T
    assert cosines.diagonal().min() > 0.97
    assert cosines.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("photo", "true", "false"),
    [
        ("cat", "a striped cat", "a sleeping cat"),
        ("cat", "a furry cat", "a wet cat"),
        ("cat", "the cat is staring", "the cat is swimming"),
        ("coffee", "a ceramic cup", "a paper cup"),
        ("coffee", "a metal spoon", "a wooden spoon"),
        ("astronaut", "a smiling woman", "a crying woman"),
        ("astronaut", "a woman who is not sleeping", "a woman who is not smiling"),
    ],
)
def test_a_false_state_material_or_action_is_absent_or_unsure(model, photo, true, false):
    scene = model.encode(EXAMPLES / f"{photo}.jpg")
    believed, doubted = (model.ground(scene, text) for text in (true, false))
    assert believed.phrases[0].box
    assert doubted.match < min(believed.match, 0.75)
    assert doubted.phrases[0].unchecked == ()


def test_a_description_narrows_a_class_and_leaves_the_plain_class_its_box(model):
    cat, striped, sleeping = model.detect(EXAMPLES / "cat.jpg", ["cat", "striped cat", "sleeping cat"]).phrases
    assert (overlap(cat.box, striped.box) > 0.7, sleeping.box) == (True, None)


def test_blurring_hides_a_thing_whose_attribute_is_doubted(model):
    usual, to_hide = (model.ground(EXAMPLES / "cat.jpg", "the wet cat", high_recall=flag) for flag in (False, True))
    assert (usual.phrases[0].box, bool(to_hide.phrases[0].box)) == (None, True)


def test_plain_words_need_no_siglip(model, no_siglip):
    scene = model.encode(EXAMPLES / "coffee.jpg")
    assert model.ground(scene, "a red cup left of the spoon").match > 0.5
    assert model.detect(scene, ["cup", "dining table", "hot dog", "potted plant"]).phrases[0].box


@pytest.mark.weights
def test_fast_never_asks_siglip_and_says_what_it_passed_over(no_siglip):
    fast = phrasebox.load(speed="fast")
    result = fast.ground(EXAMPLES / "cat.jpg", "a striped cat is sleeping")
    assert (result.phrases[0].unchecked, result.match <= 0.5) == (("striped", "sleeping"), True)
    assert fast.ground(EXAMPLES / "cat.jpg", "a cat").match > 0.85
    assert fast.detect(EXAMPLES / "cat.jpg", ["wet cat"]).phrases[0].unchecked == ("wet",)


@pytest.mark.weights
def test_accurate_checks_bare_nouns_too(no_siglip):
    with pytest.raises(AssertionError, match="SigLIP 2 was asked"):
        phrasebox.load(speed="accurate").ground(EXAMPLES / "cat.jpg", "a cat")


def test_a_part_lies_on_its_whole(model, coffee):
    handle, cup = model.ground(coffee, "the handle of the cup").phrases
    assert (overlap(handle.box, (190, 228, 258, 308)) > 0.6, overlap(cup.box, CUP) > 0.7) == (True, True)


def test_a_plural_of_one_thing_gives_one_and_a_low_match(model, coffee):
    result = model.ground(coffee, "two cups")
    assert (len(result.phrases[0].instances), result.match < 0.3) == (1, True)


def test_one_thing_on_another(model, coffee):
    true, swapped = (model.ground(coffee, text).match for text in ("a cup on a saucer", "a saucer on a cup"))
    assert true > 0.8 > 0.2 > swapped


def test_a_look_alike_on_the_subject_is_not_its_neighbour(model, astronaut):
    assert overlap(model.ground(astronaut, "a woman next to a helmet").phrases[1].box, HELMET) > 0.5


@pytest.mark.xfail(reason="the rescoring head does not see the nose as pink")
def test_the_colour_of_a_small_part(model):
    assert model.ground(EXAMPLES / "cat.jpg", "a pink nose").phrases[0].box
