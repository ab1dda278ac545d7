"""Eight clips are joined into one video. Does the first hit of a query for one of them lie in that clip?

Usage: python benchmarks/video_search.py SAMPLES/tracks WORK [--every SECONDS] [--threshold SCORE]
"""

import argparse
import itertools
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

import phrasebox
from phrasebox.search.runs import LIKE_FRAMES
from phrasebox.search.store import open_store
from phrasebox.video.reading import Video

SIZE, RATE = (854, 480), 10
# Model-written, from four frames of each clip, before any search was run.
QUERIES = {
    "car-roundabout": ["a car at a roundabout", "a grey car in front of an old building", "a blue road sign"],
    "dog": ["a dog", "a dog sniffing the ground", "a golden retriever on dry grass"],
    "cows": ["a cow", "a brown and white cow in a field", "a farm animal behind a fence"],
    "TUD-Campus": ["people walking past a building with large windows", "a man with a backpack", "students walking"],
    "KITTI-17": ["parked bicycles", "people crossing a sunny square", "a van and pedestrians"],
    "MOT16-09": ["a shopping mall", "people in front of a phone shop", "a red shop sign"],
    "car-detection.mp4": ["a red car seen from above", "an empty road", "a white car on asphalt"],
    "book.mkv": ["a woman in a yellow hoodie", "a woman using sign language", "a person in an office"],
}
FRAME_RATES = {"car-roundabout": 24, "dog": 24, "cows": 24, "TUD-Campus": 25, "KITTI-17": 10, "MOT16-09": 30}


def images_of(tracks: Path, clip: str) -> Iterator[Image.Image]:
    if clip in FRAME_RATES:
        files = sorted((tracks / clip / "img1").glob("*.jpg"))
        yield from (Image.open(files[int(place)]) for place in np.arange(0, len(files) - 1, FRAME_RATES[clip] / RATE))
    else:
        video = Video(tracks / "videos" / clip)
        yield from map(video.image_at, video.times(1 / RATE))


def join(tracks: Path, path: Path) -> list[str]:
    """Returns the clip of each frame."""
    clips: list[str] = []
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", RATE, options={"preset": "veryfast", "crf": "20", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for clip in QUERIES:
            for image in images_of(tracks, clip):
                frame = av.VideoFrame.from_image(ImageOps.pad(image, SIZE))
                frame.pts, frame.time_base = len(clips), Fraction(1, RATE)
                file.mux(stream.encode(frame))
                clips.append(clip)
        file.mux(stream.encode())
    return clips


def report_likeness(index: Path, clips: list[str]) -> None:
    with open_store(index) as store:
        frames = store.frames("joined.mp4")
        embeddings = store.entries([frame.id for frame in frames])["image_embedding"].astype(np.float32)
    of_frame, cosines = np.array([clips[round(frame.seconds * RATE)] for frame in frames]), embeddings @ embeddings.T
    pairs = {
        "Neighbours in one clip": np.diag(cosines, 1)[of_frame[1:] == of_frame[:-1]],
        "Any two frames of different clips": cosines[np.triu(of_frame[:, None] != of_frame)],
    }
    for what, some in pairs.items():
        spread = ", ".join(f"{cosine:.2f}" for cosine in np.percentile(some, [0, 5, 50, 95, 100]))
        print(f"{what}: {(some >= LIKE_FRAMES).sum()} of {len(some)} are alike. Least, 5%, median, 95%, most: {spread}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracks", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--every", default="1")
    parser.add_argument("--threshold", type=float)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    video, out = options.work / "joined.mp4", options.work / "joined.index"
    clips = join(options.tracks, video)
    subprocess.run(
        [sys.executable, "-m", "phrasebox", "index", video, "--out", out, "--every", options.every], check=True
    )
    report_likeness(out, clips)

    index, right, own_hits = phrasebox.open_index(out), 0, Counter[int]()
    print("clip | query | first hit | hits in each clip")
    for clip, query in itertools.chain(*(itertools.product([clip], texts) for clip, texts in QUERIES.items())):
        hits = index.search(query, threshold=options.threshold)
        found = [clips[round(hit.seconds * RATE)] for hit in hits]
        right += found[:1] == [clip]
        own_hits[found.count(clip)] += 1
        first = f"{found[0]} at {hits[0].seconds:g} s, {hits[0].score:.2f}" if hits else "none"
        print(clip, query, first, ", ".join(f"{name} {count}" for name, count in Counter(found).items()), sep=" | ")
    print(f"{len(clips) / RATE:g} s, {len(index)} frames. The first hit is right for {right} of {own_hits.total()}.")
    print("Hits in the query's own clip:", ", ".join(f"{n} for {own_hits[n]} queries" for n in sorted(own_hits)))


if __name__ == "__main__":
    main()
