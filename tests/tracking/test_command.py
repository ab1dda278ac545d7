"""`phrasebox track` and the files that it writes, with the made-up model of squares."""

import json

import av
import numpy as np
import pytest
from trackers import load_mot_file

from phrasebox import PhraseboxError
from phrasebox.datasets.photos import photos_and_frames_under
from phrasebox.progress import LeftOut
from phrasebox.search.inputs import open_collection
from tests.support.moving import HEIGHT, SIDE, WIDTH, film, pixels_of, scene, square_model
from tests.support.videos import read_video, write_video

PLACES = [(20 + 6 * number, 60) for number in range(25)]
SQUARES = [{"red": place} for place in PLACES]
LOCATION = "+48.8584+002.2945/"


@pytest.fixture
def track(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, score=lambda *_: 0.9):
        model = square_model(score)
        # These squares need no tiles. tests/tracking/test_real.py blurs with a real model.
        monkeypatch.setattr(model, "_detecting", lambda seen, query, *_: (model.scorer(seen), [0.25]))
        monkeypatch.setattr("phrasebox.cli.options.Loader.load", lambda _: model)
        return cli("track", *arguments)

    return run


def sound_of(path):
    """The seconds at which the tone starts and ends, and its pitch."""
    with av.open(str(path)) as file:
        frames = list(file.decode(audio=0))
    samples, rate = np.concatenate([frame.to_ndarray()[0] for frame in frames]).astype(float), frames[0].sample_rate
    loud = np.flatnonzero(np.abs(samples) > 0.5 * np.abs(samples).max())
    pitch = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
    return frames[0].time + loud[0] / rate, frames[0].time + loud[-1] / rate, pitch


def test_it_counts_and_writes_json_lines_and_mot(track, tmp_path):
    film("in.mp4", SQUARES)
    assert track("in.mp4", "dog", "--out", "out.jsonl").stdout.split() == ["class", "count", "dog", "1"]
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [(line["format_version"], line["index"]) for line in lines] == [(1, number) for number in range(25)]
    assert json.loads(track("in.mp4", "dog", "--out", "out.txt", "--json").stdout) == {"dog": 1}
    rows = load_mot_file(tmp_path / "out.txt")
    for number, place in enumerate(PLACES, start=1):
        assert rows[number].ids.tolist() == [1]
        assert rows[number].boxes[0] == pytest.approx([*place, SIDE, SIDE], abs=1.5)
    assert track("in.mp4", "dog", "--format", "mot").stdout == (tmp_path / "out.txt").read_text()


@pytest.mark.parametrize(
    ("name", "saved", "out"),
    [
        ("in.mov", {"sound": "aac", "metadata": {"location": LOCATION}}, "out.mp4"),
        ("in.mkv", {"sound": "pcm_s16le", "metadata": {"location": LOCATION}}, "out.mp4"),
        ("in.mp4", {"sound": "aac", "codec": "libx265", "pix_fmt": "yuv420p10le"}, "out.webm"),
        ("in.webm", {"sound": "libopus", "codec": "libvpx-vp9", "options": {"deadline": "realtime"}}, "out.mkv"),
        ("in.mts", {"sound": "aac"}, "out.mov"),
    ],
)
def test_a_blurred_video_keeps_its_times_and_sound_and_no_location(name, saved, out, track, tmp_path):
    film(name, SQUARES, **saved)
    assert track(name, "dog", "--blur", out).returncode == 0
    before, after = read_video(name), read_video(out)
    assert [time - after[0][0] for time, _ in after] == pytest.approx(np.arange(25) / 25, abs=0.002)
    assert not any(pixels_of("red", pixels).any() for _, pixels in after)
    assert np.abs(before[9][1][120:].astype(int) - after[9][1][120:]).mean() < 3
    (start, end, pitch), (new_start, new_end, new_pitch) = sound_of(name), sound_of(out)
    assert (new_start - after[0][0], new_end - after[0][0]) == pytest.approx(
        (start - before[0][0], end - before[0][0]), abs=0.01
    )
    assert new_pitch == pytest.approx(pitch, abs=2)
    assert (b"48.858" in (tmp_path / name).read_bytes()) >= (name == "in.mkv")
    with av.open(out) as file:
        assert "48.8" not in str([file.metadata, *(stream.metadata for stream in file.streams)])


def test_a_drawn_video_is_upright_with_its_odd_size_and_its_variable_rate(track):
    times = np.cumsum([0, *np.random.default_rng(0).choice([0.02, 0.04, 0.15], 24)])
    upright = [np.pad(scene(squares), ((0, 1), (0, 1), (0, 0)), "edge") for squares in SQUARES]
    write_video("in.mov", (np.rot90(pixels).copy() for pixels in upright), times=times, rotation=-90)
    assert track("in.mov", "dog", "--draw", "out.mp4").returncode == 0
    after = read_video("out.mp4")
    assert [time for time, _ in after] == pytest.approx(times, abs=0.001)
    for (_, pixels), plain, (left, top) in zip(after, upright, PLACES, strict=True):
        assert pixels.shape == (HEIGHT + 1, WIDTH + 1, 3)
        rows, columns = np.nonzero(np.abs(pixels.astype(int) - plain).max(axis=2) > 90)
        assert (columns.min(), rows.max()) == pytest.approx((left, top + SIDE), abs=3)
    with av.open("in.mov") as old, av.open("out.mp4") as new:
        assert new.duration == pytest.approx(old.duration, abs=2000) and not next(new.decode(video=0)).rotation


def test_wide_pixels_stay_wide(track):
    film("in.mp4", SQUARES[:3], options={"x264-params": "sar=4/3"})
    assert track("in.mp4", "dog", "--draw", "out.mp4").returncode == 0
    with av.open("out.mp4") as file:
        assert float(file.streams.video[0].sample_aspect_ratio) == 4 / 3


def test_a_cut_off_video_gives_what_it_has(track, tmp_path):
    whole = film(tmp_path / "in.mkv", SQUARES * 3, sound="aac").read_bytes()
    (tmp_path / "in.mkv").write_bytes(whole[: 2 * len(whole) // 3])
    done = track("in.mkv", "dog", "--draw", "out.mp4")
    assert done.returncode == 0 and done.stderr.count("is cut off or damaged, and stops at") == 1
    assert 25 < len(read_video("out.mp4")) == len(read_video("in.mkv")) < 75


def test_a_run_that_fails_leaves_the_earlier_outputs(track, tmp_path):
    def fails_late(_prompt, _colour, number):
        if number > 100:
            raise PhraseboxError("no more")
        return 0.9 * (number < 10)

    film("in.mp4", SQUARES * 5)
    arguments = "in.mp4", "dog", "--out", "out.jsonl", "--draw", "out.mp4"
    assert track(*arguments).returncode == 0
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "no more" in track(*arguments, score=fails_late).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_only_its_own_files_are_replaced_and_never_an_input(track, tmp_path):
    film("in.mp4", SQUARES[:3]), film("holiday.mp4", SQUARES[:3])
    (tmp_path / "gt.txt").write_text("1,1,10,10,20,20,1,1,1\n")
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, cause in (
        (("--blur", "holiday.mp4"), "would be lost"),
        (("--out", "gt.txt"), "would be lost"),
        (("--draw", "in.mp4", "--overwrite"), "is an input"),
        (("--draw", "holiday.mp4", "--overwrite", "--example", "holiday.mp4#t=0:20,60,52,92"), "is an input"),
        (("--draw", "a.mp4", "--blur", "a.mp4"), "a file each"),
        (("--out", "a.mp4"), "give --draw or --blur"),
        (("--draw", "a.gif"), "ends in one of"),
        (("--format", "csv"), "unknown format"),
    ):
        done = track("in.mp4", "dog", *arguments)
        assert done.returncode == 2 and cause in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    assert track("in.mp4", "dog", "--out", "gt.txt", "--overwrite").returncode == 0


def test_it_says_when_nothing_is_blurred(track):
    film("in.mp4", [{}] * 3)
    assert "nothing is blurred" in track("in.mp4", "dog", "--blur", "out.mp4").stderr


def test_a_full_disk_is_named_and_leaves_nothing(track, tmp_path):
    resource = pytest.importorskip("resource")
    film("in.mp4", SQUARES)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        done = track("in.mp4", "dog", "--draw", "out.mp4")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.returncode == 1 and "out.mp4: cannot be written: File too large" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.mp4"]


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_a_job_over_the_folder_skips_a_drawn_video_and_takes_a_blurred_one(track, tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("phrasebox.datasets.photos._VIDEO_TAG_BYTES", 2000)  # So that the two ends do not overlap.
    film("in.mp4", SQUARES)
    assert track("in.mp4", "dog", "--draw", f"drawn{suffix}", "--blur", f"blurred{suffix}").returncode == 0
    frames = photos_and_frames_under(tmp_path, (), left_out := LeftOut(), every=5)
    assert [frame.name for frame in frames] == [f"blurred{suffix}#t=0", "in.mp4#t=0"]
    assert left_out.counts == {"videos that phrasebox drew": 1}
    assert [row.image for row in open_collection(tmp_path).rows] == [f"blurred{suffix}", "in.mp4"]
