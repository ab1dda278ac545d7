"""Masks beside transformers' SAM 2.1, in one run. Run it on an idle machine.

Usage: python benchmarks/mask_speed.py [--threads N]
"""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
from mask_peer import MaskPeer
from speed import PHOTOS, median_seconds, processor

import phrasebox

PHOTO = Path(PHOTOS[2])
# The cup, the coffee, the spoon, the saucer and the cup's handle.
BOXES = np.array(
    [(170, 16, 412, 305), (200, 90, 375, 190), (322, 65, 425, 328), (75, 72, 482, 390), (190, 228, 260, 308)]
)
SMALL_BOX = (395, 68, 407, 80)  # Small enough to be cropped at every speed.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    threads = parser.parse_args().threads
    jobs = {("peer", "new"): partial(MaskPeer(threads).segment, PHOTO, BOXES)}
    speeds = ("accurate", "balanced", "fast")
    for speed in speeds:
        model = phrasebox.load(speed=speed, threads=threads, device="cpu")
        scene = model.encode(PHOTO)
        jobs[speed, "new"] = partial(model.segment, PHOTO, BOXES)
        jobs[speed, "further"] = partial(model.segment, scene, BOXES)
        jobs[speed, "small"] = partial(model.segment, scene, [SMALL_BOX])
    times = median_seconds([jobs] * 4)
    print(f"{processor()}, {threads} threads\n")
    print("| | A new photo with five masks | A further mask | A further mask of a small thing |\n|---|---|---|---|")
    print(f"| peer | {times['peer', 'new'] * 1000:.0f} ms | | |")
    for speed in speeds:
        new, further = times[speed, "new"], (times[speed, "further"] / len(BOXES), times[speed, "small"])
        cells = (f"{seconds * 1000:.0f} ms ({seconds / new:.1%})" for seconds in further)
        print(f"| {speed} | {new * 1000:.0f} ms ({times['peer', 'new'] / new:.1f}×) | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
