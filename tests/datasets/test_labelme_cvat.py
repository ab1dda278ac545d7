"""LabelMe's JSON and CVAT's XML, as those tools write them."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from phrasebox import PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.values.masks import Mask
from tests.support.dataset_files import (
    BOX,
    PHOTO,
    SIDEWAYS,
    by_split,
    coco,
    contents,
    only_target,
    write_files,
    write_photo,
)
from tests.support.fuzzing import refusals

ONE_CUP = (["cup"], [("a.jpg", (60, 40), {"cup": [BOX]})])
STAIRS = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 0, 1]], dtype=bool)
XS, YS = np.meshgrid(np.arange(60) + 0.5, np.arange(40) + 0.5)


def shape(kind="rectangle", points=((30, 24), (12, 8)), **more):
    return {
        "label": "cup",
        "points": points,
        "group_id": None,
        "description": "",
        "shape_type": kind,
        "flags": {},
    } | more


def labelme(*shapes, **more):
    content = {"version": "5.4.1", "flags": {}, "shapes": shapes or [shape()], "imagePath": "a.jpg", "imageData": None}
    return content | {"imageHeight": 40, "imageWidth": 60} | more


def box(more=""):
    return f'<box label="cup" source="manual" occluded="0" xtl="12.00" ytl="8" xbr="30" ybr="24" z_order="0" {more}/>'


def image(shapes, more='name="a.jpg"'):
    return f'<image id="0" {more} width="60" height="40">{shapes}</image>'


def cvat(*images, meta=""):
    start = f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version><meta><job>{meta}</job></meta>'
    return f"{start}{''.join(images) or image(box())}</annotations>"


def png(pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


LAYOUTS = {
    "beside": {"a.json": labelme(), "a.jpg": PHOTO},
    "sideways": {"a.json": labelme(), "a.jpg": SIDEWAYS},
    "from Windows": {"json/a.JSON": labelme(imagePath="..\\images\\a.jpg"), "images/a.jpg": PHOTO},
    "renamed": {"may/a.json": labelme(imagePath="IMG_7.jpg"), "may/a.jpg": PHOTO},
    "saved under another name": {"second try.json": labelme(), "a.jpg": PHOTO},
    "without a size": {"a.json": labelme(imageWidth=None, imageHeight=None, lineColor=[0, 255, 0]), "a.jpg": PHOTO},
    "four corners": {"a.json": labelme(shape(points=[[12, 8], [30, 8], [30, 24], [12, 24]])), "a.jpg": PHOTO},
    "oriented": {
        "a.json": labelme(shape("oriented_rectangle", [[20, 8], [30, 16], [22, 24], [12, 16]])),
        "a.jpg": PHOTO,
    },
    "CVAT's task": {"annotations.xml": cvat(meta="<subset>default</subset>"), "images/a.jpg": PHOTO},
    "CVAT's frames": {"annotations.xml": cvat(image(box(), 'name="a"')), "images/a.jpg": PHOTO},
    "Datumaro's CVAT": {"val.xml": cvat(meta="<subset>val</subset>"), "images/val/a.jpg": PHOTO},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_cup_without_a_warning(tmp_path, caplog, layout):
    assert (contents(write_files(tmp_path, LAYOUTS[layout])), caplog.messages) == (ONE_CUP, [])


@pytest.mark.parametrize("layout", ["beside", "from Windows", "CVAT's task"])
def test_one_file_is_read_alone_and_its_photo_may_lie_elsewhere(tmp_path, layout):
    (name, content), _ = LAYOUTS[layout].items()
    assert contents(write_files(tmp_path / "in", LAYOUTS[layout]) / name) == ONE_CUP
    photos = write_files(tmp_path / "photos", {"a.jpg": PHOTO})
    assert contents(write_files(tmp_path / "alone", {name: content}) / name, photos=photos) == ONE_CUP


def test_a_path_of_another_machine_is_found_but_never_another_folders_photo(tmp_path):
    files = {"json/a.json": labelme(imagePath="D:\\cups\\a.jpg"), "images/a.jpg": PHOTO}
    files |= {"may/b.json": labelme(imagePath="b.jpg"), "june/b.jpg": PHOTO}
    assert by_split(write_files(tmp_path, files)) == {"all": ["a.jpg", None]}


def test_a_photo_that_is_only_embedded_is_unpacked_outside_the_users_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path / "cache"))
    embedded = base64.b64encode(write_photo(tmp_path / "photo/x.jpg").read_bytes()).decode()
    source = write_files(tmp_path / "in", {"a.json": labelme(imageData=embedded, imagePath="../../x.jpg")})
    assert cli("convert", source, "--format", "yolo", "--out", tmp_path / "out").returncode == 0
    assert (contents(tmp_path / "out"), list(source.iterdir())) == (ONE_CUP, [source / "a.json"])


def test_splits_are_folders_in_labelme_and_subsets_in_cvat(tmp_path):
    expected = {"train": ["a.jpg"], "val": ["a.jpg"], "night": ["a.jpg"]}
    photos = {f"images/{split}/a.jpg": PHOTO for split in expected}
    files = {f"images/{split}/a.json": labelme() for split in expected}
    subsets = (image(box(), f'name="a.jpg" subset="{split}" task_id="1"') for split in expected)
    for name, labels in (("labelme", files), ("cvat", {"annotations.xml": cvat(*subsets)})):
        assert by_split(write_files(tmp_path / name, photos | labels)) == expected
        assert read_dataset(tmp_path / name, "night").examples[0].photo == tmp_path / name / "images/night/a.jpg"


def read_one(folder, drawn):
    labels = {"annotations.xml": cvat(image(drawn))} if isinstance(drawn, str) else {"a.json": labelme(*drawn)}
    return only_target(write_files(folder, labels | {"a.jpg": PHOTO}))


@pytest.mark.parametrize(
    ("drawn", "pixels", "around"),
    [
        ([shape("circle", [[30, 20], [36, 28]])], np.hypot(XS - 30, YS - 20) < 10, [20, 10, 40, 30]),
        (
            '<ellipse label="cup" cx="30" cy="20" rx="20" ry="10" rotation="45"/>',
            np.hypot((XS - 30 + YS - 20) / 20, (YS - 20 - XS + 30) / 10) < 2**0.5,
            [14.19, 4.19, 45.81, 35.81],
        ),
        ([shape("polygon", [[0, 0], [60, 0], [0, 40]])], XS / 60 + YS / 40 < 1, [0, 0, 60, 40]),
        ('<polygon label="cup" points="0.00,0.00;60,0;0,40"/>', XS / 60 + YS / 40 < 1, [0, 0, 60, 40]),
    ],
)
def test_an_outline_covers_the_pixels_of_its_formula(tmp_path, drawn, pixels, around):
    target = read_one(tmp_path, drawn)
    np.testing.assert_allclose(target.boxes_xyxy, [around], atol=0.01)
    assert (target.masks[0].array() != pixels).sum() < 0.04 * pixels.sum()


@pytest.mark.parametrize(("left", "top"), [(5, 7), (58, 38), (-1, -1)])
def test_a_painted_mask_is_placed_exactly_and_cut_at_the_edge(tmp_path, left, top):
    canvas = np.zeros((50, 70), dtype=bool)
    canvas[top + 1 : top + 4, left + 1 : left + 5] = STAIRS
    in_labelme = [shape("mask", [[left, top], [left + 3, top + 2]], mask=png(STAIRS))]
    in_cvat = f'<mask label="cup" rle="0, 1, 3, 2, 2, 2, 1, 1" left="{left}" top="{top}" width="4" height="3"/>'
    for name, drawn in (("labelme", in_labelme), ("cvat", in_cvat)):
        assert np.array_equal(read_one(tmp_path / name, drawn).masks[0].array(), canvas[1:41, 1:61])


def test_shapes_of_one_group_are_one_instance(tmp_path):
    squares = [[[x, 0], [x + 4, 0], [x + 4, 4], [x, 4]] for x in (0, 10, 20)]
    in_labelme = [
        shape("polygon", corners, group_id=group) for corners, group in zip(squares, (0, 0, None), strict=True)
    ]
    in_cvat = "".join(
        f'<polygon label="cup" points="{";".join(f"{x},{y}" for x, y in corners)}" group_id="{group}"/>'
        for corners, group in zip(squares, (1, 1, 0), strict=True)
    )
    for name, drawn in (("labelme", in_labelme), ("cvat", in_cvat)):
        target = read_one(tmp_path / name, drawn)
        assert (target.boxes_xyxy, [one.area for one in target.masks]) == (((0, 0, 14, 4), (20, 0, 24, 4)), [32, 16])
    assert len(read_one(tmp_path / "boxes", box('group_id="1"') * 2).boxes_xyxy) == 2


def test_a_turned_box_gives_the_upright_one_around_it(tmp_path):
    assert read_one(tmp_path, box('rotation="90.00"')).boxes_xyxy == ((13, 7, 29, 25),)


def test_labelmes_other_shapes_fields_and_files_are_counted(tmp_path, caplog):
    others = [shape("point", [[1, 1]]), shape("line", label="crack"), shape(label="__ignore__")]
    first = shape(score=0.12, description="chipped", flags={"dirty": True, "new": False})
    files = {"a.json": labelme(first, shape(flags={"difficult": True}), *others, flags={"night": True})}
    files |= {"b.json": labelme(others[0]), "c.json": labelme(shapes=[]), "coco.json": {"images": []}}
    write_files(tmp_path, files | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg", "d.jpg"], PHOTO))
    dataset = read_dataset(tmp_path, None)
    ((target,), negative) = (example.targets for example in dataset.examples)
    assert (target.scores, target.crowds_xyxy, negative, len(dataset.classes)) == ((0.12,), (tuple(BOX),), (), 1)
    (warning,) = caplog.messages
    named = ["'point'", "'line'", "__ignore__", "'description'", "'dirty'", "'night'", "b.jpg", "d.jpg", "coco.json"]
    assert ([name for name in named if name not in warning], "'new'" in warning) == ([], False)


def test_cvats_other_shapes_attributes_and_photos_are_counted(tmp_path, caplog):
    attributes = {"score": "0.12", "colour": "red", "new": "false"}
    inner = "".join(f'<attribute name="{name}">{value}</attribute>' for name, value in attributes.items())
    first = box().replace('occluded="0"', 'occluded="1"').replace("/>", f">{inner}</box>")
    images = [image(first), image('<polyline label="cup" points="1,1;2,2"/>', 'name="b.jpg"')]
    images += [image('<tag label="night"/>', 'name="c.jpg"'), '<track id="0" label="cup"/>']
    types = {"plate": "any", "cup": "rectangle", "night": "tag"}
    labels = "".join(f"<label><name>{name}</name><type>{kind}</type></label>" for name, kind in types.items())
    files = {"annotations.xml": cvat(*images, meta=f"<labels>{labels}</labels>")}
    dataset = read_dataset(write_files(tmp_path, files | {f"images/{stem}.jpg": PHOTO for stem in "abcd"}), None)
    ((target,), negative) = (example.targets for example in dataset.examples)
    assert (target.scores, negative, [category.name for category in dataset.classes]) == ((0.12,), (), ["plate", "cup"])
    (warning,) = caplog.messages
    named = ["'colour'", "'occluded'", "<polyline>", "<tag>", "tracks", "b.jpg", "d.jpg"]
    assert ([name for name in named if name not in warning], "'new'" in warning) == ([], False)


def test_the_tracks_of_a_video_are_refused_by_name(tmp_path):
    write_files(tmp_path, {"annotations.xml": cvat(f'<track id="0" label="cup">{box()}</track>')})
    with pytest.raises(PhraseboxError, match=r"tracks of a video.*CVAT for images"):
        read_dataset(tmp_path, None)


def test_a_damaged_file_is_refused_or_read(tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path / "cache"))
    drawn = [
        shape(group_id=1),
        shape("circle"),
        shape("polygon", [[0, 0], [9, 0], [0, 9]]),
        shape("mask", mask=png(STAIRS)),
    ]
    others = '<ellipse label="cup" cx="3" cy="2" rx="2" ry="1"/><polygon label="cup" points="0,0;9,0;0,9"/>'
    others += '<mask label="cup" rle="1, 3" left="1" top="1" width="2" height="2"/>'
    for name, content in (("a.json", labelme(*drawn)), ("a.xml", cvat(image(box('rotation="9"') + others)))):
        folder = write_files(tmp_path / name[2:], {name: content, "a.jpg": PHOTO})
        assert refusals([folder / name], lambda folder=folder: read_dataset(folder, None), 100)


def test_an_accent_is_one_class_however_it_is_encoded(tmp_path):
    assert len(read_one(tmp_path, [shape(label="caf\u00e9"), shape(label="cafe\u0301")]).boxes_xyxy) == 2


@pytest.mark.parametrize("seed", range(3))
def test_labelme_is_written_with_exact_masks_scores_crowds_and_unused_classes(cli, tmp_path, seed):
    rng = np.random.default_rng(seed)
    masks = [np.kron(rng.random((8, 12)) < share, np.ones((5, 5))) > 0 for share in (0.1, 0.8)]
    content = coco(categories=[{"id": 1, "name": "cup"}, {"id": 2, "name": "a plate"}], iscrowd=1)
    marked = ({"bbox": None, "segmentation": Mask.of(mask).to_dict(), "score": 0.12} for mask in masks)
    content["annotations"] += [{"image_id": 1, "category_id": 1} | one for one in marked]
    source = write_files(tmp_path / "in", {"labels.json": content, "a.jpg": SIDEWAYS})
    assert cli("convert", source, "--format", "labelme", "--out", tmp_path / "out").returncode == 0
    target = only_target(tmp_path / "out")
    assert np.array_equal([mask.array() for mask in target.masks], masks)
    assert (target.scores, target.crowds_xyxy) == ((0.12, 0.12), (tuple(BOX),))
    assert contents(tmp_path / "out")[0] == ["cup", "a plate"]
    # LabelMe refuses a file that lacks imageData, or whose size is not its photo's.
    written = json.loads((tmp_path / "out/a.json").read_text())
    with Image.open(tmp_path / "out" / written["imagePath"]) as photo:
        assert (written["imageData"], written["imageWidth"], written["imageHeight"]) == (None, *photo.size)
