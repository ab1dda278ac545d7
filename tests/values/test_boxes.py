"""The geometry of boxes, against supervision's."""

import numpy as np
import pytest
import supervision

from phrasebox.values.nms import nms_indices


@pytest.mark.parametrize("limit", [1, 5, 40, 1000])
def test_suppression_keeps_the_boxes_that_supervision_keeps(limit):
    rng = np.random.default_rng(0)
    corners, scores = rng.uniform(0, 100, (300, 2)), rng.random(300)
    boxes_xyxy = np.hstack([corners, corners + rng.uniform(20, 50, (300, 2))])
    detections = supervision.Detections(boxes_xyxy, confidence=scores, data={"index": np.arange(300)})
    theirs = sorted(detections.with_nms(0.5, class_agnostic=True).data["index"], key=lambda index: -scores[index])
    assert 40 < len(theirs) < 200
    assert nms_indices(boxes_xyxy, scores, 0.5, limit).tolist() == theirs[:limit]
