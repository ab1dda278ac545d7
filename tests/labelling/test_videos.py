"""Videos among the photos of `label` and `convert`. Each frame shows its own number, which is the truth."""

import csv
import itertools
import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.encoders.owlvit import OwlVit
from phrasebox.evaluation.predictions import photo_ids_by_name
from phrasebox.labelling.journal import open_journal
from phrasebox.labelling.rows import open_input
from phrasebox.teaching.folds import folds_of
from phrasebox.teaching.labelled import LabelledPhoto, from_dataset
from phrasebox.values.photo import open_photo
from tests.support.videos import write_video
from tests.video.test_reading import number_of, numbered

RATE = 2
QUICK = ["--model", "similarity", "--speed", "fast"]
# The number that each shows. The photo has the very name that a frame's file would get.
SHOWN = {
    "clip.mp4#t=0": 0,
    "clip.mp4#t=2": 4,
    "clip.mp4#t=10.5": 21,
    "may/clip.mp4#t=2": 34,
    "may/a#b=c.MOV#t=0.5": 41,
    "clip_mp4_00h00m02s000.png": 63,
}


def write_numbered(path, first, count, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = itertools.islice(numbered(first + count), first, None)
    if "rotation" in options:
        frames = (np.rot90(frame, -options["rotation"] // 90).copy() for frame in frames)
    return write_video(path, frames, rate=RATE, **options)


def write_results(path, shown):
    """A box's left side is the number that its image shows."""
    lines = []
    for image, number in shown.items():
        box, digest = [number, 40, number + 20, 60], open_photo(path.parent / image).image_digest
        mask = {"size": [64, 96], "counts": [64 * number + 40, 20, 64 * 96 - 64 * number - 60]}
        phrase = {"span": [0, 3], "box": box, "class_id": 1, "instances": [{"box": box, "score": 1, "mask": mask}]}
        about = {"image": image, "image_digest": digest, "width": 96, "height": 64}
        lines.append(json.dumps(about | {"caption": "cup", "phrases": [phrase]}) + "\n")
    path.write_text("".join(lines))
    return path


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def rows_of(path, every, captions=False, exclude=()):
    opened = open_input(
        path, captions=captions, split=None, photos=None, names={}, exclude=exclude, takes_videos=True, every=every
    )
    return list(opened.rows)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    write_numbered(folder / "clip.mp4", 0, 24)
    write_numbered(folder / "may/clip.mp4", 30, 6)
    write_numbered(folder / "may/a#b=c.MOV", 40, 2, rotation=-90, metadata={"location": "+48.8584+002.2945/"})
    Image.fromarray(list(numbered(64))[63]).save(folder / "clip_mp4_00h00m02s000.png")
    write_results(folder / "results.jsonl", SHOWN)
    return folder


@pytest.fixture
def folder(originals, tmp_path):
    return Path(shutil.copytree(originals, tmp_path / "photos"))


def test_a_folders_videos_give_frames_in_time_order_or_are_counted(folder, caplog, monkeypatch):
    (folder / "broken.mkv").write_text("no video")
    (folder / "clip.txt").write_text("a cup")
    rows = rows_of(folder, 5, captions=True, exclude=["may/*.mov"])
    assert [(row.image, row.caption) for row in rows if not row.fault] == [
        (f"clip.mp4#t={seconds}", "a cup") for seconds in (0, 5, 10)
    ]
    assert "videos that cannot be read (1" in caplog.text and ".txt" not in caplog.text
    assert [row.image for row in rows_of(folder, None)] == ["clip_mp4_00h00m02s000.png"]
    assert "--every SECONDS would take (4" in caplog.messages[-1]
    monkeypatch.setattr("phrasebox.video.sampling.has_extra", lambda _: False)
    assert len(rows_of(folder, 5)) == 1 and re.search(r"\[video\].*\(4,", caplog.messages[-1])


def test_frames_are_worked_on_in_the_order_of_time(folder, tmp_path):
    with open_journal(tmp_path / "out.run") as journal:
        journal.take_rows(reversed(rows_of(folder / "clip.mp4", 1)), PhotoFolder(folder, []), once_each=True)
        assert [Path(task.photo).name for task in journal.tasks()] == [f"clip.mp4#t={time}" for time in range(12)]


def test_a_tables_rows_name_videos_and_frames(folder):
    table = folder / "list.csv"
    table.write_text("MAY\\Clip.mp4,a cup\nclip.mp4#t=7,a dog\n")
    assert [(row.image, row.caption) for row in rows_of(table, 2, captions=True)] == [
        ("MAY\\Clip.mp4#t=0", "a cup"),
        ("MAY\\Clip.mp4#t=2", "a cup"),
        ("clip.mp4#t=7", "a dog"),
    ]
    photos = open_input(table, captions=True, split=None, photos=None, names={}).photos
    assert number_of(open_photo(photos.find("MAY\\Clip.mp4#t=2")).decode()) == 34
    video, frame = rows_of(table, None, captions=True)
    assert "--every" in video.fault and not frame.fault
    assert rows_of(table, 2, captions=True, exclude=["*.mp4"]) == []


def test_bad_requests_are_refused_and_no_video_is_overwritten(folder, cli, tmp_path):
    video, out = folder / "clip.mp4", tmp_path / "out.jsonl"
    content = video.read_bytes()
    (tmp_path / "link.jsonl").symlink_to(video)
    for arguments, words in [
        ([video, "--out", out], "--every SECONDS.*phrasebox track"),
        ([video, "--out", out, "--every", "0"], "above 0"),
        ([folder, "--out", video, "--every", 1, "--overwrite"], "name of a video"),
        ([folder, "--out", tmp_path / "link.jsonl", "--every", 1, "--overwrite"], "name of a video"),
        ([folder, "--out", folder / "may", "--format", "yolo", "--every", 1, "--overwrite"], "did not write"),
    ]:
        result = cli("label", *arguments, "--caption", "a cup")
        assert result.returncode == 2 and re.search(words, result.stderr), result.stderr
    assert video.read_bytes() == content and not out.exists()


@pytest.mark.parametrize("kind", ["yolo", "voc", "labelme", "coco", "mdetr", "odvg", "label-studio"])
def test_an_export_has_an_image_file_for_each_frame_with_its_own_boxes(kind, folder, cli, tmp_path):
    out = tmp_path / "export" / ("data" if kind in ("yolo", "voc", "labelme") else "data.json")
    for _ in range(2):
        assert cli("convert", folder / "results.jsonl", "--format", kind, "--out", out, "--overwrite").returncode == 0
    shutil.rmtree(folder)
    moved = out.parent.rename(tmp_path / "moved") / out.name
    dataset = read_dataset(moved, "train" if kind == "yolo" else None)
    found = {}
    for example in dataset.examples:
        with Image.open(example.photo) as image:
            assert image.size == (96, 64) and not image.getexif()
            (target,) = example.targets
            assert example.fractions(target.boxes_xyxy)[0, 0] * 96 == pytest.approx(number_of(image), abs=0.6)
            found[number_of(image)] = example.photo.stem
    assert found == {
        0: "clip_mp4_00h00m00s000",
        4: "clip_mp4_00h00m02s000",
        21: "clip_mp4_00h00m10s500",
        34: "clip_mp4_00h00m02s000-2",
        41: "a_b_c_mov_00h00m00s500",
        63: "clip_mp4_00h00m02s000-3",
    }
    assert not dataset.left_out.counts
    if kind == "coco":
        entries = json.loads(moved.read_text())["images"]
        assert all((moved.with_name("data.json.images") / entry["file_name"]).is_file() for entry in entries)
        assert (entries[3]["video"], entries[3]["seconds"]) == ("may/clip.mp4", 2) and "video" not in entries[5]
    if kind == "label-studio":
        urls = [task["data"]["image"] for task in json.loads(moved.read_text())]
        assert all((moved.parent / unquote(url.partition("?d=")[2])).is_file() for url in urls)


def test_a_folder_of_images_with_a_users_file_in_it_is_not_replaced(folder, cli, tmp_path):
    command = ["convert", folder / "results.jsonl", "--format", "coco", "--out", tmp_path / "a.json", "--overwrite"]
    cli(*command)
    video = Path(shutil.copy(folder / "clip.mp4", tmp_path / "a.json.images"))
    assert "did not write" in cli(*command).stderr and video.exists()


@pytest.mark.parametrize("kind", ["pictures", "cutouts", "blurred"])
def test_frames_are_drawn_cut_out_and_blurred_as_images(kind, folder, cli, tmp_path):
    result = cli("convert", folder / "results.jsonl", "--format", kind, "--out", tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("[!.]*") if path.is_file()]
    assert len(files) == len(SHOWN) and all(re.fullmatch(r"\w+s\d{3}(-\d)?\.(jpg|png)", one.name) for one in files)
    assert ("track VIDEO --blur" in result.stderr) == (kind == "blurred")
    if kind == "blurred":
        assert sorted(number_of(Image.open(path)) for path in files) == sorted(SHOWN.values())


def test_jsonl_and_csv_name_the_video_and_time_of_frames_only(folder, cli, tmp_path):
    for name in ("out.jsonl", "out.csv"):
        assert not re.search("left out", cli("convert", folder / "results.jsonl", "--out", tmp_path / name).stderr)
    *_, frame, photo = lines(tmp_path / "out.jsonl")
    assert (frame["video"], frame["seconds"]) == ("may/a#b=c.MOV", 0.5) and not {"video", "seconds"} & photo.keys()
    *_, frame, photo = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (frame["video"], frame["seconds"], photo["video"], photo["seconds"]) == ("may/a#b=c.MOV", "0.5", "", "")


def test_results_find_their_frames_unless_the_video_has_changed(folder, cli, tmp_path):
    dataset = read_dataset(folder / "results.jsonl", None)
    assert [number_of(open_photo(one.source).decode()) for one in from_dataset(dataset).photos] == [*SHOWN.values()]
    id_of = photo_ids_by_name(dataset)
    assert (id_of("old/clip.mp4#t=10.5"), id_of("clip.mp4#t=10.25")) == ("clip.mp4#t=10.5", None)
    write_numbered(folder / "clip.mp4", 50, 6)
    result = cli("convert", folder / "results.jsonl", "--format", "yolo", "--out", tmp_path / "out")
    assert re.search(r"replaced.*\(3, such as clip\.mp4#t=0", result.stderr)
    assert sorted(number_of(Image.open(path)) for path in tmp_path.glob("out/images/*")) == [34, 41, 63]


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_a_videos_frames_stay_in_one_split(share, folder, cli, tmp_path):
    def sides(source, out):
        result = cli("convert", source, "--format", "yolo", "--val-share", share, "--out", out)
        parts = (out.glob(f"images/{split}/*") for split in ("train", "val"))
        return [{number_of(Image.open(path)) // 10 for path in part} for part in parts], result.stderr

    for number in range(3):
        write_numbered(folder / f"{number}.mp4", 10 * number, 4)
    shown = {f"{number}.mp4#t={place / 2}": 10 * number + place for number in range(3) for place in range(4)}
    # The second time, the frames are an export's image files.
    for source, out in ((write_results(folder / "three.jsonl", shown), "first"), (tmp_path / "first", "second")):
        (train, val), _ = sides(source, tmp_path / out)
        assert train and val and sorted([*train, *val]) == [0, 1, 2]
    alone = write_results(folder / "one.jsonl", dict(list(shown.items())[:4]))
    assert "a second video" in sides(alone, tmp_path / "third")[1]


def test_cross_validation_keeps_a_video_or_else_a_stretch_of_it_in_one_fold(caplog):
    def frames(video, count):
        boxes = {"cup": np.array([[0, 0, 1, 1]])}
        return [LabelledPhoto(Path(f"{video}#t={time}"), "", boxes, frozenset(boxes)) for time in range(count)]

    folds = folds_of(frames("a.mp4", 7) + frames("b.mp4", 7) + frames("c.mp4", 7), ["cup"])
    assert folds == [0] * 7 + [1] * 7 + [2] * 7 and not caplog.messages
    assert folds_of(frames("a.mp4", 15), ["cup"]) == np.repeat(range(5), 3).tolist()
    assert "one video alone" in caplog.text


@pytest.mark.weights
def test_a_run_labels_only_the_frames_that_are_new_or_changed(cli, tmp_path, monkeypatch):
    def labelled(source, every, *more, out="out.jsonl"):
        encoded.clear()
        result = cli("label", source, "--every", every, "--caption", "a cup", "--out", tmp_path / out, *QUICK, *more)
        assert result.returncode == 0, result.stderr
        return sorted(encoded)

    def noted(self, photo):
        encoded.append(number_of(photo.decode()))
        return encode(self, photo)

    encode, encoded = OwlVit.encode, []
    monkeypatch.setattr(OwlVit, "encode", noted)
    video = write_numbered(tmp_path / "videos/clip.mp4", 0, 4)
    assert labelled(video, 2) == [0]
    assert labelled(video.parent, 1) == [2]
    assert [(one["image"], one["video"], one["seconds"]) for one in lines(tmp_path / "out.jsonl")] == [
        ("clip.mp4#t=0", "clip.mp4", 0),
        ("clip.mp4#t=1", "clip.mp4", 1),
    ]
    assert labelled(video.parent, 2) == [] and len(lines(tmp_path / "out.jsonl")) == 1
    write_numbered(video, 9, 4)
    assert labelled(video.parent, 2, "--format", "coco") == [9]
    (example,) = read_dataset(tmp_path / "out.jsonl", None).examples
    assert number_of(Image.open(example.photo)) == 9
