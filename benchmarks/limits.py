"""The time and memory of captions up to the limit of 500 phrases.

Usage: python benchmarks/limits.py. It reads the peak memory as Linux counts it.
"""

import itertools
import resource
from functools import partial

from speed import COLOURS, GARMENTS, PEOPLE, PHOTOS, seconds

import phrasebox


def main() -> None:
    model = phrasebox.load()
    scene = model.encode(PHOTOS[0])
    model.ground(scene, "a man in a hat")
    clauses = (f"a {who} in a {colour} {what}" for colour, what, who in itertools.product(COLOURS, GARMENTS, PEOPLE))
    print("| Phrases | In sentences | In one sentence | Peak memory |\n|---|---|---|---|")
    for phrases in (50, 150, 500):
        captions = (joint.join(itertools.islice(clauses, phrases // 2)) for joint in (". ", " near "))
        cells = [f"{seconds(partial(model.ground, scene, caption)):.1f} s" for caption in captions]
        print(f"| {phrases} | {' | '.join(cells)} | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000} MB |")


if __name__ == "__main__":
    main()
