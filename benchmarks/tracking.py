"""How well and how fast `track` follows things, on the sample clips.

Usage: python benchmarks/tracking.py SAMPLES/tracks WORK [PART...] [--speed SPEED]
The parts are people, things, face, speed and length; by default, all. Run the last two on an idle machine.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import av
import cv2
import numpy as np
import supervision as sv
from PIL import Image
from trackers import ByteTrackTracker
from trackers.eval import evaluate_mot_sequence

import phrasebox
from phrasebox.values.boxes import iou
from phrasebox.values.tracked_frame import mot_rows

PEOPLE = {"TUD-Campus": 25, "KITTI-17": 10, "MOT16-09": 30}  # Frames a second.
THINGS = {"car-roundabout": "car", "dog": "dog", "cows": "cow"}
DETECTED_FRAMES = 70
CHANGED_LEVELS, HIDDEN_SHARE = 10, 0.7


def write_video(path: Path, images: Iterable[Image.Image], rate: int) -> Path:
    with av.open(str(path), "w") as file:
        # x264's pixels depend on its thread count, and that alone moves a short clip's IDF1 by several points.
        stream = file.add_stream("libx264", rate, options={"crf": "16", "preset": "veryfast", "threads": "1"})
        for number, image in enumerate(images):
            if number == 0:
                stream.codec_context.width, stream.codec_context.height = image.size
            file.mux(stream.encode(av.VideoFrame.from_image(image)))
        file.mux(stream.encode())
    return path


def clip(tracks: Path, work: Path, name: str, rate: int) -> Path:
    path = work / f"{name}-{rate}.mp4"
    images = map(Image.open, sorted((tracks / name / "img1").glob("*.jpg")))
    return path if path.exists() else write_video(path, images, rate)


def images_of(video: Path) -> Iterable[Image.Image]:
    with av.open(str(video)) as file:
        yield from (frame.to_image() for frame in file.decode(video=0))


def scores(tracks: Path, work: Path, name: str, rows: Iterable[str]) -> tuple[float, float, int, int]:
    """IDF1 and HOTA by `trackers`' scorer, and the numbers of ids that were found and that are true."""
    truth = np.loadtxt(tracks / name / "gt/gt.txt", delimiter=",")[:, :8]
    truth[truth[:, 7] < 0, 7] = 1  # The older sequences have no classes: all are pedestrians.
    np.savetxt(work / "truth.txt", truth, fmt="%g", delimiter=",")
    (work / "found.txt").write_text(text := "".join(rows))
    result = evaluate_mot_sequence(work / "truth.txt", work / "found.txt", ["HOTA", "Identity"])
    found_ids = {line.split(",")[1] for line in text.splitlines()}
    true_ids = set(truth[(truth[:, 6] != 0) & (truth[:, 7] == 1), 1])
    return 100 * result.Identity.IDF1, 100 * result.HOTA.HOTA, len(found_ids), len(true_ids)


def detect_and_bytetrack(model: phrasebox.Model, video: Path, rate: int) -> Iterable[str]:
    """What a user would write: `detect` on every frame, and ByteTrack as it comes."""
    tracker = ByteTrackTracker(frame_rate=rate)
    for number, image in enumerate(images_of(video), start=1):
        found = tracker.update(model.detect(image, ["person"]).to_supervision())
        for box_xywh, track_id in zip(sv.xyxy_to_xywh(found.xyxy), found.tracker_id, strict=True):
            if track_id >= 0:
                yield f"{number},{track_id},{','.join(map(str, box_xywh))},1,1,-1,-1\n"


def people(model: phrasebox.Model, tracks: Path, work: Path, _speed: str) -> None:
    ways = {
        "track": lambda video, _: map(mot_rows, model.track(video, ["person"])),
        "track, every frame": lambda video, rate: map(
            mot_rows, model.track(video, ["person"], detections_per_second=rate)
        ),
        "detect and ByteTrack, every frame": lambda video, rate: detect_and_bytetrack(model, video, rate),
    }
    print("IDF1 / HOTA (ids found of true ones)", *PEOPLE, "mean", sep=" | ")
    for way, rows in ways.items():
        results = [
            scores(tracks, work, name, rows(clip(tracks, work, name, rate), rate)) for name, rate in PEOPLE.items()
        ]
        cells = ("{:.1f} / {:.1f} ({} of {})".format(*result) for result in results)
        print(way, *cells, "{:.1f} / {:.1f}".format(*np.mean(results, axis=0)), sep=" | ", flush=True)


def things(model: phrasebox.Model, tracks: Path, work: Path, _speed: str) -> None:
    for name, noun in THINGS.items():
        masks, ids = sorted((tracks / name / "masks").iterdir()), []
        for frame, mask in zip(model.track(clip(tracks, work, name, 24), [noun]), masks, strict=True):
            true_xyxy = np.array(Image.open(mask).convert("L").getbbox())
            ids += [
                one.track_id for one in frame.grounding.phrases[0].instances if iou(true_xyxy, np.array(one.box)) >= 0.5
            ]
        share = np.bincount(ids, minlength=1).max() / len(masks)
        print(f"{name}: {len(set(ids))} id, on {share:.0%} of {len(masks)} frames. Counted: {frame.counts}", flush=True)


def face(_model: phrasebox.Model, tracks: Path, work: Path, speed: str) -> None:
    """The face's box in each frame is from `similarity` at `accurate`, which sees every frame."""
    video, blurred = tracks / "videos/book.mkv", work / "blurred.mp4"
    seconds, _ = run_command(video, "face", "--blur", blurred, "--speed", speed)
    finder, shares, rest = phrasebox.load("similarity", speed="accurate"), [], []
    for before, after in zip(images_of(video), images_of(blurred), strict=True):
        left, top, right, bottom = map(round, finder.ground(before, "a face", threshold=0).phrases[0].box)
        # Dark hair may have the cover's own grey, so the pixels that count are those that are that grey now.
        is_covered = cv2.absdiff(np.asarray(after), np.full_like(np.asarray(after), 64)).max(axis=2) <= CHANGED_LEVELS
        is_changed = cv2.absdiff(np.asarray(after), np.asarray(before)).max(axis=2) > CHANGED_LEVELS
        shares.append([pixels[top:bottom, left:right].mean() for pixels in (is_changed, is_covered)])
        rest.append(is_changed.mean())
    changed, covered = np.array(shares).T
    print(f"Hidden in {(changed >= HIDDEN_SHARE).sum()} of {len(changed)} frames, in {seconds:.0f} s.")
    print(f"Of the face, at least {changed.min():.0%} is changed and {covered.min():.0%} is grey.")
    print(f"Of the whole frame, {np.mean(rest):.1%} is changed.")


def speed(model: phrasebox.Model, tracks: Path, work: Path, _speed: str) -> None:
    print("Frames a second, best of 3 | track | detect on every frame | ratio")
    for name in ("TUD-Campus", "cows", "MOT16-09"):
        video, noun, times = clip(tracks, work, name, 25), THINGS.get(name, "person"), []
        for _ in range(3):
            start = time.perf_counter()
            count = sum(1 for _ in model.track(video, [noun]))
            middle = time.perf_counter()
            for image in itertools.islice(images_of(video), DETECTED_FRAMES):
                model.detect(image, [noun])
            times.append(((middle - start) / count, (time.perf_counter() - middle) / DETECTED_FRAMES))
        tracking, detecting = 1 / np.min(times, axis=0)
        print(f"{name}, {image.width}×{image.height} | {tracking:.1f} | {detecting:.1f} | {tracking / detecting:.1f}")


def length(_model: phrasebox.Model, tracks: Path, work: Path, speed: str) -> None:
    """Played to and fro, the clip has no cut, and the cow's track lasts to the end: every frame has to wait."""
    images = list(images_of(clip(tracks, work, "cows", 25)))
    for rounds in (3, 30):
        video = write_video(work / f"long-{rounds}.mp4", (images + images[::-1]) * rounds, 25)
        outputs = "--out", work / "long.jsonl", "--draw", work / "long-drawn.mp4"
        seconds, megabytes = run_command(video, "cow", *outputs, "--speed", speed)
        counts = json.loads((work / "long.jsonl").read_text().splitlines()[-1])["counts"]
        print(
            f"{2 * rounds * len(images) / 25:.0f} s of video: {seconds:.1f} s, {megabytes:.0f} MB, {counts}", flush=True
        )


def run_command(*arguments: object) -> tuple[float, float]:
    """The seconds that `phrasebox track` takes, and its peak memory in MB."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(
        [sys.executable, "-m", "phrasebox", "track", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:  # A child's ru_maxrss starts at its parent's, which holds a model and a clip.
        status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
        peak = int(status[0]) if status else peak
        time.sleep(0.05)
    assert process.returncode == os.EX_OK
    return time.perf_counter() - start, peak / 1024


def main() -> None:
    parts = {part.__name__: part for part in (people, things, face, speed, length)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracks", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--speed", default="balanced")
    options = parser.parse_intermixed_args()
    options.work.mkdir(parents=True, exist_ok=True)
    model = phrasebox.load(speed=options.speed)
    for name in options.parts:
        parts[name](model, options.tracks, options.work, options.speed)


if __name__ == "__main__":
    main()
