"""Sorting a data set by where the model and its labels disagree."""

import json

import pytest
from label_check import files_of, measure

from phrasebox.review.disagreements import disagreements
from phrasebox.review.records import ClassBox, Decisions, KeptBox, Suggestion
from tests.support.browsing import Keys, expect, needs_chromium, on_each_device, visit
from tests.support.hands import stored
from tests.support.helpers import overlap
from tests.support.reviewing import (
    CLASS_IDS,
    board,
    decide,
    finished_job,
    record,
    reviewed,
    write_coco,
    write_photos,
)

HERE, THERE, ELSEWHERE = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)
LACKS_A_CUP, CALLS_THE_CAT_A_CUP = 4, 7


def test_a_worked_example():
    labels = Decisions((KeptBox(1, HERE), KeptBox(1, THERE)), crowds=(ClassBox(1, (55, 0, 99, 99)),))
    predicted = [
        Suggestion(1, HERE, 0.89),
        Suggestion(1, THERE, 0.01),
        Suggestion(2, THERE, 0.71),  # The odds against its label are 1/9 × 0.72 / 0.02 = 4.
        Suggestion(1, ELSEWHERE, 0.8),
        Suggestion(2, ELSEWHERE, 0.7),
        Suggestion(1, (60, 0, 70, 10), 0.9),
    ]
    found = [(one.box, one.class_id, one.model_class_id, one.score) for one in disagreements(labels, predicted)]
    assert found == [(THERE, 1, 2, 0.8), (ELSEWHERE, 1, None, 0.64)]


def test_two_labels_on_one_spot_do_not_accuse_each_other():
    predicted = [Suggestion(1, HERE, 0.9), Suggestion(2, HERE, 0.1)]
    assert disagreements(Decisions((KeptBox(1, HERE), KeptBox(2, HERE))), predicted) == []


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    path = write_coco(folder / "labels.json", write_photos(folder / "photos", 8), range(1, 9))
    coco = json.loads(path.read_text())
    coco["annotations"][3 * CALLS_THE_CAT_A_CUP - 1]["category_id"] = CLASS_IDS["cup"]
    del coco["annotations"][3 * (LACKS_A_CUP - 1)]
    path.write_text(json.dumps(coco))
    return path


@pytest.mark.weights
def test_faults_come_first_until_they_are_mended_and_a_check_changes_no_label(source, tmp_path):
    with reviewed(source, tmp_path, speed="balanced") as client:
        before = [record(client, photo_id)["decisions"] for photo_id in range(1, 9)]
        finished_job(client, "v1/check")
        assert [record(client, photo_id)["decisions"] for photo_id in range(1, 9)] == before
    with reviewed(source, tmp_path, speed="balanced") as client:
        state = client.get("v1/project").json()
        assert (state["is_checked"], state["counts"]["disputed"], state["lesson"]) == (True, 2, None)
        assert set(client.get("v1/photos?order=disagreement").json()[:2]) == {LACKS_A_CUP, CALLS_THE_CAT_A_CUP}
        truth = board(CALLS_THE_CAT_A_CUP)[1]
        decide(client, CALLS_THE_CAT_A_CUP, [(CLASS_IDS[name], box) for name in truth for box in truth[name]])
        assert client.get("v1/photos?order=disagreement").json()[0] == LACKS_A_CUP
        assert client.get("v1/project").json()["counts"]["disputed"] == 1


@pytest.mark.weights
def test_a_project_without_labels_cannot_be_checked(client):
    assert "labelled or reviewed" in client.post("v1/check").json()["detail"]


@needs_chromium
@pytest.mark.weights
@on_each_device
def test_a_data_set_is_confirmed_checked_and_mended_by_keys_alone(browser, source, tmp_path, device):
    with reviewed(source, tmp_path, speed="balanced") as client, visit(browser, client.base_url, device) as page:
        keys = Keys(page)
        keys.use("Confirm all…", key="Shift+Tab")
        keys.use("Mark as reviewed")
        expect(page.locator("#counts")).to_have_text("8 of 8 reviewed")
        keys.use("Check labels")
        expect(page.locator("#job")).to_contain_text("doubts 2 of 8 photos", timeout=120_000)
        first = client.get("v1/photos?order=disagreement").json()[0]
        expect(page.locator("#grid .card").first).to_have_attribute("data-photo", str(first))
        keys.reach(page.locator("#grid .card").first, "Shift+Tab")
        for photo_id in (first, LACKS_A_CUP + CALLS_THE_CAT_A_CUP - first):
            keys.press("Enter")
            expect(page.locator("#photo-name")).to_have_text(f"0{photo_id}.jpg")
            expect(page.locator("#hint")).to_contain_text("missing" if photo_id == LACKS_A_CUP else "wrong")
            keys.press(*"jajaja")
            boxes = stored(page, client, photo_id)
            assert len(boxes) == 3
            for name, things in board(photo_id)[1].items():
                its = [one["box"] for one in boxes if one["class_id"] == CLASS_IDS[name]]
                assert all(any(overlap(box, thing) > 0.5 for box in its) for thing in things)


SPREAD = pytest.mark.xfail(reason="nearly every photo has a fault, so that even the best order holds only 40%")


@pytest.fixture(scope="module")
def figures(model, samples):
    return {domain: measure(model, *files_of(samples, domain), seed=0) for domain in ("chess", "blood")}


@pytest.mark.parametrize("domain", ["chess", "blood"])
def test_most_marks_on_real_photos_are_on_faults(figures, domain):
    assert figures[domain]["marks on faults"] >= 0.5


@pytest.mark.parametrize("domain", ["chess", pytest.param("blood", marks=SPREAD)])
def test_the_first_fifth_of_real_photos_holds_half_of_the_faults(figures, domain):
    assert figures[domain]["sorted"] >= 0.5
