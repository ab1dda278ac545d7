"""Blurring is for hiding: it finds what an ordinary run passes over, and keeps nothing of it."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from phrasebox import Grounding, ObjectClass
from phrasebox.drawing.edited import blur_results
from phrasebox.encoders import sam
from phrasebox.language.name_forms import FACE, PLATE, private_things
from phrasebox.scoring.high_recall import phrases_for_all
from phrasebox.values.photo import open_photo
from tests.support.helpers import EXAMPLES, example

HEAD, FACE_IN_HEAD = (130, 10, 320, 230), (55, 70, 135, 160)
sides = st.tuples(st.floats(-20, 70), st.floats(1, 60)).map(lambda side: (side[0], sum(side)))
boxes = st.tuples(sides, sides).map(lambda pair: [pair[0][0], pair[1][0], pair[0][1], pair[1][1]])


def changed(before, after):
    before, after = (
        np.asarray(Image.open(one) if hasattr(one, "stem") else one).astype(int) for one in (before, after)
    )
    return np.abs(before - after).max(axis=2) > 10


def hidden(is_changed, boxes_xyxy):
    return [is_changed[top:bottom, left:right].mean() >= 0.7 for left, top, right, bottom in np.int64(boxes_xyxy)]


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    """A photo with the astronaut's head at six sizes, down to a face 20 pixels wide, and those faces' boxes."""
    photo, faces_xyxy = example("coffee").resize((900, 600)), []
    for number, scale in enumerate([0.25, 0.28, 0.32, 0.4, 0.5, 0.8]):
        head, corner = example("astronaut").crop(HEAD), (30 + 135 * number, 40 + 300 * (number % 2))
        photo.paste(head.resize((round(head.width * scale), round(head.height * scale))), corner)
        faces_xyxy.append(np.multiply(FACE_IN_HEAD, scale) + corner * 2)
    photo.save(path := tmp_path_factory.mktemp("group") / "group.png")
    return path, faces_xyxy


@given(st.lists(boxes, min_size=1, max_size=4), st.integers(0, 99))
def test_nothing_in_a_box_or_just_around_it_reaches_the_result_and_the_rest_is_untouched(boxes_xyxy, seed):
    phrase = {"span": [0, 1], "class_id": 0, "box": boxes_xyxy[0], "instances": [{"box": box} for box in boxes_xyxy]}
    result = Grounding.from_dict({"width": 80, "height": 60, "caption": "a", "phrases": [phrase]})
    rows, columns = np.mgrid[:60, :80] + 0.5

    def within(pixels):
        each = [
            (columns > a - pixels) & (columns < c + pixels) & (rows > b - pixels) & (rows < d + pixels)
            for a, b, c, d in boxes_xyxy
        ]
        return np.any(each, axis=0)

    photo, other = np.random.default_rng(seed).integers(0, 256, (2, 60, 80, 3), dtype=np.uint8)
    other[~within(2)] = photo[~within(2)]
    first, second = (np.asarray(blur_results(open_photo(pixels), [result])) for pixels in (photo, other))
    assert np.array_equal(first, second) and np.array_equal(first[~within(6)], photo[~within(6)])


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        (
            FACE,
            "face|Faces|human face|human_faces|people's faces|face of a person|everyone's face|a child's face",
        ),
        (
            PLATE,
            "license plate|Licence-Plates|numberplate|number plate|plate number|car reg|plate of a car",
        ),
        (None, "clock face|dog's face|face mask|dinner plate|car|sports car|the back of a car|number|front|human"),
    ],
)
def test_the_usual_names_of_a_face_or_plate_and_no_others(wanted, names):
    assert {one: private_things(one) for one in names.split("|")} == {one: [wanted or one] for one in names.split("|")}


@pytest.mark.parametrize(
    ("caption", "prompts"),
    [
        ("a face", ["a face"]),
        ("blur the faces and the number plate", ["the faces", "the number plate"]),
        ("dogs", ["dog"]),
        ("a dog", []),
        ("the girl's face", []),
        ("the face on the left", []),
        ("every face except the child's", []),
    ],
)
def test_a_phrase_that_picks_one_out_does_not_ask_for_all(model, caption, prompts):
    assert [one.prompt for one in phrases_for_all(model.read_caption(caption)).values()] == prompts


@pytest.mark.parametrize(("command", "words"), [("detect", "human face"), ("ground", "a face")])
@pytest.mark.weights
def test_a_command_that_blurs_hides_small_faces_without_sam(cli, group, tmp_path, monkeypatch, command, words):
    monkeypatch.setattr(sam.Sam, "__init__", None)
    path, faces_xyxy = group
    assert cli(command, path, words, "--blur", tmp_path / "out.png").returncode == 0
    is_changed = changed(path, tmp_path / "out.png")
    assert all(hidden(is_changed, faces_xyxy)) and is_changed.mean() < 0.06


@pytest.mark.weights
def test_a_run_is_blurred_after_a_closer_look_whichever_format_it_was_made_for(cli, group, tmp_path):
    path, faces_xyxy = group
    (tmp_path / "faces.txt").write_text("people's faces")
    label = ["label", path.parent, "--classes", tmp_path / "faces.txt"]
    assert cli(*label, "--format", "blurred", "--out", tmp_path / "direct").returncode == 0
    assert cli(*label, "--threshold", 1, "--out", tmp_path / "run.jsonl").returncode == 0
    assert cli("convert", tmp_path / "run.jsonl", "--format", "blurred", "--out", tmp_path / "later").returncode == 0
    for name in ("direct", "later"):
        assert all(hidden(changed(path, tmp_path / name / path.name), faces_xyxy))


@pytest.mark.weights
def test_a_photo_that_was_turned_after_its_run_is_not_blurred_in_the_wrong_place(cli, tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("astronaut.jpg", "cat.jpg"):
        shutil.copy(EXAMPLES / name, tmp_path / "photos")
    cli("label", tmp_path / "photos", "--caption", "a helmet", "--out", tmp_path / "run.jsonl", "--speed", "fast")
    example("astronaut").rotate(180).save(tmp_path / "photos/astronaut.jpg")
    assert (
        "astronaut.jpg"
        in cli("convert", tmp_path / "run.jsonl", "--format", "blurred", "--out", tmp_path / "out").stderr
    )
    assert [path.name for path in (tmp_path / "out").glob("*.jpg")] == ["cat.jpg"]


def test_no_face_or_plate_is_found_on_a_table_and_a_class_with_examples_is_kept(each_model):
    scene = each_model.encode(EXAMPLES / "coffee.jpg")
    thing = ObjectClass("xq7", examples=[(scene, (172, 18, 412, 305))])
    face, plate, cup = each_model.detect(scene, ["face", "number plate", thing], high_recall=True).phrases
    assert (face.instances, plate.instances, len(cup.instances)) == ((), (), 1)


def test_crowds_of_a_data_set_are_hidden_too(cli, tmp_path):
    Image.new("RGB", (100, 60), "white").save(tmp_path / "a.png")
    crowd = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 10, 30, 30], "iscrowd": 1}
    content = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [crowd],
        "categories": [{"id": 1, "name": "person"}],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    assert (
        "left out" not in cli("convert", tmp_path / "a.json", "--format", "blurred", "--out", tmp_path / "out").stderr
    )
    is_changed = changed(tmp_path / "a.png", tmp_path / "out/a.png")
    assert is_changed[8:42, 8:42].all() and not is_changed[:, 45:].any()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_a_blurred_photo_and_a_cut_out_keep_the_colour_profile(model, cli, tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    example("cat").save(photo := tmp_path / "cat.jpg", icc_profile=profile)
    result = model.detect(photo, ["cat"], masks=suffix == ".png")
    result.blur().save(tmp_path / f"library{suffix}")
    cli("detect", photo, "cat", "--blur", tmp_path / f"command{suffix}", "--speed", "fast")
    if suffix == ".png":
        result.cutouts()[0].save(tmp_path / "piece.png")
    assert {Image.open(path).info["icc_profile"] for path in tmp_path.iterdir()} == {profile}


def test_real_faces_are_hidden_and_little_else(model, samples):
    content = json.loads((samples / "faces/annotations/val.json").read_text())
    is_hidden, spoiled = [], []
    for image in content["images"][::14]:  # The samples hold every seventh photo.
        path = samples / "faces/images" / image["file_name"]
        is_changed = changed(Image.open(path).convert("RGB"), model.detect(path, ["face"], high_recall=True).blur())
        boxes_xywh = [one["bbox"] for one in content["annotations"] if one["image_id"] == image["id"]]
        is_hidden += hidden(is_changed, [(x, y, x + w, y + h) for x, y, w, h in boxes_xywh if min(w, h) >= 20])
        for x, y, w, h in boxes_xywh:
            is_changed[y : y + h, x : x + w] = False
        spoiled.append(is_changed.mean())
    assert np.mean(is_hidden) > 0.9 and np.mean(spoiled) < 0.03
