"""Our exports as supervision and pycocotools load them, and theirs as we do: the same boxes and masks."""

import numpy as np
import pytest
import supervision
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from phrasebox.datasets.formats import read_dataset
from tests.support.dataset_files import write_files, write_photo

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")
WIDTH, HEIGHT = 320, 240
NAMES = ["cup", "ring", "tea spoon"]
FORMATS = ["coco", "yolo", "voc", "labelme"]
# A format with polygons alone is filled by OpenCV with its outline, and by COCO's rule without.
LEAST_IOU = {"coco": 1, "yolo": 0.93, "voc": 0.93, "labelme": 0.93}


@pytest.fixture(params=[False, True], ids=["boxes", "masks"])
def truth(request, tmp_path):
    """A disc, a ring and a thing in two parts on one photo, and a photo with nothing."""
    xs, ys = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
    parts = ((xs >= 200) & (xs < 300)) & (((ys >= 10) & (ys < 70)) | (ys >= 180))
    masks = np.array([np.hypot(xs - 60, ys - 55) < 50, np.abs(np.hypot(xs - 120, ys - 160) - 45) < 25, parts])
    boxes_xyxy = np.array([coco_mask.toBbox(runs(mask)) for mask in masks])
    boxes_xyxy[:, 2:] += boxes_xyxy[:, :2]
    found = supervision.Detections(boxes_xyxy, masks if request.param else None, class_id=np.arange(3))
    paths = [str(write_photo(tmp_path / "photos" / name, (WIDTH, HEIGHT))) for name in ("a.jpg", "b.jpg")]
    return supervision.DetectionDataset(NAMES, paths, {paths[0]: found, paths[1]: supervision.Detections.empty()})


def runs(mask):
    encoded = coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8))
    return encoded | {"counts": encoded["counts"].decode()}


def check(truth, boxes_xyxy, masks, least_iou, pixels=0.01):
    true = truth[0][2]
    np.testing.assert_allclose(boxes_xyxy, true.xyxy, atol=pixels)
    if true.mask is not None:
        masks = np.array(masks, dtype=bool)
        assert ((masks & true.mask).sum(axis=(1, 2)) / (masks | true.mask).sum(axis=(1, 2))).min() >= least_iou
        assert not masks[1, 160, 120]


@pytest.mark.parametrize("name", FORMATS)
def test_they_load_ours(cli, tmp_path, truth, name):
    true, out, photos = truth[0][2], tmp_path / "out", tmp_path / "photos"
    marked = [
        {"image_id": 1, "category_id": int(index), "bbox": [*box[:2], *(box[2:] - box[:2])]}
        | ({} if mask is None else {"segmentation": runs(mask)})
        for box, mask, _, index, *_ in true
    ]
    images = [{"id": n, "file_name": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT} for n, stem in enumerate("ab", 1)]
    categories = [{"id": number, "name": name} for number, name in enumerate(NAMES)]
    write_files(photos, {"in.json": {"images": images, "annotations": marked, "categories": categories}})
    assert cli("convert", photos / "in.json", "--format", name, "--out", out).returncode == 0
    load, paths = {
        "coco": (supervision.DetectionDataset.from_coco, (photos, out)),
        "yolo": (supervision.DetectionDataset.from_yolo, (out / "images", out / "labels", out / "data.yaml")),
        "voc": (supervision.DetectionDataset.from_pascal_voc, (out / "JPEGImages", out / "Annotations")),
        "labelme": (supervision.DetectionDataset.from_labelme, (out, out)),
    }[name]
    loaded = load(*map(str, paths), force_masks=true.mask is not None)
    found, nothing = (loaded.annotations[path] for path in sorted(loaded.image_paths))
    assert ([loaded.classes[index] for index in found.class_id], len(nothing)) == (NAMES, 0)
    if name == "voc":  # We write no masks there.
        np.testing.assert_allclose(found.xyxy, true.xyxy)
    else:
        check(truth, found.xyxy, found.mask, LEAST_IOU[name])
    if name == "coco":
        coco = COCO(out)
        boxes_xywh = np.array([one["bbox"] for one in coco.anns.values()])
        boxes_xyxy = np.hstack([boxes_xywh[:, :2], boxes_xywh[:, :2] + boxes_xywh[:, 2:]])
        check(truth, boxes_xyxy, true.mask is not None and list(map(coco.annToMask, coco.anns.values())), 1)


@pytest.mark.parametrize("name", FORMATS)
def test_we_load_theirs(tmp_path, caplog, truth, name):
    out = tmp_path / "out"
    save, paths = {
        "coco": (truth.as_coco, (out, out / "_annotations.coco.json")),
        "yolo": (truth.as_yolo, (out / "images", out / "labels", out / "data.yaml")),
        "voc": (truth.as_pascal_voc, (out / "JPEGImages", out / "Annotations")),
        "labelme": (truth.as_labelme, (out, out)),
    }[name]
    save(*map(str, paths))
    dataset = read_dataset(out, None)
    found, nothing = (example.targets for example in dataset.examples)
    assert ([category.name for category in dataset.classes], nothing) == (NAMES, ())
    assert name == "coco" or not caplog.messages  # Its COCO file has a licence, which we do not keep.
    boxes_xyxy = [box for target in found for box in target.boxes_xyxy]
    masks = [mask.array() for target in found for mask in target.masks]
    # Its polygons run through the outermost pixels' indices, so they end one pixel short of the box.
    check(truth, boxes_xyxy, masks, 0.93, pixels=1.01 if masks and name in ("yolo", "labelme") else 0.01)
