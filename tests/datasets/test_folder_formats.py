"""Of a YOLO, Darknet or VOC folder, every file, record and field is taken, or counted with its reason."""

import json
import ntpath
import os

import numpy as np
import pytest
import yaml

from phrasebox import PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.labelling.rows import open_input
from tests.support.dataset_files import BOX, PHOTO, YOLO_LINE, by_split, coco, contents, only_target, voc, write_files

NAMES = "names: [cup]\n"
A_AND_B = {"train": ["a.jpg"], "val": ["b.jpg"]}


def yolo(*stems):
    """`images` in a stem is `labels` for its label file."""
    labels = {f"{stem.replace('images', 'labels').replace('Images', 'Labels')}.txt": YOLO_LINE for stem in stems}
    return {f"{stem}.jpg": PHOTO for stem in stems} | labels


def vocs(*stems):
    annotations = {f"Annotations/{stem}.xml": voc(f"{stem}.jpg") for stem in stems}
    return {f"JPEGImages/{stem}.jpg": PHOTO for stem in stems} | annotations


WHOLE = {
    "splits in images/": (yolo("images/train/a", "images/val/b") | {"classes.txt": "cup"}, A_AND_B),
    "images/ in splits": (yolo("train/images/a", "val/images/b") | {"classes.txt": "cup"}, A_AND_B),
    "labels beside photos in splits": (yolo("train/a", "val/b") | {"obj.names": "cup"}, A_AND_B),
    "odd splits": (
        yolo("images/train/may/a", "images/night/b", "images/c") | {"classes.txt": "cup"},
        {"train": ["a.jpg"], "night": ["b.jpg"], "all": ["c.jpg"]},
    ),
    "yaml without splits": (yolo("images/a") | {"data.yaml": NAMES}, {"all": ["a.jpg"]}),
    "yaml without its splits": (yolo("images/train/a", "images/val/b") | {"data.yaml": NAMES}, A_AND_B),
    "yaml of another name": (
        yolo("images/a") | {"Cups.YML": f"{NAMES}train: images", "hyp.yaml": "lr: 1"},
        {"train": ["a.jpg"]},
    ),
    "yaml with odd keys": (
        yolo("images/1/a", "images/2/b") | {"data.yaml": f"{NAMES}day1: images/1\nday2: [images/2]\nlicense: MIT"},
        {"day1": ["a.jpg"], "day2": ["b.jpg"]},
    ),
    "yolo in capitals": (
        yolo("Images/a") | {"Images/B.JPG": PHOTO, "Labels/b.TXT": YOLO_LINE, "Data.yaml": f"{NAMES}Train: Images"},
        {"Train": ["B.JPG", "a.jpg"]},
    ),
    "predictions": ({"a.jpg": PHOTO, "labels/a.txt": YOLO_LINE, "classes.txt": "cup"}, {"all": ["a.jpg"]}),
    "voc in capitals": (
        {"a.jpg": PHOTO, "a.xml": voc(), "b.JPG": PHOTO, "B.XML": voc("b.JPG")},
        {"all": ["b.JPG", "a.jpg"]},
    ),
    "voc's lists as people write them": (
        vocs("a", "b") | {"imagesets/main/val.TXT": "A.jpg\n\n", "imagesets/main/night_val.txt": "b"},
        {"val": ["a.jpg"], "night_val": ["b.jpg"]},
    ),
    "voc in folders of splits": (vocs("train/a", "val/b"), A_AND_B),
    "an archive's folders": (
        {f"VOCdevkit/VOC2007/{name}": content for name, content in vocs("a").items()},
        {"all": ["a.jpg"]},
    ),
    "a data set for each odd split": (
        {"train/a.jpg": PHOTO, "train/a.xml": voc(), "night/b.jpg": PHOTO, "night/b.xml": voc("b.jpg")},
        {"train": ["a.jpg"], "night": ["b.jpg"]},
    ),
}


@pytest.mark.parametrize("layout", WHOLE)
def test_every_photo_is_taken_without_a_warning(tmp_path, caplog, layout):
    files, expected = WHOLE[layout]
    assert (by_split(write_files(tmp_path, files)), caplog.messages) == (expected, [])
    for split in expected:
        assert all(boxes == {"cup": [BOX]} for _, _, boxes in contents(tmp_path, split)[1])


LIST = {"ImageSets/Main/train.txt": "a"}
PARTIAL = {
    "a split is not there": (
        yolo("train/images/a", "val/images/b") | {"data.yaml": f"{NAMES}train: ../train/images\nval: ../valid/images"},
        ["not there (1, such as val: ../valid/images)", "photos that are in no split (1, such as val/images/b.jpg)"],
    ),
    "a split is not named": (
        yolo("images/train/a", "images/test/b") | {"data.yaml": f"{NAMES}train: images/train"},
        ["photos that are in no split (1, such as images/test/b.jpg)"],
    ),
    "a split was never labelled": (
        yolo("images/train/a")
        | {"images/test/b.jpg": PHOTO, "data.yaml": f"{NAMES}train: images/train\ntest: images/test"},
        ["photos of 'test', where none has a file of labels (1, "],
    ),
    "photos and labels in no list": (
        yolo("obj/a", "obj/b")
        | {"obj/c.txt": YOLO_LINE, "train.txt": "obj/a.jpg", "obj.names": "cup"}
        | {"obj.data": "train = train.txt\nvalid = val.txt"},
        ["photos that are in no split (1, such as obj/b.jpg)", "label files that are in no split (2, ", "valid = val"],
    ),
    "a stray file among the labels": (
        yolo("images/a") | {"labels/b.txt": "cup 1 2 3 4", "classes.txt": "cup"},
        ["label files that are in no split (1, such as labels/b.txt)"],
    ),
    "XML files in no list": (
        vocs("a", "b", "c") | LIST | {"JPEGImages/d.jpg": PHOTO, "SegmentationObject/a.png": PHOTO},
        ["names (2, such as b.xml)", "without an XML file (1, such as JPEGImages/d.jpg)", "masks in PNG files (1, "],
    ),
    "a list without XML files": (
        vocs("a") | LIST | {"ImageSets/Main/test.txt": "b", "JPEGImages/b.jpg": PHOTO},
        ["listed photos without an XML file (1, such as b)"],
    ),
    "a split's folder without labels": (
        {"train/a.jpg": PHOTO, "train/a.xml": voc(), "test/b.jpg": PHOTO},
        ["photos that are in no split (1, such as test/b.jpg)"],
    ),
}


@pytest.mark.parametrize("layout", PARTIAL)
def test_what_is_not_taken_is_counted_in_one_warning(tmp_path, caplog, layout):
    files, reasons = PARTIAL[layout]
    assert list(by_split(write_files(tmp_path, files)).values()) == [["a.jpg"]]
    (warning,) = caplog.messages
    assert [reason for reason in reasons if reason not in warning] == []


def test_two_negatives_of_one_stem_and_a_label_without_its_photo_all_have_an_example(tmp_path):
    files = {"images/b.jpg": PHOTO, "images/b.png": PHOTO, "labels/c.txt": YOLO_LINE, "classes.txt": "cup"}
    assert by_split(write_files(tmp_path, yolo("images/a") | files)) == {"all": ["a.jpg", "b.jpg", "b.png", None]}


def test_a_split_of_negatives_has_the_classes_of_the_others(tmp_path):
    files = vocs("a", "b") | LIST | {"Annotations/b.xml": "<annotation/>", "ImageSets/Main/val.txt": "b"}
    assert contents(write_files(tmp_path, files)) == (["cup"], [("b.jpg", (60, 40), {})])


def test_label_says_that_it_takes_one_split_of_several(tmp_path, caplog):
    write_files(tmp_path, WHOLE["splits in images/"][0])
    open_input(tmp_path, captions=False, split=None, photos=None, names={})
    assert "splits other than val, which --split chooses (1, such as train)" in caplog.text


def test_two_settings_files_are_not_guessed_between_and_a_class_list_is_none(tmp_path):
    write_files(tmp_path, {"a.jpg": PHOTO, "classes.yaml": NAMES, "tool/settings.json": {"zoom": 2}})
    with pytest.raises(PhraseboxError, match="not a known data set"):
        read_dataset(tmp_path, None)
    write_files(tmp_path, yolo("images/a") | {"mugs.yaml": "names: [mug]"})
    with pytest.raises(PhraseboxError, match=r"classes\.yaml and mugs\.yaml"):
        read_dataset(tmp_path, None)


TRIANGLE = "0 0.2 0.2 0.5 0.2 0.35 0.6"


@pytest.mark.parametrize(
    ("lines", "settings", "score", "has_mask", "counted"),
    [
        ([f"{YOLO_LINE} 0.12"], "", 0.12, False, ""),
        ([f"{YOLO_LINE} 7"], "", 1, False, "track ids (1)"),
        ([f"{YOLO_LINE} 0.12 1"], "", 0.12, False, "track ids (1)"),
        ([f"{YOLO_LINE} 0.12 1", f"{YOLO_LINE} 0.12 23", f"{YOLO_LINE} 0.12"], "", 0.12, False, "track ids (2)"),
        ([f"{TRIANGLE} 0.12"], "", 0.12, True, ""),
        ([f"{TRIANGLE} 0.12 5"], "", 0.12, True, "track ids (1)"),
        ([f"{TRIANGLE} 5"], "", 1, True, "track ids (1)"),
        ([f"{YOLO_LINE} 0.3 0.3 2"], "kpt_shape: [1, 3]", 1, False, "keypoints (1)"),
        ([f"{YOLO_LINE} 0.3 0.3 0.9 0.12 1"], "kpt_shape: [1, 3]", 0.12, False, "keypoints (1); track ids (1)"),
    ],
)
def test_a_score_is_kept_and_a_track_id_is_counted(tmp_path, caplog, lines, settings, score, has_mask, counted):
    write_files(tmp_path, {"images/a.jpg": PHOTO, "labels/a.txt": "\n".join(lines), "data.yaml": NAMES + settings})
    target = only_target(tmp_path)
    np.testing.assert_allclose(target.boxes_xyxy, [BOX] * len(lines))
    np.testing.assert_allclose(target.instances.scores, score)
    assert (bool(target.masks), counted in caplog.text, bool(caplog.text)) == (has_mask, True, bool(counted))


def test_a_corner_at_the_photos_edge_is_no_track_id_and_keypoints_are_no_polygon(tmp_path):
    write_files(tmp_path, {"images/a.jpg": PHOTO, "labels/a.txt": "0 0.5 0 0 1 1 1", "data.yaml": NAMES})
    assert only_target(tmp_path).boxes_xyxy == ((0, 0, 60, 40),)
    write_files(tmp_path, {"labels/a.txt": YOLO_LINE + " 0.3 0.3 0.9" * 17})
    with pytest.raises(PhraseboxError, match="kpt_shape"):
        read_dataset(tmp_path, None)


def test_a_listed_photo_may_lie_on_another_drive(tmp_path, monkeypatch):
    files = yolo("far/images/a") | {"set/data.yaml": f"{NAMES}val: {tmp_path}/far/images"}
    monkeypatch.setattr(os.path, "relpath", lambda path, start: ntpath.relpath(f"D:{path}", f"C:{start}"))
    assert contents(write_files(tmp_path, files) / "set") == (["cup"], [("a.jpg", (60, 40), {"cup": [BOX]})])


def attribute(name, value):
    return f"<attributes><attribute><name>{name}</name><value>{value}</value></attribute></attributes>"


@pytest.mark.parametrize(
    "more",
    [attribute("rotation", 90), "<robndbox><cx>21</cx><cy>16</cy><w>18</w><h>16</h><angle>1.5708</angle></robndbox>"],
)
def test_a_turned_voc_box_gives_the_upright_one_around_it(tmp_path, caplog, more):
    write_files(tmp_path, {"a.jpg": PHOTO, "a.xml": voc(more=more)})
    assert (contents(tmp_path)[1][0][2], caplog.text) == ({"cup": [[13, 7, 29, 25]]}, "")


def test_a_voc_objects_polygon_and_score_are_kept_and_its_other_fields_are_named(tmp_path, caplog):
    kept = "<polygon><x1>13</x1><y1>9</y1><x2>31</x2><y2>9</y2><x3>22</x3><y3>25</y3></polygon><score>0.12</score>"
    unset = "<pose>Unspecified</pose><truncated>0</truncated><actions><jumping>0</jumping></actions>"
    write_files(tmp_path, {"a.jpg": PHOTO, "a.xml": voc(more=kept + unset + attribute("keyframe", "False"))})
    target = only_target(tmp_path)
    assert (target.masks[0].shape, target.scores, caplog.text) == (((12, 8, 30, 8, 21, 24),), (0.12,), "")
    said = "<pose>Left</pose><occluded>1</occluded><part><name>rim</name></part>" + attribute("colour", "red")
    assert only_target(write_files(tmp_path, {"a.xml": voc(more=said)})).boxes_xyxy == (tuple(BOX),)
    (warning,) = caplog.messages
    assert all(repr(name) in warning for name in ("pose", "occluded", "part", "colour"))


def test_yolo_never_offers_its_training_photos_as_val(cli, tmp_path):
    source = write_files(tmp_path / "in", {"labels.json": coco(), "a.jpg": PHOTO})
    result = cli("convert", source, "--format", "yolo", "--out", tmp_path / "out")
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text()) == {"train": "images", "names": {0: "cup"}}
    assert "--val-share" in result.stderr and (tmp_path / "out/labels/a.txt").is_file()


@pytest.mark.parametrize("name", ["yolo", "voc", "labelme"])
def test_splits_of_any_name_are_written_inside_the_export(cli, tmp_path, name):
    subsets = {"a.jpg": "test", "b.jpg": "day 1", "c.jpg": "day 2", "d.jpg": "../../up", "e.jpg": "names"}
    box = '<box label="cup" xtl="1" ytl="2" xbr="3" ybr="4"/>'
    images = "".join(f"<image name='{photo}' subset={json.dumps(one)}>{box}</image>" for photo, one in subsets.items())
    write_files(tmp_path / "in", dict.fromkeys(subsets, PHOTO) | {"a.xml": f"<annotations>{images}</annotations>"})
    assert cli("convert", tmp_path / "in", "--format", name, "--out", tmp_path / "out").returncode == 0
    written = by_split(tmp_path / "out")
    assert sorted(written.values()) == [[photo] for photo in subsets] and written["day_2"] == ["c.jpg"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]
