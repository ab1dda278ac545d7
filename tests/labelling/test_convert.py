"""`phrasebox convert`: round trips, splits, corrected results, and the disk."""

import csv
import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import supervision
import yaml
from filelock import FileLock
from PIL import Image
from pycocotools.coco import COCO

from phrasebox.datasets.formats import read_dataset
from phrasebox.values.photo import open_photo
from tests.support.dataset_files import BOX, PHOTO, SIDEWAYS, YOLO_LINE, coco, contents, write_files, write_photo

NAMES = ["cup", "tea spoon", "crêpe", "no", "7", "a & <b>", "x:y", "hard-hat"]
CLASS_FORMATS = ["jsonl", "coco", "odvg", "mdetr", "label-studio", "yolo", "voc"]
FOLDER_FORMATS = ("yolo", "voc")


@pytest.fixture
def convert(cli, tmp_path):
    def run(source, name, *options, out=None):
        out = out or tmp_path / "out" / f"{source.stem}-{name}{'' if name in FOLDER_FORMATS else '.json'}"
        result = cli("convert", source, "--format", name, "--out", out, *options)
        assert result.returncode == 0, result.stderr
        return out

    return run


def random_dataset(folder, seed, count=6):
    """A COCO file, its classes' names, and by each photo's grey level its upright size and boxes by class."""
    rng = random.Random(seed)
    names, truth, images, annotations = rng.sample(NAMES, 4), {}, [], []
    for number in range(count):
        size, level = (rng.randint(30, 90), rng.randint(30, 90)), 20 * (number + 1)
        name = f"day {number}/{rng.choice(['frame.jpg', 'Frame.jpg', 'frame.png', 'é.1.jfif'])}"
        write_photo(folder / name, size, rng.choice([1, 1, 3, 6, 8]), level)
        images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        truth[level] = size, {}
        for _ in range(number % 3 * 2):  # Every third photo is a negative, and the last class has no box.
            (left, right), (top, bottom) = (sorted(rng.sample(range(side + 1), 2)) for side in size)
            category = rng.randrange(3)
            truth[level][1].setdefault(names[category], []).append([left, top, right, bottom])
            bbox = [left, top, right - left, bottom - top]
            annotations.append({"image_id": number, "category_id": 3 * category + 2, "bbox": bbox})
    categories = [{"id": 3 * category + 2, "name": name} for category, name in enumerate(names)]
    write_files(folder, {"truth.json": {"images": images, "annotations": annotations, "categories": categories}})
    return folder / "truth.json", names, truth


def by_grey_level(path, split=None):
    found = {}
    for example in read_dataset(path, split).examples:
        photo = open_photo(example.photo)
        assert (photo.width, photo.height) == example.frame
        targets = [target for target in example.targets if target.boxes_xyxy]
        boxes = {example.caption[slice(*one.span)]: np.round(one.boxes_xyxy, 1).tolist() for one in targets}
        found[20 * round(photo.decode().getpixel((0, 0))[0] / 20)] = example.frame, boxes
    return found


@pytest.mark.parametrize("seed", range(6))
def test_boxes_classes_and_negatives_survive_each_format_and_a_chain_of_them(tmp_path, convert, seed):
    source, names, truth = random_dataset(tmp_path / "photos", seed)
    for name in CLASS_FORMATS:
        out = convert(source, name)
        assert by_grey_level(out) == truth, name
        dataset = read_dataset(out, None)
        # MDETR has no classes: each photo has their list as its caption.
        assert [one.name for one in dataset.classes] == names or dataset.examples[0].caption == ". ".join(names)
    for name in random.Random(seed).sample([name for name in CLASS_FORMATS if name != "mdetr"], 6):
        source = convert(source, name, out=tmp_path / f"chain-{name}")
    assert (by_grey_level(source), contents(source)[0]) == (truth, names)


@pytest.mark.parametrize("name", ["jsonl", "mdetr", "odvg", "label-studio"])
def test_a_data_set_of_captions_converts_without_its_unlabelled_phrases(flickr, convert, name):
    def boxed(dataset):
        return [
            (
                one.photo.name,
                one.caption,
                [(target.span, target.boxes_xyxy) for target in one.targets if target.boxes_xyxy],
            )
            for one in dataset.examples
        ]

    converted, original = read_dataset(convert(flickr, name, "--split", "train"), None), read_dataset(flickr, "train")
    assert not any(target.absent for example in converted.examples for target in example.targets)
    for (*place, targets), (*true_place, true_targets) in zip(boxed(converted), boxed(original), strict=True):
        assert (place, [span for span, _ in targets]) == (true_place, [span for span, _ in true_targets])
        for (_, boxes), (_, true_boxes) in zip(targets, true_targets, strict=True):
            np.testing.assert_allclose(boxes, true_boxes, atol=0.01)


def test_supervision_reads_voc_and_its_photos_are_upright(tmp_path, convert):
    out = convert(write_files(tmp_path / "in", {"labels.json": coco(), "a.jpg": SIDEWAYS}), "voc")
    dataset = supervision.DetectionDataset.from_pascal_voc(str(out / "JPEGImages"), str(out / "Annotations"))
    ((_, pixels, detections),) = dataset
    assert (dataset.classes, pixels.shape) == (["cup"], (40, 60, 3))
    np.testing.assert_allclose(detections.xyxy, [BOX], atol=1)


@pytest.mark.parametrize("name", ["a.jfif", "a.gif", "a.avif"])
def test_yolo_gets_photos_that_ultralytics_lists(tmp_path, convert, name):
    out = convert(write_files(tmp_path / "in", {"labels.json": coco(name), name: PHOTO}), "yolo")
    with Image.open(out / "images/a.jpg") as image:
        assert (image.format, image.size) == ("JPEG", (60, 40))


@pytest.mark.parametrize("name", ["coco", "mdetr", "odvg"])
def test_a_trainer_that_ignores_exif_is_warned_of(cli, tmp_path, name):
    for kind in (PHOTO, SIDEWAYS):
        source = write_files(tmp_path / kind, {"labels.json": coco(), "a.jpg": kind})
        assert ("EXIF" in cli("convert", source, "--format", name, "--out", source / "out").stderr) == (
            kind == SIDEWAYS
        )


@pytest.mark.parametrize("name", ["yolo", "voc", "coco"])
def test_val_share_splits_by_photo(tmp_path, convert, name):
    source, _, truth = random_dataset(tmp_path / "photos", 0, count=10)
    out = convert(source, name, "--val-share", 0.3, out=tmp_path / "split")
    shutil.rmtree(source.parent)
    train, val = (by_grey_level(out, split) for split in ("train", "val"))
    assert (len(train), len(val), train | val) == (7, 3, truth)
    assert any(boxes for _, boxes in val.values())
    if name == "yolo":
        settings = yaml.safe_load((out / "data.yaml").read_text())
        assert (settings["train"], settings["val"]) == ("images/train", "images/val")


def test_val_share_to_a_json_file_writes_two_and_replaces_neither_unasked(cli, tmp_path, convert):
    source, _, _ = random_dataset(tmp_path / "photos", 1)
    out = convert(source, "coco", "--val-share", 0.5, out=tmp_path / "labels.json")
    train, val = (
        {image["file_name"] for image in COCO(path).imgs.values()} for path in (out, tmp_path / "labels.val.json")
    )
    assert (len(train), len(val), train & val) == (3, 3, set())
    out.unlink()
    assert "labels.val.json" in cli("convert", source, "--format", "coco", "--val-share", 0.5, "--out", out).stderr
    for options in (["--format", "csv", "--val-share", 0.5], ["--format", "yolo", "--val-share", 20]):
        assert "--val-share" in cli("convert", source, "--out", tmp_path / "other", *options).stderr


def test_a_data_sets_splits_odd_names_and_crowds_are_kept(tmp_path, convert):
    categories = [{"id": 1, "name": "cup"}, {"id": 2, "name": "Cup"}, {"id": 3, "name": "-"}]
    files = {"train/a.jpg": PHOTO, "train/_annotations.coco.json": coco(categories=categories)}
    files |= {"valid/a.jpg": PHOTO, "valid/_annotations.coco.json": coco(categories=categories, iscrowd=1)}
    source = write_files(tmp_path / "in", files)
    out = convert(source, "yolo")
    assert list(yaml.safe_load((out / "data.yaml").read_text())["names"].values()) == ["cup", "Cup", "-"]
    assert [len((out / f"labels/{split}/a.txt").read_text().split()) for split in ("train", "val")] == [5, 0]
    joined = COCO(convert(source, "coco"))
    assert [(joined.imgs[one["image_id"]]["file_name"], one["iscrowd"]) for one in joined.anns.values()] == [
        ("train/a.jpg", 0),
        ("valid/a.jpg", 1),
    ]


def result_file(folder, model="m", **phrase):
    phrase = {"span": [0, 3], "score": 0.9, "box": BOX, "instances": [{"box": BOX, "score": 0.9}]} | phrase
    line = {"image": "a.jpg", "model": model, "width": 60, "height": 40, "caption": "cup", "phrases": [phrase]}
    return write_files(folder, {"run.jsonl": line, "a.jpg": PHOTO}) / "run.jsonl"


MOVED, SMALL = [30, 10, 50, 30], [14, 10, 20, 20]


@pytest.mark.parametrize(
    ("edit", "boxes"),
    [
        ({"box": MOVED}, [MOVED]),
        ({"box": [0, 0, 60, 40]}, [[0, 0, 60, 40]]),
        ({"instances": [{"box": BOX}, {"box": MOVED}]}, [BOX, MOVED]),
        ({"class_id": 0, "instances": [{"box": SMALL}]}, [SMALL]),
    ],
)
def test_training_and_every_export_agree_on_an_edit_and_the_conflict_is_named(cli, tmp_path, convert, edit, boxes):
    source = result_file(tmp_path, **edit)
    for path in (source, *(convert(source, name) for name in CLASS_FORMATS)):
        assert contents(path)[1][0][2] == {"cup": boxes}, path
    assert "line 1: the box of 'cup' conflicts" in cli("convert", source, "--out", tmp_path / "out.csv").stderr
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [[float(row[side]) for side in ("left", "top", "right", "bottom")] for row in rows] == boxes


@pytest.mark.parametrize("edit", [{"box": None}, {"box": MOVED, "class_id": 0}])
def test_an_edit_that_could_mean_two_things_is_refused(cli, tmp_path, edit):
    result = cli("convert", result_file(tmp_path, **edit), "--out", tmp_path / "out.csv")
    assert (result.returncode, "line 1" in result.stderr, "instance" in result.stderr) == (2, True, True)


def test_a_plurals_larger_box_is_no_conflict(cli, tmp_path):
    source = result_file(tmp_path, instances=[{"box": SMALL, "score": 0.4}])
    assert "conflict" not in cli("convert", source, "--out", tmp_path / "out.csv").stderr


def test_odvg_warns_of_records_without_regions(cli, tmp_path):
    source = result_file(tmp_path, box=None, instances=[])
    assert "Open-GroundingDino" in cli("convert", source, "--format", "odvg", "--out", tmp_path / "out").stderr


def test_label_studio_keeps_a_class_whose_boxes_were_all_deleted_and_has_one_model_version(tmp_path, convert):
    outs = [
        convert(result_file(tmp_path / model, model, class_id=5), "label-studio", out=tmp_path / f"{model}.json")
        for model in ("first", "second")
    ]
    (first,), (second,) = (json.loads(out.read_text()) for out in outs)
    assert first["predictions"][0]["model_version"] == second["predictions"][0]["model_version"]
    outs[0].write_text(json.dumps([first | {"predictions": [1], "annotations": [{"result": []}]}]))
    assert [(category.name, category.id) for category in read_dataset(outs[0], None).classes] == [("cup", 5)]


def test_a_second_convert_to_one_output_is_refused_and_spoils_nothing(cli, tmp_path):
    source = write_files(tmp_path / "in", {"classes.txt": "cup", "a.txt": YOLO_LINE, "a.jpg": PHOTO})
    write_files(tmp_path, {".out.csv.partial/new/out.csv": "half"})
    with FileLock(tmp_path / ".out.csv.lock"):
        result = cli("convert", source, "--out", tmp_path / "out.csv")
    assert (result.returncode, "another phrasebox" in result.stderr) == (2, True)
    assert (tmp_path / ".out.csv.partial/new/out.csv").read_text() == "half"
    assert cli("convert", source, "--out", tmp_path / "out.csv").returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.csv"]


def test_a_run_on_a_read_only_disk_is_read_without_a_write(cli, tmp_path, monkeypatch):
    run = shutil.copytree(Path(__file__).parents[1] / "released/run-1", tmp_path / "run")
    os.utime(run / "results.csv.run", ns=(0, 0))
    monkeypatch.setattr(os, "access", lambda *_, **__: False)  # Permissions would not stop root.
    assert cli("convert", run / "results.csv", "--out", tmp_path / "out.jsonl").returncode == 0
    assert json.loads((tmp_path / "out.jsonl").read_text()) == json.loads((run / "results.jsonl").read_text())
    assert (run / "results.csv.run").stat().st_mtime_ns == 0
