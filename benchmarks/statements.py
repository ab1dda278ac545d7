"""Whether `match` tells a true caption from a false one: python benchmarks/statements.py SAMPLES [--speed SPEED]

The pairs are SugarCrepe's. Their false captions can partly be told by their wording, so each pair is also scored on a
wrong photo. `match` was calibrated on every second photo, and the others are held out.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.evaluation.statistics import calibration_error, mean_with_interval

HIGH = 0.85


def pairs_by_photo(samples: Path) -> list[tuple[Path, list[dict]]]:
    """Those at even places are for calibrating."""
    by_photo = defaultdict(list)
    for pair in map(json.loads, (samples / "statements/pairs.jsonl").read_text().splitlines()):
        by_photo[(samples / "statements" / pair["image"]).resolve()].append(pair)
    return sorted(by_photo.items())


def matches(model: phrasebox.Model, photos: list[tuple[Path, list[dict]]]) -> np.ndarray:
    """(pairs, 2, 2): on its own photo and on a wrong one, of the true and the false caption."""
    rows = []
    for number, (path, pairs) in enumerate(photos):
        scenes = [model.encode(one, cache=True) for one in (path, photos[number - len(photos) // 2][0])]
        rows += [
            [[model.ground(scene, pair[side]).match or 0 for side in ("true", "false")] for scene in scenes]
            for pair in pairs
        ]
    return np.array(rows)


def report_wins(scores: np.ndarray, kinds: np.ndarray) -> None:
    wins = 100 * (np.sign(scores[..., 0] - scores[..., 1]) + 1) / 2
    by_kind = {kind: wins[kinds == kind].mean(axis=0) for kind in sorted(set(kinds))}
    print("| Kind | The true caption wins | On a wrong photo |\n|---|---|---|")
    for kind, (own, wrong) in (by_kind | {"mean of the kinds": np.mean(list(by_kind.values()), axis=0)}).items():
        print(f"| {kind} | {own:.1f} | {wrong:.1f} |")


def report_calibration(name: str, scores: np.ndarray, photo_ids: np.ndarray) -> None:
    """`scores` are (pairs, 2)."""
    is_true, is_high = np.tile([True, False], len(scores)), scores.ravel() >= HIGH
    precision = mean_with_interval(is_true[is_high], photo_ids.repeat(2)[is_high])
    print(
        f"{name}: of {precision.count} captions with {HIGH} or more, {precision} are true; "
        f"calibration error {calibration_error(scores.ravel(), is_true):.3f}; "
        f"true captions under 0.5: {100 * (scores[:, 0] < 0.5).mean():.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--model", default="graph")
    parser.add_argument("--speed", default="balanced")
    options = parser.parse_args()
    photos = pairs_by_photo(options.samples)
    scores = matches(phrasebox.load(options.model, speed=options.speed), photos)
    kinds = np.array([pair["kind"] for _, pairs in photos for pair in pairs])
    numbers = np.array([number for number, (_, pairs) in enumerate(photos) for _ in pairs])
    report_wins(scores, kinds)
    report_calibration("All", scores[:, 0], numbers)
    report_calibration("Held out", scores[numbers % 2 == 1, 0], numbers[numbers % 2 == 1])


if __name__ == "__main__":
    main()
