"""Frames of videos as the photos of a review project."""

import io
import json
import re

import pytest
from PIL import Image

from phrasebox import ObjectClass, PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.review.project import open_project
from phrasebox.review.records import Decisions, KeptBox
from phrasebox.values.photo import open_photo
from tests.labelling.test_videos import SHOWN, folder, originals, write_numbered  # noqa: F401
from tests.support.reviewing import add_class, board, decide, finished_job, record, reviewed, suggested
from tests.support.videos import write_video
from tests.video.test_reading import number_of, numbered

BOX = (10, 40, 30, 60)


def records(project):
    return [project.photos.checked_record(photo_id) for photo_id in project.photos.ids()]


def shown(source, project_folder, **options):
    """The name of each photo, and whether it has a box."""
    with open_project(source, project_folder, **options) as project:
        return {one.name: bool(one.decisions.boxes) for one in records(project)}


def put_box(project, name):
    photo_id, class_id = project.photos.id_of(project.photos.folder / name), project.classes.add("cup")
    project.photos.checked_record(photo_id)
    project.photos.decide(photo_id, 0, Decisions((KeptBox(class_id, BOX, "drawn"),), is_reviewed=True))


def test_frames_are_listed_by_time_with_their_file(tmp_path):
    times = [0, 0.04, 0.25, 0.3, 2, 10, 61.5]
    video = write_video(tmp_path / "clip.mkv", numbered(len(times)), times=times)
    write_numbered(tmp_path / "other.mp4", 0, 2)
    with open_project(video, tmp_path / "project", every=0.01) as project:
        assert [number_of(project.photos.files.open(one).decode()) for one in project.photos.ids()] == [*range(7)]
        last = records(project)[-1]
    assert (last.name, last.title, last.width) == ("clip.mkv#t=61.5", "1:01.5 in clip.mkv", 96)
    assert len(shown(tmp_path / "project", tmp_path / "project")) == 7


def test_no_decision_is_lost_when_every_changes_or_the_video_is_away(tmp_path):
    video, out = write_numbered(tmp_path / "videos/clip.mp4", 0, 6), tmp_path / "project"
    with open_project(video.parent, out, every=1) as project:
        put_box(project, "clip.mp4#t=1")
    first = {"clip.mp4#t=0": False, "clip.mp4#t=1": True, "clip.mp4#t=2": False}
    assert shown(video.parent, out) == shown(out, out) == first
    assert shown(out, out, every=5) == {"clip.mp4#t=0": False, "clip.mp4#t=1": True}
    renamed = video.rename(video.with_name("new.mp4"))
    assert shown(out, out) == {"new.mp4#t=0": False}
    renamed.rename(video)
    write_numbered(video.with_name("new.mp4"), 0, 1)
    assert shown(out, out, exclude=["clip.mp4"]) == {"new.mp4#t=0": False}
    assert shown(video.parent, out, every=1) == first | {"new.mp4#t=0": False}
    (example,) = read_dataset(out, None).examples
    assert number_of(open_photo(example.photo).decode()) == 2 and example.targets[0].boxes_xyxy == (BOX,)
    write_numbered(video, 20, 6)
    with open_project(out, out) as project:
        assert [one.name for one in records(project) if one.is_replaced] == ["clip.mp4#t=1"]


def test_videos_without_every_are_counted_or_refused_in_words(folder, tmp_path, caplog):  # noqa: F811
    assert list(shown(folder, tmp_path / "first")) == ["clip_mp4_00h00m02s000.png"]
    assert "--every SECONDS would take (3" in caplog.text
    for source, every in ((folder / "may", None), (folder / "clip.mp4", None), (folder / "results.jsonl", 1)):
        with pytest.raises(PhraseboxError, match="--every"):
            shown(source, tmp_path / "second", every=every)


def test_a_project_starts_from_results_on_frames_and_takes_a_frame_as_an_example(folder, tmp_path):  # noqa: F811
    with open_project(folder / "results.jsonl", tmp_path / "project") as project:
        assert {one.name: one.decisions.boxes[0].box[0] for one in records(project)} == SHOWN
        project.given.follow([ObjectClass("mug", examples=[(folder / "clip.mp4#t=3", BOX)])])
        (given,) = project.given.examples()
        assert number_of(project.given.photo(given.digest).decode()) == 6
    assert shown(tmp_path / "project", tmp_path / "project") == dict.fromkeys(SHOWN, True)


@pytest.mark.weights
def test_frames_get_suggestions_are_taught_and_are_exported(tmp_path):
    (tmp_path / "videos").mkdir()
    write_video(tmp_path / "videos/table.mp4", [board(number)[0] for number in (1, 2)], rate=1)
    shown(tmp_path / "videos", tmp_path / "project", every=1)
    with reviewed(tmp_path / "project", tmp_path / "project") as client:
        cat = add_class(client, "cat")
        assert Image.open(io.BytesIO(client.get("v1/photos/2/image").content)).size == (640, 480)
        for number in (1, 2):
            (truth,), best = board(number)[1]["cat"], max(suggested(client, number), key=lambda one: one["score"])
            assert best["box"] == pytest.approx(truth, abs=25) and record(client, number)["name"][-1] == str(number - 1)
            decide(client, number, [(cat, truth)], is_reviewed=True).raise_for_status()
        finished_job(client, "v1/teach")
        finished_job(client, "v1/exports", format="label-studio")
    export = tmp_path / "project/exports/1-label-studio"
    # Label Studio's own export of the tasks lies anywhere.
    (tmp_path / "tasks.json").write_text(text := (export / "annotations.json").read_text())
    assert [task["data"]["seconds"] for task in json.loads(text)] == [0, 1]
    assert all(one.photo.is_relative_to(export) for one in read_dataset(tmp_path / "tasks.json", None).examples)
    with open_project(export, tmp_path / "again") as project:
        assert all(re.fullmatch(r"table_mp4_00h00m0\ds000\.jpg", one.name) for one in records(project))
        assert [box.origin for one in records(project) for box in one.decisions.boxes] == ["drawn"] * 2
