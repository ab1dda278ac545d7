"""`phrasebox label` on Flickr photos with five captions each, beside the bare work and the peer. Run it when idle.

Usage: python benchmarks/labelling.py FLICKR_FOLDER [--photos N]
"""

import argparse
import csv
import os
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from speed import processor, run, seconds

from phrasebox.datasets.example import Example
from phrasebox.datasets.formats import read_dataset

SAMPLED = 40


def labelled(photos: list[list[Example]], **variables: str) -> tuple[float, float]:
    """Seconds and peak megabytes of the whole command, on shuffled rows."""
    rows = [(example.photo.resolve(), example.caption) for examples in photos for example in examples]
    random.Random(0).shuffle(rows)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "rows.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("image", "caption"), *rows])
        options = ["--out", f"{folder}/out.jsonl", "--threads", str(os.cpu_count()), "--device", "cpu"]
        return run([sys.executable, "-m", "phrasebox", "label", f"{folder}/rows.csv", *options], **variables)


def bare(photos: list[list[Example]]) -> float:
    """Seconds for each photo of encoding and grounding alone, with the model loaded."""
    import phrasebox

    model = phrasebox.load(threads=os.cpu_count(), device="cpu")

    def work(examples: list[Example]) -> None:
        scene = model.encode(examples[0].photo)
        for example in examples:
            model.ground(scene, example.caption)

    work(photos[0])
    return sum(seconds(partial(work, examples)) for examples in photos[1:]) / (len(photos) - 1)


def peer_loop(photos: list[list[Example]]) -> float:
    from peer import Peer

    peer = Peer(os.cpu_count())
    jobs = [
        partial(peer.ground, str(example.photo), [example.caption[slice(*target.span)] for target in example.targets])
        for examples in photos
        for example in examples
    ]
    jobs[0]()
    return sum(map(seconds, jobs)) / len(photos)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flickr", type=Path)
    parser.add_argument("--photos", type=int, default=1000)
    arguments = parser.parse_args()
    photos = read_dataset(arguments.flickr, "train").by_photo()[: arguments.photos]
    print(f"{processor()}, {os.cpu_count()} threads")
    # The commands first, while this process is small: a child's peak memory starts from its parent's.
    tenth, whole = labelled(photos[: len(photos) // 10]), labelled(photos)
    for count, (taken, megabytes) in ((len(photos) // 10, tenth), (len(photos), whole)):
        print(f"label, {count:,} photos: {taken:.0f} s, {megabytes:.0f} MB")
    print(f"Ten times the rows: {whole[0] / tenth[0]:.1f}× the time, {whole[1] / tenth[1]:.2f}× the memory")
    ours, alone, peer = whole[0] / len(photos), bare(photos[-SAMPLED - 1 :]), peer_loop(photos[:3])
    print(f"For each photo: label {ours * 1000:.0f} ms; bare {alone * 1000:.0f} ms, so {alone / ours:.0%} of its pace")
    print(f"A loop over the peer: {peer * 1000:.0f} ms, {peer / ours:.1f}× as long")


if __name__ == "__main__":
    main()
