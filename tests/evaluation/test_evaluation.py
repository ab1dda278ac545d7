import json
import shutil

import numpy as np
import pytest
from scipy import optimize, special, stats

from phrasebox.evaluation.scoring import match_spans
from phrasebox.evaluation.statistics import calibration_error, fit_logistic, mean_with_interval
from phrasebox.outputs import locked
from tests.support.dataset_files import BOX, PHOTO, coco, write_files
from tests.support.helpers import CUP, HELMET, SAUCER, SPOON, example

ELSEWHERE = [0, 0, 30, 30]
# Of val's eight boxed phrases on these two photos, the merged box is first for 2, within five for 3, within ten for 4.
PREDICTIONS = [
    {
        "image": "C:\\photos\\coffee.JPG",
        "caption": "A cup stands on a red saucer in the foreground .",
        "width": 300,
        "height": 200,
        "phrases": [
            {"span": [2, 5], "box": [side / 2 for side in CUP]},
            {"span": [16, 28], "box": ELSEWHERE, "candidates": [{"box": [side / 2 for side in SAUCER]}]},
        ],
    },
    {
        "image": "coffee.jpg",
        "caption": "A spoon lies to the right of the cup in a cafe .",
        "phrases": [
            {"span": [0, 7], "box": SPOON},
            {"span": [29, 36], "box": ELSEWHERE, "candidates": [{"box": [0, 0, 9, 9]}] * 6 + [{"box": CUP}]},
        ],
    },
    {"image": "astronaut.jpg", "caption": "Space clothes", "phrases": [{"span": [0, 13], "box": HELMET}]},
]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_a_predictions_file_worked_by_hand_needs_no_photos(cli, flickr, tmp_path):
    bare = shutil.copytree(flickr, tmp_path / "bare", ignore=shutil.ignore_patterns("images"))
    file = write_lines(tmp_path / "theirs.jsonl", PREDICTIONS)
    summary = json.loads(cli("evaluate", bare, "--predictions", file, "--json").stdout)
    assert (summary["photos"], summary["photos_in_split"], summary["phrases"]) == (2, 3, 8)
    assert [summary["recall"][rank]["value"] for rank in ("1", "5", "10")] == [25, 37.5, 50]
    assert (summary["accuracy"]["value"], summary["any_box_accuracy"]["value"]) == (25, 37.5)
    categories = {name: (figure["value"], figure["count"]) for name, figure in summary["categories"].items()}
    assert categories == {"people": (0, 1), "clothing": (0, 3), "other": (40, 5)}
    assert (summary["errors"]["phrase not found"], summary["errors"]["ranked wrong"]) == (3, 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"phrases": [{"span": [0, 99], "box": None}]}, "line 2: span (0, 99)"),
        ({"phrases": [{"span": [0, 5], "box": [9, 9, 1, 1]}]}, "line 2: [9.0, 9.0, 1.0, 1.0] is not a box"),
        ({"phrases": [{"span": [0, 5]}]}, "line 2: 'box' is missing"),
        ({"main": 7}, "line 2: main is 7"),
        ({"format_version": 2}, "line 2: format version 2 needs a newer"),
    ],
)
def test_a_bad_record_is_refused_by_file_and_line(cli, flickr, tmp_path, change, cause):
    file = write_lines(tmp_path / "theirs.jsonl", [PREDICTIONS[0], PREDICTIONS[1] | change])
    result = cli("evaluate", flickr, "--predictions", file)
    assert result.returncode == 2
    assert f"theirs.jsonl, {cause}" in result.stderr


@pytest.mark.weights
def test_a_model_on_squashed_and_damaged_photos_and_its_saved_predictions(cli, flickr, tmp_path):
    copy = shutil.copytree(flickr, tmp_path / "copy")
    example("coffee").resize((224, 224)).save(copy / "images/coffee.jpg", quality=95)
    (copy / "images/astronaut.jpg").write_text("not a photo")
    file = tmp_path / "ours.jsonl"
    result = cli("evaluate", copy, "--json", "--save-predictions", file)
    summary = json.loads(result.stdout)
    assert "Skipped 1 photos" in result.stderr
    assert (summary["photos"], summary["phrases"]) == (1, 4)
    assert summary["accuracy"]["value"] >= 75  # Boxes left in the small copy's frame would all be wrong.
    again = json.loads(cli("evaluate", copy, "--json", "--end-to-end", "--baseline", file).stdout)
    assert (again["baseline"]["accuracy"], again["baseline"]["gain"]["value"]) == (summary["accuracy"], 0)


def test_a_caption_stays_text_in_the_report(cli, flickr, tmp_path):
    copy = shutil.copytree(flickr, tmp_path / "copy")
    (copy / "Sentences/cat.txt").write_text("[/EN#1/animals <b>cat] <script>alert(1)</script>")
    record = {
        "image": "cat",
        "caption": "<b>cat <script>alert(1)</script>",
        "phrases": [{"span": [0, 6], "box": ELSEWHERE}],
    }
    file = write_lines(tmp_path / "theirs.jsonl", [record])
    cli("evaluate", copy, "--split", "cat", "--predictions", file, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<mark>&lt;b&gt;cat</mark> &lt;script&gt;" in page
    assert "<script" not in page


def test_spans_match_one_to_one_at_half_overlap():
    assert match_spans([(0, 10), (0, 9), (20, 30), (40, 50)], [(0, 9), (25, 30), (46, 50)]) == {1: 0, 2: 1}


def test_the_interval_resamples_photos_as_scipy_does():
    rng = np.random.default_rng(0)
    values = rng.random((150, 8)) < rng.random((150, 1))
    figure = mean_with_interval(values.ravel(), np.repeat(np.arange(150), 8).astype(str))
    expected = stats.bootstrap([100 * values.mean(axis=1)], np.mean, method="percentile", rng=rng).confidence_interval
    assert (figure.low, figure.high) == pytest.approx(expected, abs=0.5)


def test_calibration_error_worked_example():
    assert calibration_error(np.array([0.9, 0.9, 0.2, 0.2]), np.array([1, 0, 0, 0])) == pytest.approx(0.3)


def test_platt_scaling_agrees_with_a_general_optimiser():
    rng = np.random.default_rng(0)
    logits = rng.normal(-3, 2, 5000)
    truth = rng.random(5000) < special.expit(1.5 * logits + 4)
    best = optimize.minimize(lambda p: np.logaddexp(0, (1 - 2 * truth) * (p[0] * logits + p[1])).mean(), [1, 0])
    assert fit_logistic(logits, truth) == pytest.approx(best.x, rel=0.03)


def test_precision_and_recall_of_each_class_worked_by_hand(cli, tmp_path):
    truth = coco(categories=[{"id": 1, "name": "cup"}, {"id": 2, "name": "spoon"}, {"id": 3, "name": "fork"}])
    truth["images"] = [{"id": n, "file_name": f"{n}.jpg", "width": 60, "height": 40} for n in range(4)]
    truth["annotations"] = [{"image_id": n, "category_id": 1, "bbox": BOX} for n in range(4)]
    # Of four cups, two are found from 0.25 up, and one of them twice. The spoon is not there.
    found = [(0, 1, 0.9), (0, 1, 0.8), (1, 1, 0.25), (2, 1, 0.2), (3, 2, 0.6)]
    theirs = [
        {"image_id": photo, "category_id": category, "bbox": BOX, "score": score} for photo, category, score in found
    ]
    write_files(tmp_path, {"truth.json": truth, "theirs.json": theirs})
    command = ["evaluate", tmp_path / "truth.json", "--predictions", tmp_path / "theirs.json"]

    def figures(*options):
        classes = json.loads(cli(*command, "--json", *options).stdout)["at_threshold"]
        return {
            name: [part[key] and round(part[key]["value"]) for key in ("precision", "recall")]
            for name, part in classes.items()
        }

    assert figures() == {"cup": [67, 50], "spoon": [0, None]}
    assert figures("--threshold", 0.1)["cup"] == [75, 75]
    assert figures("--max-photos", 2) == {"cup": [50, 50]}  # Photos 0 and 2.
    assert "Precision" in cli(*command).stdout


@pytest.mark.weights
def test_max_photos_counts_the_photos_that_are_there(cli, tmp_path):
    truth = coco()
    truth["images"] = [{"id": n, "file_name": f"{n}.jpg", "width": 60, "height": 40} for n in range(4)]
    write_files(tmp_path, {"truth.json": truth, "1.jpg": PHOTO, "2.jpg": PHOTO, "3.jpg": PHOTO})
    summary = json.loads(cli("evaluate", tmp_path, "--max-photos", 2, "--json", "--speed", "fast").stdout)
    assert (summary["photos"], summary["photos_in_split"]) == (2, 4)


def test_only_a_report_of_ours_is_replaced_unasked(cli, tmp_path):
    theirs = [
        {"image_id": coco()["images"][0]["id"], "category_id": coco()["categories"][0]["id"], "bbox": BOX, "score": 1}
    ]
    write_files(tmp_path, {"truth.json": coco(), "theirs.json": theirs, "page.html": "mine", "labels.jsonl": "mine"})
    evaluate, page = ["evaluate", tmp_path / "truth.json"], tmp_path / "page.html"
    report = [*evaluate, "--predictions", tmp_path / "theirs.json", "--report", page]
    for command in (report, [*evaluate, "--save-predictions", tmp_path / "labels.jsonl"]):
        assert "--overwrite" in cli(*command).stderr and command[-1].read_text() == "mine"
    assert [cli(*report, *options).returncode for options in (["--overwrite"], [])] == [0, 0]
    with locked(page):
        assert "another phrasebox" in cli(*report).stderr


def test_a_detection_is_not_wrong_where_nobody_has_looked_for_its_class(cli, tmp_path):
    truth = coco(bbox=BOX)
    image = truth["images"][0] | {"neg_category_ids": [], "not_exhaustive_category_ids": []}
    truth["images"] = [
        image,
        image | {"id": 2, "file_name": "b.jpg"},
        image | {"id": 3, "file_name": "c.jpg", "neg_category_ids": [1]},
    ]
    theirs = [{"image_id": photo, "category_id": 1, "bbox": BOX, "score": 0.9} for photo in (1, 2, 3)]
    write_files(tmp_path, {"truth.json": truth, "theirs.json": theirs})
    printed = cli("evaluate", tmp_path / "truth.json", "--predictions", tmp_path / "theirs.json", "--json").stdout
    assert json.loads(printed)["at_threshold"]["cup"]["precision"]["value"] == 50  # Right on 1, and wrong on 3.


def test_results_for_our_coco_file_go_by_its_category_ids(cli, tmp_path):
    write_files(
        tmp_path,
        {
            "zero.json": coco(categories=[{"id": 0, "name": "cup"}, {"id": 1, "name": "fork"}], category_id=0),
            "a.jpg": PHOTO,
        },
    )
    cli("convert", tmp_path / "zero.json", "--format", "coco", "--out", ours := tmp_path / "ours.json")
    write_files(tmp_path, {"theirs.json": [one | {"score": 1} for one in json.loads(ours.read_text())["annotations"]]})
    assert (
        json.loads(cli("evaluate", ours, "--predictions", tmp_path / "theirs.json", "--json").stdout)["ap"]["value"]
        == 100
    )
