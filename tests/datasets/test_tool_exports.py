"""Data sets as CVAT, Roboflow, FiftyOne, labelImg, Label Studio and Ultralytics lay them out."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from phrasebox import PhraseboxError
from phrasebox.datasets.formats import read_dataset
from tests.support.dataset_files import (
    BOX,
    PHOTO,
    RECTANGLE,
    SIDEWAYS,
    YOLO_LINE,
    coco,
    contents,
    task,
    voc,
    write_files,
)
from tests.support.fuzzing import refusals

ONE_CUP = (["cup"], [("a.jpg", (60, 40), {"cup": [BOX]})])
VALID = {"valid/images/a.jpg": PHOTO, "valid/labels/a.txt": YOLO_LINE}
PART = "<part><name>rim</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"


def roboflow(parent):
    categories = [{"id": 0, "name": parent, "supercategory": "none"}, {"id": 1, "name": "cup", "supercategory": parent}]
    return {"valid/_annotations.coco.json": coco(categories=categories), "valid/a.jpg": PHOTO}


LAYOUTS = {
    "voc": {"Annotations/a.xml": voc(more=PART), "JPEGImages/a.jpg": PHOTO},
    "voc with lists": {
        "Annotations/a.xml": voc(),
        "Annotations/b.xml": voc("b.jpg"),
        "ImageSets/Main/val.txt": "a\r\n",
        "ImageSets/Main/cup_val.txt": "a 1\n",
        "ImageSets/Main/train.txt": "b\n",
        "JPEGImages/a.jpg": PHOTO,
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncup:9,9,9::\n",
    },
    "labelImg's voc, renamed and without a size": {"a.xml": voc("b.jpg", (0, 0)), "a.jpg": PHOTO, "b.jpg": PHOTO},
    "Roboflow's voc": {"valid/a.xml": voc(), "valid/a.jpg": PHOTO, "train/b.xml": voc("b.jpg")},
    "labelImg's yolo": {"classes.txt": "cup\n", "a.txt": YOLO_LINE, "a.jpg": PHOTO},
    "Roboflow's darknet": {"valid/_darknet.labels": "cup", "valid/a.txt": YOLO_LINE, "valid/a.jpg": PHOTO},
    "CVAT's darknet": {
        "obj.data": "classes = 1\nvalid = data/val.txt\nnames = data/obj.names\n",
        "obj.names": "cup\n",
        "val.txt": "data/obj_val_data/a.jpg\n",
        "obj_val_data/a.jpg": PHOTO,
        "obj_val_data/a.txt": YOLO_LINE,
    },
    "CVAT's yolo": {
        "data.yaml": "names: {0: cup}\npath: .\nValidation: Validation.txt",
        "Validation.txt": "data/images/Validation/a.jpg",
        "images/Validation/a.jpg": PHOTO,
        "labels/Validation/a.txt": YOLO_LINE,
    },
    "CVAT's coco": {
        "annotations/instances_Validation.json": coco(),
        "annotations/instances_Train.json": coco("b.jpg"),
        "images/Validation/a.jpg": PHOTO,
    },
    "FiftyOne's coco": {"labels.json": coco(), "data/a.jpg": PHOTO},
    "yolo from Colab": {"data.yaml": "train: /content/x/train/images\nval: /content/x/valid/images\nnames: [cup]"}
    | VALID,
    "yolo from Windows": {"data.yaml": "path: D:\\x\nval: valid\\images\ntest: null\nnames: [cup]"} | VALID,
    "poses": VALID
    | {"data.yaml": "val: valid/images\nkpt_shape: [2, 2]\nnames: [cup]", "valid/labels/a.txt": f"{YOLO_LINE} 0 0 1 1"},
    "poses with visibility": VALID
    | {"data.yaml": "val: valid/images\nkpt_shape: [1, 3]\nnames: [cup]", "valid/labels/a.txt": f"{YOLO_LINE} 0 0 2"},
    "Roboflow's parent": roboflow("my-cups"),
    "Roboflow's parent in capitals": roboflow("Cup"),
    "Roboflow's parent of the same name": roboflow("cup"),
    "Label Studio's path": {"result.json": coco("../../media/upload/1/0a1b2c3d-a.jpg"), "images/a.jpg": PHOTO},
    "Label Studio's prefix": {"result.json": coco("images/0a1b2c3d__a.jpg"), "images/a.jpg": PHOTO},
    "Label Studio's null size": {"result.json": coco(size=(None, None)), "a.jpg": PHOTO},
    "Label Studio's stored size": {"result.json": coco(size=(40, 60)), "a.jpg": SIDEWAYS},
    "JSON-MIN": {
        "export.json": [
            {"id": 1, "image": "/data/upload/1/0a1b2c3d-a.jpg", "boxes": [RECTANGLE | {"original_width": 60}]}
        ],
        "a.jpg": PHOTO,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("split", [None, "valid"])
def test_each_layout_gives_the_same_cup(tmp_path, layout, split):
    assert contents(write_files(tmp_path, LAYOUTS[layout]), split) == ONE_CUP


@pytest.mark.parametrize("layout", ["voc with lists", "CVAT's darknet", "CVAT's yolo", "JSON-MIN", "Roboflow's parent"])
def test_a_damaged_export_is_refused_or_read(tmp_path, layout):
    files = [path for path in write_files(tmp_path, LAYOUTS[layout]).rglob("*.*") if path.suffix != ".jpg"]
    assert refusals(files, lambda: read_dataset(tmp_path, None), 80)


@pytest.mark.parametrize(
    ("layout", "listed"),
    [("CVAT's coco", "Train, Validation"), ("yolo from Colab", "val"), ("voc with lists", "train, val")],
)
def test_an_unknown_split_lists_those_there_are(tmp_path, layout, listed):
    with pytest.raises(PhraseboxError, match=f"no split 'test': it has {listed}$"):
        read_dataset(write_files(tmp_path, LAYOUTS[layout]), "test")


@pytest.mark.parametrize("layout", ["yolo from Colab", "CVAT's darknet", "labelImg's yolo", "voc"])
def test_photos_may_lie_apart_from_their_labels(tmp_path, layout):
    labels = write_files(
        tmp_path / "labels only", {name: text for name, text in LAYOUTS[layout].items() if text != PHOTO}
    )
    assert contents(labels, photos=write_files(tmp_path / "elsewhere", {"a.jpg": PHOTO})) == ONE_CUP


def test_a_split_never_takes_another_splits_photo(tmp_path):
    write_files(tmp_path, {"annotations/instances_val.json": coco(), "images/train/a.jpg": PHOTO})
    assert read_dataset(tmp_path, "val").examples[0].photo is None


def test_keypoints_without_their_shape_are_named(tmp_path):
    write_files(tmp_path, LAYOUTS["poses with visibility"] | {"data.yaml": "val: valid/images\nnames: [cup]"})
    with pytest.raises(PhraseboxError, match=r"a\.txt, line 1: .*kpt_shape"):
        read_dataset(tmp_path, "val")


@pytest.mark.parametrize(
    ("names", "read"),
    [
        ("[cup, '-']", ["cup", "class 1"]),
        ("[cup, Cup]", ["cup", "Cup 1"]),
        ("{0: 0, 1: 010}", ["0", "010"]),
        ("[no, on]", ["no", "on"]),
    ],
)
def test_a_class_name_need_not_mean_anything(tmp_path, names, read):
    write_files(tmp_path, VALID | {"data.yaml": f"val: valid/images\nnames: {names}"})
    assert contents(tmp_path) == (read, [("a.jpg", (60, 40), {read[0]: [BOX]})])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_that_fit_only_the_stored_pixels_are_turned_with_them(tmp_path, orientation):
    stored, exif = Image.new("L", (40, 60)), Image.Exif()
    stored.paste(255, (4, 30, 14, 56))
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.png", exif=exif.tobytes())
    write_files(tmp_path, {"labels.json": coco("a.png", (40, 60), bbox=[4, 30, 10, 26])})
    with Image.open(tmp_path / "a.png") as image:
        expected = list(ImageOps.exif_transpose(image).getbbox())
    assert contents(tmp_path)[1] == [("a.png", (60, 40), {"cup": [expected]})]


def test_an_upload_is_found_under_its_name_with_spaces(tmp_path):
    write_files(tmp_path, {"export.json": [task("/data/upload/1/0a1b2c3d-my_cup_1.jpg")], "my cup (1).jpg": PHOTO})
    assert contents(tmp_path / "export.json")[1][0][0] == "my cup (1).jpg"


def test_a_date_before_a_name_is_no_upload_prefix(tmp_path):
    write_files(tmp_path, {"mine.json": coco("20260101-a.jpg"), "a.jpg": PHOTO})
    assert contents(tmp_path / "mine.json")[1][0][0] is None


def test_of_a_photos_two_tasks_the_later_counts(tmp_path):
    moved = RECTANGLE | {"x": 70}
    write_files(
        tmp_path, {"export.json": [task("a.jpg", [RECTANGLE], id=9), task("a.jpg", [moved], id=2)], "a.jpg": PHOTO}
    )
    assert contents(tmp_path / "export.json") == ONE_CUP


def test_a_difficult_object_counts_neither_for_nor_against(tmp_path):
    write_files(tmp_path, {"a.xml": voc(more="<difficult>1</difficult>"), "a.jpg": PHOTO})
    (target,) = read_dataset(tmp_path, None).examples[0].targets
    assert (target.boxes_xyxy, np.array(target.crowds_xyxy).tolist()) == ((), [BOX])
