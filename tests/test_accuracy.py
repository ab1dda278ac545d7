"""Floors on real data, so that a change which costs accuracy fails. docs/results.md has the figures themselves."""

import json
import re
import subprocess
import sys
from pathlib import Path


def test_the_shipped_model_beats_similarity_on_a_quarter_of_flickr_val(cli, samples, tmp_path):
    """Each floor lies under the whole sample's figure by about this part's interval."""
    flickr = samples / "flickr30k"
    for name in ("Sentences", "Annotations", "images"):
        (tmp_path / name).symlink_to(flickr / name)
    present = [name for name in (flickr / "val.txt").read_text().split() if (flickr / f"images/{name}.jpg").exists()]
    (tmp_path / "val.txt").write_text("\n".join(present[::4]))
    summary = json.loads(cli("evaluate", tmp_path, "--baseline", "similarity", "--json").stdout)
    assert summary["baseline"]["accuracy"]["value"] >= 72
    assert summary["accuracy"]["value"] >= 80
    assert summary["baseline"]["gain"]["low"] > 0
    assert summary["any_box_accuracy"]["value"] >= summary["baseline"]["any_box_accuracy"]["value"]
    absence = summary["absence"]
    assert min(absence["present_kept"]["value"], absence["plainly_absent_rejected"]["value"]) >= 91
    assert max(absence["calibration_error"], summary["score_calibration_error"]) < 0.05


def test_phrases_and_relations(samples):
    script = Path(__file__).parents[1] / "benchmarks/language.py"
    printed = subprocess.check_output([sys.executable, script, samples / "flickr30k"], text=True)
    given_spans, plain_text, phrases = map(float, re.findall(r"F1 ([\d.]+)", printed))
    assert min(given_spans, plain_text) >= 85
    assert phrases >= 92
