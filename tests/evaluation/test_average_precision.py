import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


@pytest.mark.parametrize("seed", range(4))
def test_ap_equals_pycocotools_with_crowds_ties_empty_photos_and_too_many_boxes(cli, tmp_path, seed):
    rng = np.random.default_rng(seed)
    images = [{"id": int(n), "file_name": f"{n}.jpg", "width": 200, "height": 200} for n in rng.permutation(8) + 1]
    truth, found = [], []
    for number in range(1, 40):
        place = {"image_id": int(rng.integers(1, 7)), "category_id": int(rng.choice([3, 5, 8]))}
        box = rng.uniform(10, 90, 4)
        truth.append(place | {"id": number, "bbox": list(box), "area": 1, "iscrowd": int(rng.random() < 0.15)})
        found += [place | {"bbox": list(abs(box + rng.normal(0, 4, 4)))} for _ in range(rng.integers(3))]
    found += [
        {
            "image_id": int(rng.choice([1, 8])),
            "category_id": int(rng.choice([3, 3, 9])),
            "bbox": list(rng.uniform(10, 90, 4)),
        }
        for _ in range(350)
    ]
    found = [box | {"score": round(rng.random() / (1 + (place > 45)), 1)} for place, box in enumerate(found)]
    categories = [{"id": number, "name": f"thing {number}"} for number in (3, 5, 8, 9)]
    (tmp_path / "truth.json").write_text(
        json.dumps({"info": {}, "images": images, "annotations": truth, "categories": categories})
    )
    (tmp_path / "found.json").write_text(json.dumps(found))
    ours = json.loads(
        cli("evaluate", tmp_path / "truth.json", "--predictions", tmp_path / "found.json", "--json").stdout
    )

    coco = COCO(tmp_path / "truth.json")
    theirs = COCOeval(coco, coco.loadRes(found), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert [ours[name]["value"] for name in ("ap", "ap50", "ap75")] == pytest.approx(100 * theirs.stats[:3], abs=1e-3)
    by_class = 100 * theirs.eval["precision"][:, :, :3, 0, 2].mean(axis=(0, 1))
    assert [figure["value"] for figure in ours["categories"].values()] == pytest.approx(by_class, abs=1e-3)
    assert 0 < ours["ap"]["low"] < ours["ap"]["value"] < ours["ap"]["high"]
