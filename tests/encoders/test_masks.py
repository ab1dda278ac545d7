"""Masks from the model: SAM against transformers, drawn shapes as the truth, and each way to ask for them."""

import json
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from transformers import Sam2Model

import phrasebox
from phrasebox import Grounding, PhraseboxError
from phrasebox.encoders.sam import SAM, Sam
from phrasebox.runtime.session import Compute
from phrasebox.values.photo import open_photo
from tests.support.helpers import CUP, EXAMPLES, SPOON, example, saved, served

pytestmark = [pytest.mark.weights, pytest.mark.filterwarnings("ignore:__array__ implementation")]
FAST = ("--speed", "fast")
WALL, SAUCER = (60, 290), (350, 290)  # The row and column of a pixel of the example's cup, and of its saucer.


@pytest.fixture(scope="module")
def fast():
    return phrasebox.load(speed="fast")


@pytest.fixture
def encodings(monkeypatch):
    """The photos that SAM encodes during the test."""
    photos, encode = [], Sam.encode
    monkeypatch.setattr(Sam, "encode", lambda sam, photo: photos.append(photo) or encode(sam, photo))
    return photos


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def triangle_on(size, box):
    """A photo of a red triangle that fills the box, and the triangle's pixels."""
    left, top, right, bottom = box
    shape, photo = Image.new("1", size), example("cat").convert("L").convert("RGB").resize(size)
    ImageDraw.Draw(shape).polygon([(left, top), (right - 1, (top + bottom) // 2), (left, bottom - 1)], 1)
    photo.paste("red", mask=shape)
    return photo, np.asarray(shape)


def test_fp32_gives_the_logits_of_transformers():
    photo = open_photo(example("coffee").resize((1024, 1024)))
    boxes = np.array([CUP, SPOON]) * 1024 / [600, 400, 600, 400]
    pixels = (np.asarray(photo.decode()) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    inputs = torch.tensor(pixels).float().permute(2, 0, 1)[None]
    with torch.no_grad():
        network = Sam2Model.from_pretrained(SAM.name, revision=SAM.revision)
        network.mask_decoder.dynamic_multimask_via_stability = False
        theirs = network(inputs, input_boxes=torch.tensor(boxes).float()[None], multimask_output=False)
    sam = Sam("accurate", Compute())
    embedding = sam.encode(photo)
    for box, (expected,) in zip(boxes, theirs.pred_masks[0], strict=True):
        ours = sam.logits(embedding, box.reshape(2, 2) / 16, np.array([(0, 0), (64, 64)]))
        # The embedding is kept in half precision. The logits reach past 20.
        assert np.abs(ours - expected.numpy()).max() < 0.05


@pytest.mark.parametrize("speed", ["model", "fast"])
def test_a_mask_is_on_the_upright_photo_at_its_full_size(request, speed):
    box = (500, 1000, 880, 1400)
    upright, truth = triangle_on((900, 1500), box)
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = saved(upright.rotate(90, expand=True), "JPEG", exif=exif.tobytes(), quality=95)
    (mask,) = request.getfixturevalue(speed).segment(sideways, [box])
    assert mask.dtype == bool and overlap(mask, truth) > 0.95


def test_a_small_thing_in_a_large_photo_keeps_its_shape(fast):
    box = (3100, 2000, 3160, 2050)
    photo, truth = triangle_on((4000, 3000), box)
    assert overlap(fast.segment(photo, [box])[0], truth) > 0.85


def test_a_ring_keeps_its_hole(model):
    ring, photo = Image.new("1", (600, 400)), example("cat").convert("L").convert("RGB").resize((600, 400))
    ImageDraw.Draw(ring).ellipse((150, 50, 449, 349), outline=1, width=50)
    photo.paste("red", mask=ring)
    assert overlap(model.segment(photo, [(150, 50, 450, 350)])[0], np.asarray(ring)) > 0.9


def test_each_way_to_ask_gives_the_same_masks_from_one_encoding(fast, encodings):
    scene = fast.encode(EXAMPLES / "coffee.jpg")
    plain = fast.ground(scene, "a cup, a spoon and a giraffe")
    assert not encodings and plain.phrases[0].instances[0].mask is None and "mask" not in json.dumps(plain.to_dict())
    result = fast.ground(scene, plain.caption, masks=True)
    cup, spoon, giraffe = result.phrases
    assert [phrase.box for phrase in result.phrases] == [phrase.box for phrase in plain.phrases]
    assert cup.mask[WALL] and not cup.mask[SAUCER] and not spoon.mask[WALL] and giraffe.mask is None
    assert np.array_equal(fast.segment(scene, [cup.box, spoon.box]), [cup.mask, spoon.mask])
    assert np.array_equal(result.to_supervision().mask, [cup.mask, spoon.mask])
    assert np.array_equal(coco_mask.decode(result.to_dict()["phrases"][0]["instances"][0]["mask"]), cup.mask)
    assert list(fast.ground_many([(scene, plain.caption)], masks=True)) == [result]
    assert (
        fast.add_masks(scene, Grounding.from_dict(plain.to_dict())) == result == Grounding.from_dict(result.to_dict())
    )
    assert overlap(fast.detect(scene, ["cup"], masks=True).phrases[0].mask, cup.mask) > 0.9
    assert [piece.getchannel("A").histogram()[255] for piece in result.cutouts()] == [cup.mask.sum(), spoon.mask.sum()]
    assert len(encodings) == 1

    tinted = np.any(np.asarray(result.draw()) != np.asarray(plain.draw()), axis=2)[:600]
    assert overlap(np.asarray(Image.fromarray(tinted).resize((600, 400))), cup.mask | spoon.mask) > 0.85


def test_a_stored_scene_keeps_its_embedding(fast, encodings, tmp_path, monkeypatch):
    monkeypatch.setitem(vars(fast), "_store", type(fast._store)(tmp_path))
    first, second = (fast.segment(fast.encode(EXAMPLES / "coffee.jpg", cache=True), [CUP]) for _ in range(2))
    assert np.array_equal(first, second) and len(encodings) == 1


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([(600, 0, 700, 50)], "outside the photo, which is 600×400"),
        ([CUP, (-50, -50, 0, 20)], "outside the photo"),
        ([(10, 10, 10, 50)], "has no area"),
        ([(50, 50, 10, 10)], "has no area"),
        ([(0, 0, float("nan"), 5)], "a list of"),
        (CUP, "a list of"),
        ([CUP, (1, 2)], "a list of"),
        ("cup", "a list of"),
        (None, "a list of"),
    ],
)
def test_a_bad_box_is_refused_before_any_work(fast, encodings, boxes, cause):
    with pytest.raises(PhraseboxError, match=cause):
        fast.segment(EXAMPLES / "coffee.jpg", boxes)
    assert not encodings


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (64, 48)])
def test_no_boxes_a_sliver_and_a_box_over_the_edge_are_fine(fast, size):
    photo = example("cat").resize(size)
    assert fast.segment(photo, []).shape == (0, *size[::-1])
    sliver, over = fast.segment(photo, [(0.1, 0.1, 0.3, 0.3), (-5, -5, 1e6, 1e6)])
    assert not sliver.any() and over.shape == size[::-1]


def test_many_masks_on_a_large_photo_take_less_memory_than_one_unpacked(fast):
    photo = open_photo(example("coffee").resize((4000, 3000)))
    instances = [{"box": [1100 + 9 * shift, 130, 2750, 2300]} for shift in range(12)]
    phrase = {"span": [0, 3], "box": [0, 0, 4000, 3000], "instances": instances}
    plain = Grounding.from_dict({"width": 4000, "height": 3000, "caption": "cup", "phrases": [phrase]})
    fast.segment(example("cat"), [(0, 0, 9, 9)])  # So that opening the networks is not counted.
    tracemalloc.start()
    result = fast.add_masks(photo, plain)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 4000 * 3000 / 10 and result.phrases[0].instances[-1].mask.sum() > 1e6


def test_a_run_without_masks_never_imports_sam():
    program = """
import sys, phrasebox.cli.main
model = phrasebox.load(speed="fast")
assert model.detect(sys.argv[1], ["cat"]).phrases[0].box
assert not model.detect(sys.argv[1], ["bulldozer"], masks=True).phrases[0].box
assert "phrasebox.encoders.sam" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, EXAMPLES / "cat.jpg"], check=True)


def test_detect_draws_a_named_box_in_to_its_mask_but_not_a_learned_one(fast):
    scene = fast.encode(EXAMPLES / "coffee.jpg")
    classes = ["cup", phrasebox.ObjectClass("piece", examples=[(scene, SPOON)])]
    plain, masked = (fast.detect(scene, classes, masks=masks).phrases for masks in (False, True))
    rows, columns = np.nonzero(masked[0].instances[0].mask)
    assert masked[0].box == pytest.approx((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), abs=1)
    assert masked[0].box != plain[0].box
    assert [one.box for one in masked[1].instances] == [one.box for one in plain[1].instances] != []


def test_the_server_gives_masks_only_when_asked(fast):
    files = {"image": (EXAMPLES / "coffee.jpg").read_bytes()}
    with served(fast) as client:
        scene = f"/v1/scenes/{client.post('/v1/scenes', files=files).json()['id']}"
        assert '"mask"' not in client.post(f"{scene}/ground", json={"caption": "a cup"}).text
        reply = client.post(f"{scene}/ground", json={"caption": "a cup", "masks": True}).json()
        assert client.post("/v1/ground", files=files, data={"caption": "a cup", "masks": "true"}).json() == reply
        (cup,) = reply["phrases"][0]["instances"]
        assert client.post(f"{scene}/segment", json={"boxes": [cup["box"]]}).json() == {"masks": [cup["mask"]]}
        refusal = client.post(f"{scene}/segment", json={"boxes": [[700, 0, 800, 9]]})
    assert refusal.status_code == 422 and "outside the photo" in refusal.text
    assert coco_mask.decode(cup["mask"])[WALL]


def test_a_run_with_masks_resumes_and_is_not_mixed_with_one_without(cli, tmp_path, encodings):
    def label(out, *options):
        captions = ("--caption", "a cup", "--caption", "a cat")
        return cli("label", tmp_path / "photos", *captions, "--out", tmp_path / out, *FAST, *options)

    (tmp_path / "photos").mkdir()
    for name in ("coffee", "cat"):
        shutil.copy(EXAMPLES / f"{name}.jpg", tmp_path / "photos")
        assert label("resumed.jsonl", "--masks").returncode == 0
    assert len(encodings) == 2
    assert "differ in masks" in label("resumed.jsonl").stderr
    label("boxes.jsonl")
    cli("convert", tmp_path / "boxes.jsonl", "--masks", "--out", tmp_path / "added.jsonl", *FAST)
    assert (tmp_path / "added.jsonl").read_text() == (tmp_path / "resumed.jsonl").read_text()
    assert (tmp_path / "added.jsonl").read_text().count('"mask"') == 2


def test_masks_of_real_things_fit_their_polygons(fast, samples):
    coco, overlaps = COCO(samples / "coco/annotations/instances_val2017.json"), []
    for image in coco.loadImgs(sorted(coco.imgs)[:12]):
        things = [one for one in coco.imgToAnns[image["id"]] if not one["iscrowd"]]
        boxes = [(x, y, x + width, y + height) for x, y, width, height in (one["bbox"] for one in things)]
        masks = fast.segment(samples / "coco/val2017" / image["file_name"], boxes)
        overlaps += [overlap(mask, coco.annToMask(one) > 0) for mask, one in zip(masks, things, strict=True)]
    assert np.mean(overlaps) > 0.68
