"""Floors on real data, so that a change which costs accuracy fails. docs/results.md has the whole samples' figures."""

import re
import shutil
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import search_cases

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.evaluation.job import Job
from tests.support.drawn_parts import DISC, write_coco

# Beside each floor is the figure on a processor without VNNI. Others round int8 differently, which moves the whole of
# Flickr30k val by about 0.2, the small samples by up to 2 and a taught model's AP by up to 3. Changing a few pixels by
# one level does the same, and moves these parts by up to 0.5 on Flickr30k and 1.4 elsewhere. A floor allows about
# twice that.


def first_photos(dataset, count):
    return replace(dataset, examples=tuple(example for photo in dataset.by_photo()[:count] for example in photo))


def evaluate(model, dataset, baseline=None):
    job = Job(dataset, end_to_end=False, tile=False, threshold=None, max_photos=None)
    return job.evaluate(lambda: model, baseline and (lambda: baseline)).summary


def f1(figures):
    return statistics.harmonic_mean([figures["precision"].value, figures["recall"].value])


@pytest.fixture(scope="module")
def flickr30k(samples):
    """The first quarter of val. test_behaviour.py uses the same photos, so the scene store saves encoding them."""
    return first_photos(read_dataset(samples / "flickr30k", "val"), 62)


@pytest.fixture(scope="module")
def coco(samples):
    """The first quarter of train, for the same reason."""
    return first_photos(read_dataset(samples / "coco", "train"), 44)


def test_phrase_grounding_on_flickr30k(model, similarity, flickr30k):
    summary = evaluate(model, flickr30k, baseline=similarity)
    baseline, absence = summary["baseline"], summary["absence"]
    assert summary["accuracy"].value >= 83.6  # 84.8
    assert summary["any_box_accuracy"].value >= 84  # 85.3
    assert summary["recall"]["5"].value >= 91.6  # 92.6
    assert baseline["accuracy"].value >= 76.6  # 77.8
    assert baseline["gain"].low > 0
    assert absence["present_kept"].value >= 93.3  # 94.4
    assert absence["plainly_absent_rejected"].value >= 93.5  # 94.9
    assert absence["plausibly_absent_rejected"].value >= 80.5  # 84.1, of only 88
    assert max(absence["calibration_error"], summary["score_calibration_error"]) < 0.05


@pytest.mark.parametrize(("name", "floor"), [("refcoco", 78.5), ("refcoco+", 58.5)])  # 81.6 and 61.9
def test_referring_expressions(model, samples, name, floor):
    half = first_photos(read_dataset(samples / "refcoco" / name, "val"), 44)
    assert evaluate(model, half)["accuracy"].value >= floor


def test_detection_on_coco(model, coco):
    summary = evaluate(model, coco)
    assert summary["ap"].value >= 36.5  # 38.0
    assert summary["ap50"].value >= 58  # 60.5


@pytest.mark.weights
def test_the_model_without_flickr30k(samples, flickr30k, coco):
    model = phrasebox.load("graph-open")
    summary = evaluate(model, flickr30k)
    assert summary["accuracy"].value >= 79.8  # 81.0 with VNNI, as are the figures below
    assert summary["absence"]["present_kept"].value >= 90.8  # 92.0
    assert summary["absence"]["plainly_absent_rejected"].value >= 93.5  # 95.2
    half = first_photos(read_dataset(samples / "refcoco/refcoco", "val"), 44)
    assert evaluate(model, half)["accuracy"].value >= 78.5  # 81.6
    assert evaluate(model, coco)["ap"].value >= 37.5  # 39.5


def test_teaching_blood_cells_from_five_photos(model, samples, tmp_path):
    blood = samples / "domains/blood"
    train, val = (
        first_photos(read_dataset(blood / f"annotations/{name}.json", None, blood / "images"), count)
        for name, count in (("train10", 5), ("val", 8))
    )
    pairs = [
        (one.photo, {one.caption[slice(*target.span)]: target.boxes_xyxy for target in one.targets})
        for one in train.examples
    ]
    summary = evaluate(phrasebox.teach(pairs, out=tmp_path, model=model).model, val)
    assert summary["ap"].value >= 40.6  # 43.6
    assert summary["ap50"].value >= 77  # 80.2
    assert f1(summary["at_threshold"]["RBC"]) >= 67  # 71.5


@pytest.mark.weights
def test_a_released_taught_model(tmp_path):
    """It was taught on drawn photos, so it is scored on others of the kind."""
    unseen = read_dataset(write_coco(tmp_path, range(100, 104), [DISC]), None)
    summary = evaluate(phrasebox.load(Path(__file__).parent / "released/taught-1"), unseen)
    assert summary["ap"].value >= 86  # 88.9
    assert f1(summary["at_threshold"][DISC]) == 100


@pytest.mark.weights
def test_search_on_coco(cli, coco, tmp_path):
    """At `fast`, since indexing cannot use the scene store. The other floors hold the detector at `balanced`."""
    photos, cases = search_cases.condition_cases(coco)
    (tmp_path / "photos").mkdir()
    originals = {Path(shutil.copy(photo, tmp_path / "photos")).name: photo for photo in photos}
    assert cli("index", tmp_path / "photos", "--out", tmp_path / "index", "--speed", "fast").returncode == 0
    index = phrasebox.open_index(tmp_path / "index")
    hits = {case: [originals[hit.image] for hit in index.search(case.text)] for case in cases}
    precisions = [search_cases.average_precision(hits[case], case.answers) for case in cases if case.answers]
    assert 100 * statistics.mean(precisions) >= 64  # 67.2, over 45 queries of five kinds
    assert sum(not hits[case] for case in cases if not case.answers) >= 18  # 19 of 20 absent things get no hit


@pytest.mark.weights
def test_phrases_and_relations(samples, tmp_path):
    """Phrases are scored on the 1,000 captions of every fifth photo of val."""
    for name in ("Sentences", "Annotations", "images"):
        (tmp_path / name).symlink_to(samples / "flickr30k" / name)
    (tmp_path / "val.txt").write_text("\n".join((samples / "flickr30k/val.txt").read_text().split()[::5]))
    script = Path(__file__).parents[1] / "benchmarks/language.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path], text=True)
    given_spans, plain_text, phrases = map(float, re.findall(r"F1 ([\d.]+)", printed))
    assert given_spans >= 97  # 97.5
    assert plain_text >= 92  # 92.7
    assert phrases >= 96.2  # 96.6
