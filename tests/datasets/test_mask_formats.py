"""Masks in data sets, in exports and in `evaluate`, against pycocotools, supervision and Label Studio's own code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import supervision
from label_studio_sdk.converter import brush
from label_studio_sdk.label_interface import LabelInterface
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from phrasebox import Grounding, PhraseboxError
from phrasebox.datasets.formats import read_dataset
from tests.support.dataset_files import write_files, write_photo

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")
WIDTH, HEIGHT = 240, 160
RING, PARTS, EMPTY = np.zeros((3, HEIGHT, WIDTH), dtype=bool)
RING[np.abs(np.hypot(*np.ogrid[-80:80, -70:170]) - 45) < 20] = True
PARTS[:70, 150:], PARTS[100:, 170:230] = True, True
BOXES = [[5, 15, 135, 145], [150, 0, 240, 160], [10, 10, 20, 20]]
TRIANGLE = [20.5, 10.25, 200, 30, 90, 150]


def runs(pixels):
    encoded = coco_mask.encode(np.asfortranarray(pixels, dtype=np.uint8))
    return encoded | {"counts": encoded["counts"].decode()}


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def masks_in(path):
    (example,) = read_dataset(path, None).examples
    return [mask and mask.array() for target in example.targets for mask in target.masks]


def same(first, second):
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def coco_file(folder, *annotations, orientation=1, size=(WIDTH, HEIGHT)):
    write_photo(folder / "a.jpg", size, orientation)
    marked = [{"id": n, "image_id": 1, "category_id": 1, "iscrowd": 0} | one for n, one in enumerate(annotations, 1)]
    images = [{"id": 1, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT}]
    write_files(folder, {"a.json": {"images": images, "annotations": marked, "categories": [{"id": 1, "name": "cup"}]}})
    return folder / "a.json"


@pytest.fixture(params=["classes", "caption"])
def results(tmp_path, request):
    """A result with a hole, two parts, and an empty mask."""
    noise = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.png")
    instances = [{"box": box, "mask": runs(mask)} for box, mask in zip(BOXES, (RING, PARTS, EMPTY), strict=True)]
    phrase = {"span": [0, 3], "box": [5, 0, 240, 160], "instances": instances}
    phrase |= {"class_id": 4} if request.param == "classes" else {}
    line = {"image": "a.png", "width": WIDTH, "height": HEIGHT, "caption": "cup", "phrases": [phrase]}
    (tmp_path / "results.jsonl").write_text(json.dumps(line))
    return tmp_path / "results.jsonl"


@pytest.fixture
def convert(cli, tmp_path):
    def run(source, name, *options, says=""):
        out = tmp_path / "out" / f"{source.stem}-{name}"
        result = cli("convert", source, "--format", name, "--out", out, *options)
        assert result.returncode == 0 and says in result.stderr, result.stderr
        return out

    return run


@pytest.mark.parametrize("name", ["jsonl", "coco", "mdetr", "label-studio"])
def test_holes_parts_and_an_empty_mask_survive_exactly(results, convert, name):
    assert same(masks_in(convert(convert(results, name), "jsonl")), [RING, PARTS, EMPTY])


def test_pycocotools_and_supervision_read_coco(results, convert):
    coco = COCO(out := convert(results, "coco"))
    assert same([coco.annToMask(one) for one in coco.anns.values()], [RING, PARTS, EMPTY])
    assert [one["area"] for one in coco.anns.values()] == [RING.sum(), PARTS.sum(), 0]
    ((_, _, found),) = supervision.DetectionDataset.from_coco(str(results.parent), str(out), force_masks=True)
    assert same(found.mask, [RING, PARTS, EMPTY])


def test_yolo_has_one_polygon_for_each_mask_that_is_not_empty(results, convert):
    out = convert(results, "yolo", says="1 mask is empty")
    assert same(masks_in(out), [RING, PARTS])
    ((_, _, found),) = supervision.DetectionDataset.from_yolo(
        str(out / "images"), str(out / "labels"), str(out / "data.yaml"), force_masks=True
    )
    # OpenCV fills a polygon's outline too.
    assert overlap(found.mask[0], RING) > 0.95 and overlap(found.mask[1], PARTS) > 0.95
    assert not found.mask[0][80, 70] and not found.mask[1][85, 200]


def test_label_studio_takes_the_task_and_decodes_its_brushes(results, convert):
    (task,) = json.loads((out := convert(results, "label-studio")).read_text())
    regions = task["predictions"][0]["result"]
    canvases = [brush.decode_rle(one["value"]["rle"]) for one in regions if one["type"] == "brushlabels"]
    assert same([canvas.reshape(HEIGHT, WIDTH, 4)[..., 3] > 0 for canvas in canvases], [RING, PARTS, EMPTY])
    assert LabelInterface(Path(f"{out}.xml").read_text()).validate_prediction(task["predictions"][0])


def test_a_reviewers_brush_goes_with_the_rectangle_around_it_and_a_polygon_stands_alone(tmp_path):
    write_photo(tmp_path / "a.jpg", (WIDTH, HEIGHT))
    sized = {"original_width": WIDTH, "original_height": HEIGHT}
    values = [
        {"x": 60, "y": 0, "width": 40, "height": 100, "rectanglelabels": ["cup"]},
        {"x": 0, "y": 0, "width": 60, "height": 100, "rectanglelabels": ["cup"]},
        {"rle": brush.mask2rle(255 * RING.astype(np.uint8)), "brushlabels": ["cup"]},
        {"points": [[0, 0], [10, 0], [10, 50], [0, 50]], "polygonlabels": ["spoon"]},
    ]
    write_files(tmp_path, {"min.json": [{"id": 1, "image": "a.jpg", "label": [sized | one for one in values]}]})
    cups, spoons = read_dataset(tmp_path / "min.json", None).examples[0].targets
    assert cups.boxes_xyxy == ((144, 0, 240, 160), (0, 0, 144, 160)) and cups.masks[0] is None
    assert np.array_equal(cups.masks[1].array(), RING)
    assert (spoons.boxes_xyxy, spoons.masks[0].area) == (((0, 0, 24, 80),), 24 * 80)


def test_polygons_stay_polygons_through_yolo_and_a_crowd_keeps_its_mask(tmp_path, convert):
    crowd = {"iscrowd": 1, "segmentation": {"size": [HEIGHT, WIDTH], "counts": [0, HEIGHT, HEIGHT * (WIDTH - 1)]}}
    source = coco_file(tmp_path, {"bbox": [20, 10, 180, 140], "segmentation": [TRIANGLE]}, crowd)
    thing, crowd = COCO(convert(source, "coco")).anns.values()
    assert thing["segmentation"] == [TRIANGLE] and (crowd["area"], crowd["bbox"]) == (HEIGHT, [0, 0, 1, HEIGHT])
    (again,) = COCO(convert(convert(source, "yolo"), "coco")).anns.values()
    assert again["segmentation"] == [TRIANGLE]


def test_yolo_never_mixes_boxes_with_polygons(tmp_path, convert):
    source = coco_file(tmp_path, {"segmentation": [TRIANGLE]}, {"bbox": [24, 16, 96, 64], "segmentation": []})
    out = convert(source, "yolo", says="1 box has no mask")
    line = (out / "labels/a.txt").read_text().splitlines()[1]
    assert list(map(float, line.split())) == [0, 0.1, 0.1, 0.5, 0.1, 0.5, 0.5, 0.1, 0.5]
    shutil.rmtree(out)
    assert len((convert(source, "yolo", "--no-masks") / "labels/a.txt").read_text().split()) == 2 * 5


@pytest.mark.parametrize("name", ["voc", "odvg", "csv"])
def test_a_format_without_masks_says_so(results, convert, name):
    convert(results, name, says="no place for masks")


@pytest.mark.parametrize("bad", [[[1, 2, 3, 4, 5]], {"size": [4, 4], "counts": [16]}, {"counts": "?"}, "ring"])
def test_a_mask_that_cannot_be_read_is_named_and_its_box_is_kept(tmp_path, convert, bad):
    out = convert(coco_file(tmp_path, {"bbox": [1, 2, 3, 4], "segmentation": bad}), "coco", says="image 1")
    assert [(one["bbox"], "segmentation" in one) for one in COCO(out).anns.values()] == [([1, 2, 3, 4], False)]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_masks_on_stored_pixels_are_turned_upright_with_them(tmp_path, orientation):
    marks = [{"segmentation": runs(PARTS)}, {"segmentation": [[150, 0, 240, 0, 240, 70, 150, 70]]}]
    source = coco_file(tmp_path, *marks, orientation=orientation, size=(HEIGHT, WIDTH))
    corner = PARTS & (np.arange(HEIGHT) < 70)[:, None]
    stored = [Image.fromarray(mask) for mask in (PARTS, corner)]
    for image in stored:
        image.getexif()[0x0112] = orientation
    assert same(masks_in(source), [np.asarray(ImageOps.exif_transpose(image)) for image in stored])


def test_masks_follow_a_photo_that_is_a_larger_copy(tmp_path, convert):
    source = coco_file(tmp_path, {"segmentation": runs(RING)}, {"segmentation": [TRIANGLE]}, size=(480, 320))
    ring, triangle = COCO(convert(source, "coco")).anns.values()
    assert ring["segmentation"] == runs(RING.repeat(2, 0).repeat(2, 1))
    assert triangle["segmentation"] == [[2 * value for value in TRIANGLE]]


def test_a_cut_out_holds_the_things_pixels_and_no_others(results, convert):
    out, photo = convert(results, "cutouts", says="1 mask is empty"), np.asarray(Image.open(results.with_name("a.png")))
    assert sorted(path.name for path in (out / "cup").iterdir()) == ["a-2.png", "a.png"]
    expected = np.dstack([photo, np.full_like(RING, 255, dtype=np.uint8)]) * RING[..., None]
    assert np.array_equal(Image.open(out / "cup/a.png"), expected[16:145, 6:135])


def test_blurring_hides_each_whole_box_whatever_its_mask_and_leaves_the_rest(results, convert):
    paths = results.with_name("a.png"), convert(results, "blurred") / "a.png"
    before, after = (np.asarray(Image.open(path)).astype(int) for path in paths)
    assert all(after[top:bottom, left:right].std() == 0 for left, top, right, bottom in BOXES)
    assert np.array_equal(after[152:, :40], before[152:, :40])


@pytest.mark.parametrize("name", ["con", "NUL", "com1"])
def test_a_class_with_the_name_of_a_windows_device_gets_another_folder(convert, tmp_path, name):
    source = coco_file(tmp_path, {"bbox": [5, 15, 130, 130], "segmentation": runs(RING)})
    source.write_text(source.read_text().replace('"cup"', f'"{name}"'))
    (piece,) = convert(source, "cutouts").glob("*/*.png")
    assert piece.parent.name == f"{name}_"


def test_cut_outs_of_boxes_alone_are_refused(cli, tmp_path):
    result = cli("convert", coco_file(tmp_path, {"bbox": [1, 2, 3, 4]}), "--format", "cutouts", "--out", tmp_path / "o")
    assert result.returncode == 2 and "--masks" in result.stderr and not (tmp_path / "o").exists()


def test_a_stored_result_with_masks_opens_whole_and_one_of_another_size_is_refused():
    fields = json.loads((Path(__file__).parents[1] / "released/masks-1.json").read_text())
    result = Grounding.from_dict(fields)
    assert result.to_dict() == fields
    assert result.phrases[0].instances[0].mask.astype(int).tolist() == [[1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 1, 0]]
    assert result.phrases[0].mask.sum() == 9 and result.to_supervision().mask.sum(axis=(1, 2)).tolist() == [8, 1]
    with pytest.raises(PhraseboxError, match="a mask is 4×3, and the photo 8×3"):
        Grounding.from_dict(fields | {"width": 8})


@pytest.mark.parametrize("seed", range(3))
def test_mask_ap_equals_pycocotools_with_crowds_ties_and_empty_masks(cli, tmp_path, seed):
    rng = np.random.default_rng(seed)
    images = [{"id": number, "file_name": f"{number}.jpg", "width": 90, "height": 70} for number in range(1, 7)]
    truth, found = [], []
    for number in range(1, 40):
        place = {"image_id": int(rng.integers(1, 6)), "category_id": int(rng.choice([3, 5]))}
        angles = np.sort(rng.uniform(0, 2 * np.pi, 7))
        corners = rng.uniform(10, 70, 2) + rng.uniform(8, 25, (7, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        drawn = {"segmentation": [corners.ravel().tolist()], "iscrowd": int(rng.random() < 0.15)}
        truth.append(place | drawn | {"id": number, "bbox": [0, 0, 9, 9], "area": 1})
        for _ in range(rng.integers(4)):
            (moved,) = coco_mask.frPyObjects([(corners + rng.normal(0, 1.5, (7, 2))).ravel().tolist()], 70, 90)
            pixels = coco_mask.decode(moved) * (rng.random() > 0.1)
            found.append(place | {"segmentation": runs(pixels), "score": round(rng.random(), 1)})
    categories = [{"id": number, "name": f"thing {number}"} for number in (3, 5)]
    content = {"info": {}, "images": images, "annotations": truth, "categories": categories}
    write_files(tmp_path, {"truth.json": content, "found.json": found})
    arguments = ["evaluate", tmp_path / "truth.json", "--predictions", tmp_path / "found.json"]
    ours = json.loads(cli(*arguments, "--json").stdout)
    assert f"{ours['mask_ap']['value']:.1f}" in cli(*arguments).stdout.partition("Mask AP")[2][:30]

    coco = COCO(tmp_path / "truth.json")
    theirs = COCOeval(coco, coco.loadRes(found), "segm")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    figures = [ours[name]["value"] for name in ("mask_ap", "mask_ap50", "mask_ap75")]
    assert figures == pytest.approx(100 * theirs.stats[:3], abs=1e-3) and 5 < figures[0] < 80


def test_mask_ap_is_refused_for_data_without_masks(cli, tmp_path):
    result = cli("evaluate", coco_file(tmp_path, {"bbox": [1, 2, 3, 4]}), "--masks")
    assert result.returncode == 2 and "a mask for every thing" in result.stderr
