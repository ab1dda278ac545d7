"""What version 0.1 stored with its own default model, which is no longer shipped."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import phrasebox
from phrasebox.grounding import gate
from phrasebox.language.parser import parse_spans
from phrasebox.upgrade import upgraded_decision, warn_of_retired_model
from tests.support.helpers import CUP, overlap

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize(
    ("caption", "photos", "takes_detectors_box"),
    [("a cup", 299, True), ("a cup", 300, False), ("a cup falls", 4, True), ("a cup falls", 5, False)],
)
def test_a_model_without_a_gate_takes_the_detectors_box_for_a_rare_noun(caption, photos, takes_detectors_box):
    decision = upgraded_decision({"familiar": {"cup": photos}, "worn_weight": 0.5})
    phrase = {"proposal_boxes": np.array([[0, 0, 1, 1.0]]), "boxes": np.eye(4), "right_logits": np.arange(4.0)}
    features = gate.features(parse_spans(caption, [(0, 5)]), 0, phrase, 2, decision["familiar"])
    assert (features @ decision["gate"] < 0) == takes_detectors_box
    assert "worn_weight" not in decision


def test_a_folder_that_was_taught_from_graph_1_goes_on_with_graph_and_says_so(tmp_path, caplog, coffee):
    settings = shutil.copytree(RELEASED / "taught-1", tmp_path / "taught") / "model.json"
    header = json.loads(settings.read_text())
    header["settings"]["base"] = "graph-1"
    settings.write_text(json.dumps(header))
    warn_of_retired_model.cache_clear()
    model = phrasebox.load(settings.parent)
    assert "graph-1 is no longer shipped, so this goes on with graph" in caplog.text
    assert [one.name for one in model.classes] == [one["name"] for one in header["settings"]["classes"]]
    assert overlap(model.ground(coffee, "a cup").phrases[0].box, CUP) > 0.7
