"""The suggestions of `phrasebox review`: from names, from examples and after teaching."""

import pytest

from tests.support.helpers import overlap
from tests.support.reviewing import (
    add_class,
    board,
    decide,
    finished_job,
    record,
    review_truly,
    reviewed,
    suggested,
)

BOX = [10, 20, 110, 220]


def found_count(marks, class_id, true_boxes):
    return sum(
        any(one["class_id"] == class_id and overlap(one["box"], box) > 0.5 for one in marks) for box in true_boxes
    )


@pytest.mark.weights
def test_filters_count_boxes_and_open_suggestions(client):
    cat, zebra = add_class(client, "cat"), add_class(client, "zebra")
    decide(client, 2, [(zebra, BOX)], is_reviewed=True)
    dismissed = [{"class_id": one["class_id"], "box": one["box"]} for one in suggested(client, 3)]
    assert decide(client, 3, dismissed=dismissed).json()["suggestions"] == []
    assert all(found_count(suggested(client, number), cat, board(number)[1]["cat"]) for number in (1, 4, 5, 6))
    queries = [{"class_id": cat}, {"class_id": zebra}, {"reviewed": True}, {"reviewed": False, "class_id": zebra}]
    assert [client.get("v1/photos", params=query).json() for query in queries] == [[1, 4, 5, 6], [2], [2], []]
    assert found_count(decide(client, 3).json()["suggestions"], cat, board(3)[1]["cat"])  # As after an undo.


@pytest.mark.weights
def test_one_example_finds_more_of_a_class_whose_name_means_nothing(photos, tmp_path):
    with reviewed(photos, tmp_path, speed="balanced") as client:
        class_id, (first, second) = add_class(client, "型 7"), board(1)[1]["cup"]
        assert suggested(client, 1) == []
        decide(client, 1, [{"class_id": class_id, "box": first, "is_example": True}]).raise_for_status()
        assert [found_count(suggested(client, 1), class_id, [box]) for box in (first, second)] == [0, 1]
        decide(client, 2, [{"class_id": class_id, "box": [0, 0, 2, 2], "is_example": True}]).raise_for_status()
        assert found_count(suggested(client, 4), class_id, board(4)[1]["cup"]) == 2
        assert client.get("v1/project").json()["classes"][0]["unusable_examples"] == 1


@pytest.mark.weights
def test_teaching_finds_the_rest_keeps_decisions_and_outlasts_a_restart_and_swapped_names(photos, tmp_path):
    def check_suggestions():
        marks = suggested(client, 6)
        assert [found_count(marks, ids[name], boxes) for name, boxes in board(6)[1].items()] == [2, 1]

    with reviewed(photos, tmp_path) as client:
        ids = {"cup": add_class(client, "A1"), "cat": add_class(client, "B2")}
        assert "two reviewed photos" in client.post("v1/teach").json()["detail"]
        for photo_id in (1, 2, 3, 4):
            review_truly(client, photo_id, ids)
        decide(client, 5, [(ids["cup"], BOX)], dismissed=[{"class_id": ids["cat"], "box": board(5)[1]["cat"][0]}])
        before = [record(client, photo_id)["decisions"] for photo_id in range(1, 7)]
        finished_job(client, "v1/teach")
        assert [record(client, photo_id)["decisions"] for photo_id in range(1, 7)] == before
        check_suggestions()
        assert not found_count(suggested(client, 5), ids["cat"], board(5)[1]["cat"])
        assert set(client.get("v1/photos?order=useful").json()[:2]) == {5, 6}
        lesson = client.get("v1/project").json()["lesson"]
        assert (lesson["photos"], [one["class_id"] for one in lesson["classes"]]) == (4, list(ids.values()))
        for name, revision, new_name in [("cup", 0, "C3"), ("cat", 0, "A1"), ("cup", 1, "B2")]:
            client.put(f"v1/classes/{ids[name]}", json={"name": new_name, "revision": revision}).raise_for_status()
    with reviewed(photos, tmp_path) as client:
        check_suggestions()
