"""COCO and Label Studio files as other tools write them: each record and field is taken, or named."""

import base64
import io
import json
import pickle

import numpy as np
import pytest
import supervision
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from phrasebox import PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.values.masks import Mask
from tests.support.dataset_files import BOX, PHOTO, RECTANGLE, SIDEWAYS, coco, contents, task, write_files, write_photo

SOLID, RING = np.zeros((2, 40, 60), dtype=bool)
SOLID[8:24, 12:30] = RING[8:24, 12:30] = True
RING[12:20, 16:26] = False
RUNS = {"size": [40, 60], "counts": coco_mask.encode(np.asfortranarray(RING, dtype=np.uint8))["counts"].decode()}
OUTLINE = [[12, 8, 30, 8, 30, 24, 12, 24]]


@pytest.fixture
def read(tmp_path):
    def run(content, photo=PHOTO):
        write_files(tmp_path, {"labels.json": content, "a.jpg": photo, "b.jpg": PHOTO})
        return read_dataset(tmp_path / "labels.json", None)

    return run


@pytest.fixture
def convert(cli, tmp_path):
    def run(content, name="coco"):
        write_files(tmp_path, {"labels.json": content, "a.jpg": PHOTO, "b.jpg": PHOTO})
        result = cli("convert", tmp_path / "labels.json", "--format", name, "--out", tmp_path / "out", "--overwrite")
        assert result.returncode == 0, result.stderr
        return tmp_path / "out", result.stderr

    return run


def test_a_label_without_its_list_is_one_class_and_not_its_letters(read):
    dataset = read([task("a.jpg", [RECTANGLE | {"rectanglelabels": "cup"}])])
    assert [category.name for category in dataset.classes] == ["cup"]


def only_target(dataset):
    ((target,),) = (example.targets for example in dataset.examples)
    return target


def with_second_photo(content, *annotations, **fields):
    content["images"].append({"id": 2, "file_name": "b.jpg", "width": 60, "height": 40} | fields)
    content["annotations"] += [{"image_id": 2} | one for one in annotations]
    return content


def test_one_warning_names_each_field_that_is_left_out(convert):
    content = coco(score=0.12, segmentation=OUTLINE, keypoints=[1, 1, 2], attributes={"track_id": 3, "rotation": 9})
    content |= {"licenses": [{"id": 1, "name": "CC BY 4.0"}], "videos": [{"id": 1}]}
    content["images"][0]["weather"] = "rain"
    content["categories"] = [{"id": 1, "name": "cup", "supercategory": "dish"}]
    out, said = convert(content)
    (warning,) = (line for line in said.splitlines() if "left out" in line)
    for name in ("keypoints", "track_id", "rotation", "licenses", "videos", "weather", "supercategory"):
        assert repr(name) in warning
    assert [(one["score"], one["segmentation"]) for one in COCO(out).anns.values()] == [(0.12, OUTLINE)]


def test_cvats_bookkeeping_is_no_loss(read):
    content = coco(iscrowd=0, area=288, segmentation=[], attributes={"occluded": False, "rotation": 0.0})
    content |= {"licenses": [{"name": "", "id": 0, "url": ""}], "info": {"contributor": "", "year": ""}}
    content["images"][0] |= {"license": 0, "flickr_url": "", "coco_url": "", "date_captured": 0}
    assert not read(content).left_out.counts


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        (
            {
                "filename": "a.jpg",
                "source": "x",
                "detection": {"instances": [{"bbox": BOX, "label": 0, "category": "cup", "pose": 1}]},
            },
            ["source", "pose"],
        ),
        (
            {
                "filename": "a.jpg",
                "grounding": {"caption": "cup", "regions": [{"bbox": BOX, "phrase": "cup", "pose": 1}]},
            },
            ["pose"],
        ),
        (
            {
                "image": "a.jpg",
                "width": 60,
                "height": 40,
                "caption": "cup",
                "note": "x",
                "phrases": [{"span": [0, 3], "box": BOX, "pose": 1}],
            },
            ["note", "pose"],
        ),
        (
            coco(tokens_positive=[[0, 3]], pose=1)
            | {"images": [{"id": 1, "file_name": "a.jpg", "caption": "cup", "source": "x"}]},
            ["source", "pose"],
        ),
        ([task("a.jpg") | {"data": {"image": "a.jpg", "camera": "x"}}], ["camera"]),
    ],
    ids=["odvg classes", "odvg captions", "jsonl", "mdetr", "label studio"],
)
def test_every_reader_names_the_fields_that_it_does_not_know(convert, content, fields):
    out, said = convert(content, "jsonl")
    assert all(repr(name) in said for name in fields) and contents(out)[1][0][2] == {"cup": [BOX]}


def test_cvats_rotated_box_is_the_upright_one_around_it(read):
    assert only_target(read(coco(bbox=[10, 15, 30, 10], attributes={"rotation": 90.0}))).boxes_xyxy == (
        (20, 5, 30, 35),
    )


@pytest.mark.parametrize(("flag", "crowds"), [("0", 0), ("1", 1), (False, 0), ("true", 1), (None, 0), (1.0, 1)])
def test_iscrowd_may_be_text(read, flag, crowds):
    assert len(only_target(read(coco(iscrowd=flag))).crowds_xyxy) == crowds


@pytest.mark.parametrize(
    ("more", "licenses", "is_crowd"),
    [
        ({"segmentation": RUNS, "attributes": {"occluded": False}}, [], False),
        ({"segmentation": RUNS}, [{"name": "", "id": 0, "url": ""}], False),
        ({"segmentation": RUNS, "attributes": {"occluded": False}, "ignore": 1}, [], True),
        ({"attributes": {"occluded": False}}, [], True),
        ({"segmentation": RUNS}, [], True),
    ],
)
def test_iscrowd_on_run_lengths_is_a_crowd_unless_cvat_set_it(read, more, licenses, is_crowd):
    target = only_target(read(coco(iscrowd=1, **more) | {"licenses": licenses}))
    assert (len(target.crowds_xyxy), len(target.boxes_xyxy)) == (is_crowd, not is_crowd)


@pytest.mark.parametrize(("mask", "data", "is_crowd"), [(RING, {}, False), (SOLID, {"iscrowd": np.ones(1)}, True)])
def test_supervisions_mask_with_a_hole_is_a_thing_and_a_crowd_that_it_passed_on_stays(tmp_path, mask, data, is_crowd):
    photo = str(write_photo(tmp_path / "a.jpg"))
    found = supervision.Detections(np.array([BOX], dtype=float), mask[None], class_id=np.zeros(1, dtype=int), data=data)
    supervision.DetectionDataset(["cup"], [photo], {photo: found}).as_coco(annotations_path=str(tmp_path / "a.json"))
    target = only_target(dataset := read_dataset(tmp_path / "a.json", None))
    assert not dataset.left_out.counts
    (kept,) = target.crowd_masks if is_crowd else target.masks
    assert np.array_equal(kept.array(), mask)


def test_a_label_without_a_box_never_makes_its_photo_a_negative_of_a_boxed_class(convert):
    categories = [{"id": 1, "name": "cup"}, {"id": 2, "name": "empty"}]
    for category, names in ((2, ["a.jpg", "b.jpg"]), (1, ["a.jpg"])):
        out, said = convert(with_second_photo(coco(categories=categories), {"category_id": category}))
        assert [image["file_name"] for image in COCO(out).imgs.values()] == names and len(COCO(out).anns) == 1
        assert "without a box" in said and ("b.jpg" in said) == (category == 1)


def test_a_file_of_labels_alone_is_refused(read):
    with pytest.raises(PhraseboxError, match="no annotation has a bbox"):
        read(coco(bbox=[]))


def test_lvis_names_photos_by_address_and_knows_which_classes_were_looked_for(cli, tmp_path):
    content = coco(categories=[{"id": number, "name": f"thing {number}"} for number in (1, 2, 3, 4)])
    content["annotations"].append({"image_id": 1, "category_id": 3, "bbox": [1, 1, 5, 5]})
    image = {"id": 1, "width": 60, "height": 40, "coco_url": "http://images.example.org/val2017/7.jpg"}
    content["images"] = [image | {"neg_category_ids": [2], "not_exhaustive_category_ids": [3]}]
    source = write_files(tmp_path, {"annotations/lvis.json": content, "val2017/7.jpg": PHOTO}) / "annotations/lvis.json"
    (example,) = read_dataset(source, None).examples
    assert (example.photo, set(example.unchecked)) == (tmp_path / "val2017/7.jpg", {3, 4})
    assert "counts as absent" in cli("convert", source, "--format", "coco", "--out", tmp_path / "out").stderr
    assert len(COCO(tmp_path / "out").anns) == 2


@pytest.mark.parametrize("size", [(40, 60), (80, 120)])
def test_a_photo_that_was_turned_loses_its_boxes_and_a_squashed_one_is_named(convert, size):
    out, said = convert(with_second_photo(coco(size=size), width=50, height=50))
    assert [image["file_name"] for image in COCO(out).imgs.values()] == ["b.jpg"]
    assert "turned after their boxes were made (1, such as a.jpg)" in said and "squashed, such as b.jpg" in said


def test_in_our_own_file_a_stored_size_means_that_the_photo_was_turned_by_its_flag(read):
    with pytest.raises(PhraseboxError, match="replaced or turned"):
        read(coco(size=(40, 60)) | {"info": {"description": "Written by phrasebox"}}, SIDEWAYS)


@pytest.mark.parametrize("name", ["jsonl", "coco", "mdetr", "label-studio"])
@pytest.mark.parametrize(
    ("box", "is_kept"),
    [([36, 8, 54, 24], False), ([18, 8, 36, 24], False), ([12, 8, 21, 24], False), ([2, 2, 50, 38], True)],
)
def test_a_corrected_box_loses_its_old_mask_and_a_looser_one_keeps_it(cli, tmp_path, convert, name, box, is_kept):
    stored, _ = convert(coco(segmentation=RUNS), name)
    content, bbox = json.loads(stored.read_text()), [*box[:2], box[2] - box[0], box[3] - box[1]]
    if name == "jsonl":
        content["phrases"][0]["box"] = content["phrases"][0]["instances"][0]["box"] = box
    elif name == "label-studio":
        percents = (np.array(bbox) / [0.6, 0.4, 0.6, 0.4]).tolist()
        content[0]["predictions"][0]["result"][0]["value"] |= zip(("x", "y", "width", "height"), percents, strict=True)
    else:
        content["annotations"][0]["bbox"] = bbox
    out, said = convert(content)
    assert [(one["bbox"], "segmentation" in one) for one in COCO(out).anns.values()] == [(bbox, is_kept)]
    assert ("no longer lie in their boxes" in said) != is_kept


def test_the_mask_of_a_rectangle_that_was_deleted_or_moved_in_json_min_is_no_thing(convert):
    (written,) = json.loads(convert(coco(segmentation=RUNS), "label-studio")[0].read_text())
    rectangle, brush = written["predictions"][0]["result"]
    assert not COCO(convert([written | {"annotations": [{"result": [brush | {"parentID": ""}]}]}])[0]).anns
    sized = {"original_width": 60, "original_height": 40}
    regions = {"label": [rectangle["value"] | sized | {"x": 60}], "mask": [brush["value"] | sized]}
    assert [one["bbox"] for one in COCO(convert([written["data"] | regions])[0]).anns.values()] == [[36, 8, 18, 16]]


@pytest.mark.parametrize("seed", range(5))
def test_the_share_of_a_mask_in_a_box_equals_a_count_of_pixels(seed):
    rng = np.random.default_rng(seed)
    left, top, right, bottom = *rng.integers(-3, 20, 2), *rng.integers(20, 70, 2)
    for mask in (Mask.of(rng.random((40, 60)) < 0.3), Mask.of_polygons([rng.uniform(0, 40, 10)], (60, 40))):
        inside = mask.array()[max(top, 0) : bottom, max(left, 0) : right].sum()
        assert mask.share_inside([left, top, right, bottom]) == pytest.approx(inside / mask.array().sum())


def bitmask(pixels):
    buffer = io.BytesIO()
    Image.fromarray(np.dstack([np.zeros_like(pixels)] * 3 + [pixels]).astype(np.uint8) * 255).save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


VERTICES = [
    {"id": name, "prevPointId": before, "x": x, "y": y}
    for name, before, x, y in (("a", None, 20, 20), ("c", "b", 50, 60), ("b", "a", 50, 20), ("d", "c", 20, 60))
]


@pytest.mark.parametrize(
    ("value", "area"),
    [
        ({"imageDataURL": bitmask(RING), "bitmasklabels": ["cup"]}, RING.sum()),
        ({"vertices": VERTICES, "closed": True, "vectorlabels": ["cup"]}, SOLID.sum()),
        ({"x": 35, "y": 40, "radiusX": 15, "radiusY": 20, "ellipselabels": ["cup"]}, np.pi * 9 * 8),
    ],
    ids=["bitmask", "vector", "ellipse"],
)
def test_label_studios_other_shapes_are_masks(read, value, area):
    target = only_target(read([task("a.jpg", [value])]))
    assert target.boxes_xyxy == (tuple(BOX),) and target.masks[0].area == pytest.approx(area, rel=0.02)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"vertices": VERTICES, "closed": False, "vectorlabels": ["cup"]}, "open or curved"),
        (
            {"vertices": [one | {"isBezier": True} for one in VERTICES], "closed": True, "vectorlabels": ["cup"]},
            "curved",
        ),
        ({"cloud": [1, 2], "cloudlabels": ["cup"]}, "cloudlabels"),
        ({"x": 1, "y": 1, "width": 5, "height": 5}, "without a label"),
        ({"x": 1, "y": 1, "width": 0.3, "keypointlabels": ["cup"]}, "keypoints"),
    ],
)
def test_a_region_that_gives_no_thing_takes_its_task_along(read, value, cause):
    dataset = read([task("a.jpg"), task("b.jpg", [value])])
    assert [example.photo_id for example in dataset.examples] == ["a.jpg"]
    assert cause in str(dataset.left_out) and "b.jpg" in str(dataset.left_out)


def test_what_only_goes_with_a_rectangle_is_named_and_the_task_stays(read):
    place = {key: RECTANGLE[key] for key in ("x", "y", "width", "height")}
    results = [
        {"type": "rectangle", "value": place},
        {"type": "labels", "value": place | {"labels": ["cup"]}},
        {"type": "textarea", "value": place | {"text": ["chipped"]}},
        {"type": "keypointlabels", "value": {"x": 1, "y": 1, "width": 0.3, "keypointlabels": ["rim"]}},
        {"type": "choices", "value": {"choices": ["dark"]}},
    ]
    dataset = read([{"data": {"image": "a.jpg"}, "annotations": [{"result": results}]}])
    assert only_target(dataset).boxes_xyxy == (tuple(BOX),)
    assert list(dataset.left_out.counts) == [f"results of the type {one['type']!r}" for one in results[2:]]


def test_a_prediction_keeps_its_score_until_a_person_has_submitted_it(read):
    reviews = [{"result": [{"value": RECTANGLE, "score": 0.12}]}]
    assert only_target(read([{"data": {"image": "a.jpg"}, "predictions": reviews}])).scores == (0.12,)
    dataset = read([{"data": {"image": "a.jpg"}, "annotations": reviews}])
    assert only_target(dataset).scores == () and "scores" in str(dataset.left_out)


def test_refcoco_keeps_its_polygons(tmp_path):
    ref = {"ann_id": 1, "image_id": 1, "split": "val", "sentences": [{"sent": "left cup"}]}
    (write_files(tmp_path, {"instances.json": coco(segmentation=OUTLINE)}) / "refs(unc).p").write_bytes(
        pickle.dumps([ref])
    )
    assert np.array_equal(only_target(read_dataset(tmp_path, None)).masks[0].array(), SOLID)


def test_spaces_and_a_separate_accent_make_no_other_class(read):
    rectangles = [RECTANGLE | {"rectanglelabels": [name]} for name in ("crêpe", " cre\u0302pe ")]
    assert [category.name for category in read([task("a.jpg", rectangles)]).classes] == ["crêpe"]


def test_an_odvg_label_with_two_names_is_refused_with_both(read):
    instances = [{"bbox": BOX, "label": 0, "category": name} for name in ("cup", "mug")]
    with pytest.raises(PhraseboxError, match="line 1: the label 0 is 'mug' here, and 'cup' before"):
        read({"filename": "a.jpg", "detection": {"instances": instances}})
