"""Whether a model believes the photo or the words: false phrases and relations beside true ones, and `detect`'s recall.

Usage: python benchmarks/truth.py SAMPLES_FOLDER [--model NAME] [--tuning] [--parts NAME...]

The reported cases are from Flickr30k's `sharp` and coco-more's val; the --tuning cases are from Flickr30k's val and
coco's train. No model was trained on either. All is at the default thresholds.
"""

from truth_cases import detection, phrases, relations
from truth_cases.photos import report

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


if __name__ == "__main__":
    report(PARTS, __doc__)
