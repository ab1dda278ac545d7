"""Whether a model believes the photo or the words: false phrases and relations beside true ones, and `detect`'s recall.

Usage: python benchmarks/truth.py SAMPLES_FOLDER [--model NAME] [--tuning] [--parts NAME...]

The reported cases are from Flickr30k's `sharp` and coco-more's val; the --tuning cases are from Flickr30k's val and
coco's train. No model was trained on either. All is at the default thresholds.
"""

import argparse
from pathlib import Path

from truth_cases import detection, phrases, relations
from truth_cases.photos import Photos

PARTS = {
    "colours": phrases.colours,
    "look-alikes": phrases.look_alikes,
    "counts": phrases.counts,
    "sides": relations.sides,
    "verbs": relations.verbs,
    "other-photos": relations.other_photos,
    "apart-photos": relations.apart_photos,
    "distractors": relations.among_distractors,
    "detect": detection.people_and_counts,
    "general": detection.general_words,
    "left-out": detection.left_out,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", default="graph")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    photos = Photos(arguments.samples, arguments.model, arguments.tuning)
    print("| What | Figure |\n|---|---|")
    for part in arguments.parts:
        for name, figure in PARTS[part](photos):
            print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
