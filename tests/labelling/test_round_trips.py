"""Splits, scores, masks, crowds and negatives through each format: each survives, or is named in a warning."""

import json
import random
import shutil

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from phrasebox.datasets.annotations import as_labels
from phrasebox.datasets.formats import read_as_written, read_dataset
from phrasebox.datasets.labels import result_of_classes
from phrasebox.datasets.photos import photos_under
from phrasebox.labelling.convert import with_high_recall
from phrasebox.labelling.exports import FORMATS
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import ScoredBox, instances_in
from phrasebox.values.photo import open_photo
from tests.support.dataset_files import PHOTO, coco, write_files, write_photo

READ_AND_WRITTEN = [name for name in FORMATS if name not in ("csv", "pictures", "cutouts", "blurred")]
FILES = ["jsonl", "coco", "mdetr", "odvg", "label-studio"]
NAMES = ["cup", "tea spoon", "crêpe"]


def random_dataset(folder, seed):
    """A COCO folder, and what it holds. A photo goes by its grey level, and a thing by its photo, class and box."""
    rng = random.Random(seed)
    truth = {"photos": set(), "splits": {}, "things": set(), "crowds": set(), "scores": {}, "masks": {}}
    splits, has_scores, has_masks, has_crowds = (
        rng.sample(["train", "val", "test"], 1 + seed % 3),
        *rng.choices([True, True, False], k=3),
    )
    first_id = seed % 2
    for part, split in enumerate(splits):
        images, annotations = [], []
        for number in range(3):
            level, (width, height) = 20 * (3 * part + number + 1), (rng.randint(60, 90), rng.randint(40, 55))
            write_photo(folder / split / f"{number}.png", (width, height), level=level)
            images.append({"id": number, "file_name": f"{number}.png", "width": width, "height": height})
            truth["photos"].add(level)
            truth["splits"][level] = split if len(splits) > 1 else None
            for place in range(2 * number):  # The first photo is a negative.
                left, top, category = 15 * place, rng.randint(0, 10), rng.randrange(len(NAMES))
                right, bottom = left + rng.randint(8, 14), top + rng.randint(8, 30)
                key = level, NAMES[category], (left, top, right, bottom)
                marked = {
                    "image_id": number,
                    "category_id": first_id + category,
                    "iscrowd": int(has_crowds and place == 3),
                }
                marked["bbox"] = [left, top, right - left, bottom - top]
                truth["crowds" if marked["iscrowd"] else "things"].add(key)
                if has_scores and not marked["iscrowd"]:
                    truth["scores"][key] = marked["score"] = rng.randint(1, 99) / 100
                if has_masks and not marked["iscrowd"]:
                    pixels = np.zeros((height, width), dtype=np.uint8, order="F")
                    pixels[top:bottom, left:right], pixels[top + 2 : top + 5, left + 2 : left + 5] = 1, 0
                    marked["segmentation"] = (runs := coco_mask.encode(pixels)) | {"counts": runs["counts"].decode()}
                    truth["masks"][key] = pixels.astype(bool).tolist()
                annotations.append(marked)
        categories = [{"id": first_id + category, "name": name} for category, name in enumerate(NAMES)]
        content = {"images": images, "annotations": annotations, "categories": categories}
        write_files(folder, {f"annotations/instances_{split}.json": content})
    return folder, truth


def held_by(path):
    held = {"photos": set(), "splits": {}, "things": set(), "crowds": set(), "scores": {}, "masks": {}}
    datasets = read_as_written(path, None, None)
    for dataset in datasets:
        for example in dataset.examples:
            level = open_photo(example.photo).decode().getpixel((0, 0))[0]
            held["photos"].add(level)
            held["splits"].setdefault(level, example.split or (dataset.split if len(datasets) > 1 else None))
            for target in example.targets:
                name = example.caption[slice(*target.span)]
                held["crowds"] |= {(level, name, tuple(map(round, box))) for box in target.crowds_xyxy}
                keys = [(level, name, tuple(map(round, box))) for box in target.boxes_xyxy]
                held["things"] |= set(keys)
                held["scores"] |= dict(zip(keys, target.scores, strict=False))
                held["masks"] |= {key: mask.array().tolist() for key, mask in zip(keys, target.masks, strict=False)}
    return held


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", READ_AND_WRITTEN)
def test_each_thing_survives_or_is_named_and_nothing_that_survives_is(cli, tmp_path, name, seed):
    source, truth = random_dataset(tmp_path / "in", seed)
    result = cli("convert", source, "--format", name, "--out", tmp_path / "out")
    assert result.returncode == 0 and "left out" not in result.stderr, result.stderr
    lost = result.stderr.partition("has no place for")[2].partition("\n")[0]
    held = held_by(tmp_path / "out")
    assert (held["photos"], held["things"]) == (truth["photos"], truth["things"])
    for what in ("splits", "crowds", "scores", "masks"):
        assert (held[what] == truth[what]) != (f"{what} (" in lost), what
    assert "left out" not in cli("convert", tmp_path / "out", "--out", tmp_path / "again.jsonl").stderr


@pytest.mark.parametrize("name", FILES)
def test_one_split_is_taken_from_a_file_that_holds_several(cli, tmp_path, name):
    source, truth = random_dataset(tmp_path / "in", 2)
    cli("convert", source, "--format", name, "--out", tmp_path / "out")
    cli("convert", tmp_path / "out", "--split", "test", "--out", tmp_path / "test.jsonl")
    assert held_by(tmp_path / "test.jsonl")["photos"] == {key for key, one in truth["splits"].items() if one == "test"}
    for split, folder in (("train", "train"), (None, "val")):
        assert {one.photo.parent.name for one in read_dataset(tmp_path / "out", split).examples} == {folder}


def test_a_coco_folder_has_its_photos_where_cvat_seeks_them_and_may_be_written_again(cli, tmp_path):
    source, truth = random_dataset(tmp_path / "in", 0)
    for _ in range(2):
        result = cli(
            "convert", source, "--format", "coco", "--val-share", 0.3, "--out", tmp_path / "out", "--overwrite"
        )
        assert result.returncode == 0, result.stderr
    (image,) = COCO(tmp_path / "out/annotations/instances_val.json").imgs.values()
    assert (tmp_path / "out/images/val" / image["file_name"]).is_file()
    assert len(list(photos_under(tmp_path / "out"))) == len(truth["photos"])


def test_a_splits_name_cannot_lead_out_of_the_export(cli, tmp_path):
    content = coco()
    content["images"][0]["split"] = "../../up"
    source = write_files(tmp_path / "in", {"a.json": content, "a.jpg": PHOTO})
    result = cli("convert", source, "--format", "yolo", "--out", tmp_path / "out")
    assert (result.returncode, "plain name" in result.stderr) == (2, True)


def test_no_category_is_0_and_the_ids_come_back_and_evaluate(cli, tmp_path):
    content = coco(categories=[{"id": 0, "name": "cup"}, {"id": 1, "name": "dog"}], category_id=0)
    content["images"][0]["id"] = content["annotations"][0]["image_id"] = 41
    source = write_files(tmp_path / "in", {"a.json": content, "a.jpg": PHOTO})
    for step in ("once.json", "twice.json"):
        cli("convert", source, "--format", "coco", "--out", source := tmp_path / step)
        written = COCO(source)
        assert {number: one["name"] for number, one in written.cats.items()} == {1: "cup", 2: "dog"}
        assert [(one.id, one.name) for one in read_dataset(source, None).classes] == [(0, "cup"), (1, "dog")]
    assert [(one["image_id"], one["category_id"]) for one in written.anns.values()] == [(41, 1)]
    write_files(tmp_path, {"found.json": list(written.anns.values())})
    printed = cli("evaluate", source, "--predictions", tmp_path / "found.json", "--json").stdout
    assert json.loads(printed.splitlines()[-1])["ap"]["value"] == 100  # pycocotools has printed too.


@pytest.mark.parametrize("name", FILES)
def test_a_file_tells_no_absolute_path_and_finds_its_photos_wherever_it_goes(cli, tmp_path, monkeypatch, name):
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path / "cache"))
    made = write_files(tmp_path / "made", {"photos/a.jpg": PHOTO})
    write_files(made, {"photos/a.json": coco(str(made / "photos/a.jpg"))})
    assert cli("convert", made / "photos/a.json", "--format", name, "--out", made / "labels/out").returncode == 0
    assert tmp_path.name not in (made / "labels/out").read_text()
    alone = shutil.copytree(made / "labels", tmp_path / "far/down/loads")
    assert read_dataset(alone / "out", None).examples[0].photo == made / "photos/a.jpg"
    shutil.rmtree(tmp_path / "cache")
    handed_on = made.rename(tmp_path / "handed on")
    assert read_dataset(handed_on / "labels/out", None).examples[0].photo == handed_on / "photos/a.jpg"


def test_rows_with_absolute_paths_are_named_from_the_folder_that_holds_them_all(cli, tmp_path):
    photos = [write_photo(tmp_path / folder / "a.jpg") for folder in ("may", "june")]
    line = {"width": 60, "height": 40, "caption": "cup", "phrases": [{"span": [0, 3], "box": [1, 2, 3, 4]}]}
    write_files(tmp_path, {"run/a.jsonl": "\n".join(json.dumps(line | {"image": str(path)}) for path in photos)})
    cli("convert", tmp_path / "run/a.jsonl", "--format", "coco", "--out", out := tmp_path / "run/a.json")
    assert [image["file_name"] for image in COCO(out).imgs.values()] == ["may/a.jpg", "june/a.jpg"]
    assert [example.photo for example in read_dataset(out, None).examples] == photos


def test_a_file_with_an_absolute_folder_still_opens(tmp_path):
    photo = write_photo(tmp_path / "photos/a.jpg")
    info = {"description": "Model-labelled with phrasebox", "photos": str(photo.parent)}
    write_files(
        tmp_path, {"labels/a.json": coco(categories=[{"id": 0, "name": "cup"}], category_id=0) | {"info": info}}
    )
    dataset = read_dataset(tmp_path / "labels/a.json", None)
    assert (dataset.examples[0].photo, dataset.classes[0].id) == (photo, 0)


def results_of(folder, with_digests):
    """One box on each of a.png and b.png."""
    lines = []
    for name in ("a.png", "b.png"):
        digest = {"image_digest": open_photo(write_photo(folder / name)).image_digest} if with_digests else {}
        phrase = {"span": [0, 3], "box": [1, 2, 30, 20], "class_id": 0}
        lines.append({"image": name, "width": 60, "height": 40, "caption": "cup", "phrases": [phrase]} | digest)
        write_photo(folder / name)
    return write_files(folder, {"run.jsonl": "\n".join(map(json.dumps, lines))}) / "run.jsonl"


CHANGES = {"replaced": {"level": 30}, "flagged": {"orientation": 3}, "turned": {"size": (40, 60)}}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", FILES)
def test_a_changed_photo_is_named_and_is_neither_a_negative_nor_a_copy(cli, tmp_path, name, change):
    cli("convert", results_of(tmp_path, True), "--format", name, "--out", stored := tmp_path / "stored")
    write_photo(tmp_path / "b.png", **CHANGES[change])
    assert [example.photo.name for example in read_dataset(stored, None).examples] == ["a.png"]
    result = cli("convert", stored, "--format", "blurred", "--out", tmp_path / "out")
    assert "replaced or turned" in result.stderr and "b.png" in result.stderr
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["a.png"]


@pytest.mark.parametrize("size", [(40, 60), (120, 80)])
def test_without_a_digest_a_changed_size_is_caught(cli, tmp_path, size):
    source = results_of(tmp_path, False)
    write_photo(tmp_path / "b.png", size)
    assert "b.png" in cli("convert", source, "--format", "coco", "--out", tmp_path / "out").stderr
    assert [image["file_name"] for image in COCO(tmp_path / "out").imgs.values()] == ["a.png"]
    write_photo(tmp_path / "a.png", size)
    result = cli("convert", source, "--out", tmp_path / "none")
    assert (result.returncode, "no photo is left" in result.stderr) == (2, True)


def test_a_data_set_with_scores_is_a_models_and_is_looked_at_again_before_blurring(tmp_path):
    class Finder:
        def detect(self, photo, names, high_recall):
            return result_of_classes((60, 40), [ObjectClass(name, 0) for name in names], {"face": (found,)})

    found, categories = ScoredBox((1, 1, 9, 9), 0.1), [{"id": 1, "name": "cup"}, {"id": 2, "name": "face"}]
    for more, is_found in (({"score": 0.5}, True), ({}, False)):
        source = write_files(tmp_path, {"a.json": coco(categories=categories, **more), "a.jpg": PHOTO})
        labels = with_high_recall(as_labels([read_dataset(source, None)], True), Finder)
        assert any(found in instances_in(record.result) for record in labels.records()) == is_found


def test_the_work_does_not_grow_with_the_classes(tmp_path):
    categories = [{"id": number, "name": f"thing {number}"} for number in range(1, 500)]
    labels = as_labels([read_dataset(write_files(tmp_path, {"a.json": coco(categories=categories)}), None)], False)
    assert [len(record.result.phrases) for record in labels.records()] == [1]
    assert [len(record.result.phrases) for record in labels.complete_records()] == [len(labels.by_photo()[0])] == [499]
