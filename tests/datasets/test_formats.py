"""Every export, against the library that consumes it and against our own reader."""

import csv
import json
import shutil

import numpy as np
import pytest
import supervision
from label_studio_sdk.label_interface import LabelInterface
from pycocotools.coco import COCO

from phrasebox import PhraseboxError
from phrasebox.datasets.class_lists import read_classes
from phrasebox.datasets.formats import read_dataset
from tests.support.fuzzing import refusals
from tests.support.helpers import EXAMPLES

CAPTION = '=🎉 a cup near two <b>spoons</b> & "a cup"'
A, B, C = [10.5, 20, 110, 220], [300, 100, 400, 150], [450, 300, 600, 400]


def phrase(caption, text, boxes, score=0.9, **more):
    start = caption.index(text)
    box = [*np.min(boxes, axis=0)[:2].tolist(), *np.max(boxes, axis=0)[2:].tolist()] if boxes else None
    instances = [{"box": one, "score": score} for one in boxes]
    return {
        "text": text,
        "span": [start, start + len(text)],
        "type": "other",
        "presence": 0.9 if boxes else 0.05,
        "score": score,
        "box": box,
        "instances": instances,
        **more,
    }


def record(image, size, caption, phrases, relations=()):
    head = {"image": image, "format_version": 1, "model": "m", "width": size[0], "height": size[1]}
    return head | {"caption": caption, "main": 0, "phrases": phrases, "relations": list(relations)}


def write_run(folder, records):
    for name, path in (("coffee", "a/one.jpg"), ("cat", "b/one.jpg")):
        (folder / path).parent.mkdir()
        shutil.copy(EXAMPLES / f"{name}.jpg", folder / path)
    (folder / "run.jsonl").write_text("".join(json.dumps(line) + "\n" for line in records))
    return folder / "run.jsonl"


@pytest.fixture
def grounded(tmp_path):
    near = {"subject": 0, "predicate": "near", "object": 1}
    phrases = [
        phrase(CAPTION, "a cup", [A]),
        phrase(CAPTION, "two <b>spoons", [B, C], 0.4),
        phrase(CAPTION, '"a cup"', []),
    ]
    records = [
        record("a/one.jpg", (600, 400), CAPTION, phrases, [near]),
        record("b/one.jpg", (451, 300), "a dog", [phrase("a dog", "a dog", [])]),
        record("a/one.jpg", (600, 400), "the cup", [phrase("the cup", "the cup", [A])]),
    ]
    return write_run(tmp_path, records)


@pytest.fixture
def detected(tmp_path):
    def classes(cups, spoons):
        return [
            phrase("cup. tea spoon", "cup", cups, class_id=9),
            phrase("cup. tea spoon", "tea spoon", spoons, class_id=4),
        ]

    records = [
        record("a/one.jpg", (600, 400), "cup. tea spoon", classes([A], [B, C])),
        record("b/one.jpg", (451, 300), "cup. tea spoon", classes([], [])),
    ]
    return write_run(tmp_path, records)


@pytest.fixture
def convert(cli):
    def run(source, name, *options):
        out = source.with_name(f"{name}-out" if name in ("yolo", "pictures") else f"{name}.json")
        result = cli("convert", source, "--format", name, "--out", out, *options)
        assert result.returncode == 0, result.stderr
        return out

    return run


def boxed(path):
    """For each example its photo's size, and each boxed phrase with its boxes."""
    return [
        (
            example.photo.stat().st_size,
            {
                example.caption[slice(*target.span)]: np.round(target.boxes_xyxy, 1).tolist()
                for target in example.targets
                if target.boxes_xyxy
            },
        )
        for example in read_dataset(path, "train").examples
    ]


COFFEE, CAT = ((EXAMPLES / name).stat().st_size for name in ("coffee.jpg", "cat.jpg"))


@pytest.mark.parametrize("name", ["jsonl", "mdetr", "odvg", "label-studio"])
def test_captions_round_trip(grounded, convert, name):
    out = convert(grounded, name)
    assert boxed(out) == [(COFFEE, {"a cup": [A], "two <b>spoons": [B, C]}), (CAT, {}), (COFFEE, {"the cup": [A]})]
    absent = [
        target.span for example in read_dataset(out, "train").examples for target in example.targets if target.absent
    ]
    assert absent == ([] if name == "odvg" else [(34, 41), (0, 5)])
    assert name != "jsonl" or list(map(json.loads, out.read_text().splitlines())) == list(
        map(json.loads, grounded.read_text().splitlines())
    )


@pytest.mark.parametrize("name", ["jsonl", "coco", "odvg", "yolo", "label-studio"])
def test_classes_round_trip_as_instances_and_an_empty_photo_stays(detected, convert, name):
    out = convert(detected, name)
    assert sorted(boxed(out), key=lambda pair: pair[0] == CAT) == [
        (COFFEE, {"cup": [A], "tea spoon": [B, C]}),
        (CAT, {}),
    ]
    assert {category.name for category in read_dataset(out, "train").classes} == {"cup", "tea spoon"}


def test_pycocotools_reads_coco_and_mdetr(detected, convert):
    coco = COCO(convert(detected, "coco"))
    assert {number: category["name"] for number, category in coco.cats.items()} == {9: "cup", 4: "tea spoon"}
    assert [marked["bbox"] for marked in coco.loadAnns(coco.getAnnIds(catIds=[4]))] == [
        [300, 100, 100, 50],
        [450, 300, 150, 100],
    ]
    mdetr = COCO(convert(detected, "mdetr"))
    assert [mdetr.imgs[1]["caption"][slice(*marked["tokens_positive"][0])] for marked in mdetr.imgToAnns[1]] == [
        "cup",
        "tea spoon",
        "tea spoon",
    ]


def test_supervision_reads_yolo_and_a_photos_captions_are_merged_by_noun(grounded, convert):
    out = convert(grounded, "yolo")
    dataset = supervision.DetectionDataset.from_yolo(str(out / "images"), str(out / "labels"), str(out / "data.yaml"))
    empty, full = sorted(dataset.annotations.values(), key=len)
    assert (len(empty), [dataset.classes[index] for index in full.class_id]) == (0, ["cup", "spoon", "spoon"])
    np.testing.assert_allclose(full.xyxy, [A, B, C], atol=0.01)


@pytest.mark.parametrize("kind", ["grounded", "detected"])
def test_label_studios_sdk_accepts_the_tasks(request, convert, kind):
    out = convert(request.getfixturevalue(kind), "label-studio")
    interface = LabelInterface(out.with_name(f"{out.name}.xml").read_text())
    interface.validate()
    tasks = json.loads(out.read_text())
    for task in tasks:
        assert interface.validate_task({"data": task["data"]})
        assert interface.validate_prediction(task["predictions"][0], return_errors=True) == []
    regions = tasks[0]["predictions"][0]["result"]
    assert regions[0]["value"]["x"] == pytest.approx(1.75)
    assert kind == "detected" or (regions[-1]["from_id"], regions[-1]["to_id"]) == (regions[0]["id"], regions[1]["id"])


def test_only_reviewed_tasks_count_and_a_rotated_box_is_enclosed(detected, convert):
    out = convert(detected, "label-studio")
    first, second = json.loads(out.read_text())
    turned = first["predictions"][0]["result"][1]
    turned = turned | {"value": turned["value"] | {"rotation": 90}}
    tasks = [
        first | {"annotations": [{"result": [turned]}]},
        second,
        second | {"annotations": [{"result": [], "was_cancelled": True}]},
    ]
    out.write_text(json.dumps([*tasks, first | {"annotations": [{"result": []}]}]))
    assert boxed(out) == [(COFFEE, {"tea spoon": [[250, 100, 300, 200]]}), (COFFEE, {})]


def test_csv_holds_no_formula(grounded, convert):
    with convert(grounded, "csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["left"] for row in rows] == ["10.5", "300.0", "450.0", "", "", "10.5"]
    assert rows[0]["caption"] == f"'{CAPTION}"


@pytest.fixture
def qualified(tmp_path):
    """In its first photo a thing is excluded, and in its second one is doubtful."""
    caption = "a wet old cup, no spoon and a dog"
    phrases = [
        phrase(caption, "a wet old cup", [A], excluded=False, unchecked=["wet", "old"]),
        phrase(caption, "spoon", [], presence=0.99, excluded=True, unchecked=[]),
        phrase(caption, "a dog", [], excluded=False, unchecked=[]),
    ]
    records = [
        record("a/one.jpg", (600, 400), caption, phrases) | {"detector": "detr"},
        record("b/one.jpg", (451, 300), "a cat", [phrase("a cat", "a cat", [A], 0.5)]),
    ]
    return write_run(tmp_path, records)


def test_csv_says_what_is_excluded_and_unchecked(qualified, convert):
    rows = list(csv.DictReader(convert(qualified, "csv").read_text("utf-8-sig").splitlines()))
    assert [(row["excluded"], row["unchecked"]) for row in rows[:3]] == [("no", "wet old"), ("yes", ""), ("no", "")]


@pytest.mark.parametrize("name", ["jsonl", "mdetr", "label-studio"])
def test_an_excluded_thing_never_comes_back_as_absent(qualified, convert, name):
    example = read_dataset(convert(qualified, name), None).examples[0]
    assert [example.caption[slice(*target.span)] for target in example.targets if target.absent] == ["a dog"]


def test_no_field_of_a_result_is_called_left_out_and_an_excluded_thing_is_no_doubt(qualified, cli, tmp_path):
    assert "left out" not in cli("convert", qualified, "--out", tmp_path / "one.jsonl", "--least-certain", 1).stderr
    assert json.loads((tmp_path / "one.jsonl").read_text())["image"] == "b/one.jpg"


def test_pictures_and_the_least_certain(grounded, convert):
    out = convert(grounded, "pictures", "--least-certain", 1)
    assert sorted(path.name for path in out.iterdir()) == ["one-2.jpg", "one.jpg"]
    assert {
        json.loads(line)["image"] for line in convert(grounded, "jsonl", "--least-certain", 1).read_text().splitlines()
    } == {"a/one.jpg"}


def test_convert_replaces_nothing_unasked(cli, grounded, convert):
    for name in ("coco", "yolo"):
        out = convert(grounded, name)
        assert cli("convert", grounded, "--format", name, "--out", out).returncode == 2
    assert cli("convert", grounded, "--format", "yolo", "--out", grounded.parent / "a", "--overwrite").returncode == 2
    assert cli("convert", grounded, "--out", grounded, "--overwrite").returncode == 2


def test_odvg_phrases_without_spans_are_placed_or_stand_alone(tmp_path):
    regions = [{"bbox": A, "phrase": "truck"}, {"bbox": [B, C], "phrase": "fire truck"}, {"bbox": C, "phrase": "road"}]
    line = {
        "filename": "9.jpg",
        "width": 600,
        "height": 400,
        "grounding": {"caption": "a fire truck behind a truck", "regions": regions},
    }
    (tmp_path / "odvg.jsonl").write_text(json.dumps(line))
    road, trucks = read_dataset(tmp_path / "odvg.jsonl", "train").examples
    assert (road.caption, [(target.span, len(target.boxes_xyxy)) for target in trucks.targets]) == (
        "road",
        [((2, 12), 2), ((22, 27), 1)],
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("mdetr", "[[0, 7]]}", "[[0, 70]]}", r"mdetr\.json, image 3: span \(0, 70\)"),
        ("jsonl", "[0, 7]", "[1, 7]", r"jsonl\.json, line 3: span \[1, 7\] holds"),
        ("jsonl", '"format_version": 1', '"format_version": 2', "newer phrasebox"),
        ("coco", '"category_id": 1', '"category_id": 5', "no category has the id 5"),
        ("odvg", "110.0", "1.0", r"odvg\.json, line 1: .* is not a box"),
    ],
)
def test_a_bad_record_is_named(grounded, convert, name, old, new, cause):
    out = convert(grounded, name)
    out.write_text(out.read_text().replace(old, new))
    with pytest.raises(PhraseboxError, match=cause):
        read_dataset(out, "train")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "# furniture\nsofa | couch | settee\n\nlamp\n"),
        ("classes.csv", "Name;ID;Synonyms;Threshold\nsofa;0;couch, settee;\nlamp;1;;\n"),
        ("classes.json", '[{"name": "sofa", "synonyms": ["couch", "settee"]}, "lamp"]'),
        ("classes.yaml", "classes:\n- {name: sofa, synonyms: [couch, settee]}\n- lamp\n"),
    ],
)
def test_class_files(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    classes = [(category.id, category.name, category.synonyms) for category in read_classes(tmp_path / name)]
    assert classes == [(0, "sofa", ("couch", "settee")), (1, "lamp", ())]


@pytest.mark.parametrize("kind", ["grounded", "detected"])
@pytest.mark.parametrize("name", ["jsonl", "mdetr", "coco", "odvg", "label-studio", "yolo"])
def test_a_damaged_file_is_refused_or_read_as_sound_examples(request, convert, kind, name):
    out = convert(request.getfixturevalue(kind), name)
    if name == "label-studio":
        tasks = json.loads(out.read_text())
        out.write_text(json.dumps([task | {"annotations": task.pop("predictions")} for task in tasks]))

    def use():
        for example in read_dataset(out, "train").examples:
            for target in example.targets:
                assert 0 <= target.span[0] < target.span[1] <= len(example.caption)
                assert np.isfinite(example.fractions(np.reshape(target.boxes_xyxy, (-1, 4)))).all()

    use()
    assert refusals([out / "data.yaml", *out.glob("labels/*")] if out.is_dir() else [out], use, 60)


def test_damaged_results_are_refused_or_exported(grounded, cli):
    def use():
        for name in ("mdetr", "coco", "label-studio", "csv"):
            result = cli("convert", grounded, "--format", name, "--out", grounded.with_name("out"), "--overwrite")
            if result.returncode:
                raise PhraseboxError(result.stderr)

    assert refusals([grounded], use, 15)
