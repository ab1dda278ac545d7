"""An evaluation for people to read: its tables, and one HTML page with a chart and a gallery of errors."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.scoring import CAUSES, Outcome
from phrasebox.evaluation.statistics import Figure
from phrasebox.files import read_bytes, write_bytes
from phrasebox.progress import counted
from phrasebox.values.photo import open_photo

_PER_CAUSE = 12
_THUMBNAIL = 360
_EXPLANATIONS = {
    "phrase not found": "No phrase with a box matches the annotated one.",
    "no good proposal": "No candidate fits, nor any region of the photo where those are known.",
    "pruned away": "A region of the photo fits, but none of the ten candidates does.",
    "ranked wrong": "A candidate fits, but another thing came first.",
    "box loose": "The box overlaps the right one, with an IoU from 0.3 to 0.5.",
}
_START = '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.45 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse }
th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; font-variant-numeric: tabular-nums }
th { font-weight: 500 }
.chart { width: 100% } .chart td:nth-child(2) { width: 60% }
.bar { position: relative; height: 1rem; margin: 2px 0; background: #8882 }
.bar span { position: absolute; height: 100%; background: #0072b2 }
.bar.baseline { height: .5rem } .bar.baseline span { background: #999 }
.bar i { position: absolute; top: 45%; height: 10%; background: currentColor }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr)); gap: 1.2rem }
figure { margin: 0; font-size: .9rem } svg { width: 100%; max-height: 16rem }
rect { fill: none; stroke-width: 3; vector-effect: non-scaling-stroke }
.truth { stroke: #00e08a } .guess { stroke: #ff3b30; stroke-dasharray: 7 4 }
"""


def is_report(path: Path) -> bool:
    """Whether `write_report` wrote this file."""
    content = read_bytes(path) if path.is_file() else b""
    return content.startswith(_START.encode()) and b"In brackets: 95% intervals over photos." in content


def write_report(path: Path, summary: dict[str, Any], outcomes: Sequence[Outcome]) -> None:
    title = escape(f"{summary['model']} on {summary['dataset']} {summary['split']}")
    rows = "".join(f"<tr><th>{escape(name)}<td>{escape(value)}" for name, value in summary_rows(summary))
    page = [
        _START,
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1><p>{escape(headline(summary))}</p>",
        f"<table>{rows}</table>{_chart(summary)}{_precision_and_recall(summary)}",
        "<h2>Errors</h2><p>The annotation is solid green; the answer is dashed red.</p>" * bool(outcomes),
        *(_gallery(cause, [outcome for outcome in outcomes if outcome.cause == cause]) for cause in CAUSES),
    ]
    write_bytes(path, "\n".join(page).encode(errors="replace"))


def _chart(summary: dict[str, Any]) -> str:
    if not summary["categories"]:
        return ""
    baseline = summary.get("baseline", {}).get("categories", {})
    rows = "".join(
        f"<tr><th>{escape(name)} ({figure.count:,})<td>{_bar(figure, '')}"
        f"{_bar(baseline[name], 'baseline') if name in baseline else ''}<td>{figure}"
        for name, figure in summary["categories"].items()
    )
    legend = f"<p>The thin grey bars are {escape(summary['baseline']['model'])}.</p>" if baseline else ""
    heading = "AP by class" if "ap" in summary else "Accuracy by category"
    return f'<h2>{heading}</h2>{legend}<table class="chart">{rows}</table>'


def _precision_and_recall(summary: dict[str, Any]) -> str:
    rows = ("<tr>" + "".join(f"<td>{escape(cell)}" for cell in row) for row in threshold_rows(summary))
    return f"<h2>Precision and recall</h2><table>{''.join(rows)}</table>" if "at_threshold" in summary else ""


def _bar(figure: Figure, kind: str) -> str:
    interval = f'<i style="left:{figure.low}%;width:{figure.high - figure.low:.2f}%"></i>'
    return f'<div class="bar {kind}"><span style="width:{figure.value}%"></span>{interval}</div>'


def _gallery(cause: str, errors: list[Outcome]) -> str:
    if not errors:
        return ""
    shown = [errors[index] for index in np.random.default_rng(0).permutation(len(errors))[:_PER_CAUSE]]
    return (
        f"<h3>{cause.capitalize()}: {len(errors):,}</h3><p>{_EXPLANATIONS[cause]} {len(shown)} drawn at random:</p>"
        f'<div class="gallery">{"".join(map(_figure, shown))}</div>'
    )


def _figure(outcome: Outcome) -> str:
    example, (start, end) = outcome.example, outcome.target.span
    width, height = example.frame
    boxes = {"truth": outcome.target.merged_xyxy}
    if outcome.guess:
        boxes["guess"] = outcome.guess.ranked_xyxy[0] * (example.frame * 2)
    rectangles = "".join(
        f'<rect class="{kind}" x="{left:.0f}" y="{top:.0f}" width="{right - left:.0f}" height="{bottom - top:.0f}"/>'
        for kind, (left, top, right, bottom) in boxes.items()
    )
    before, phrase, after = map(escape, (example.caption[:start], example.caption[start:end], example.caption[end:]))
    return (
        f'<figure><svg viewBox="0 0 {width} {height}" role="img">{_image(example.photo, width, height)}'
        f"{rectangles}</svg><figcaption>{before}<mark>{phrase}</mark>{after} "
        f"<small>({escape(example.photo_id)})</small></figcaption></figure>"
    )


def _image(path: Path | None, width: int, height: int) -> str:
    """A predictions file can be scored without the photos; then only the boxes are drawn."""
    try:
        image = open_photo(path).thumbnail(_THUMBNAIL)
    except PhraseboxError:  # Also where `path` is None.
        return f'<path d="M0 0H{width}V{height}H0z" fill="#8883"/>'
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)
    source = f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<image width="{width}" height="{height}" preserveAspectRatio="none" href="{source}"/>'


def headline(summary: dict[str, Any]) -> str:
    photos, total = summary["photos"], summary["photos_in_split"]
    count = counted(summary["things"], "thing") if "ap" in summary else counted(summary["phrases"], "phrase")
    return (
        f"{count} on {photos:,} of the split's {total:,} photos ({photos / total:.0%}); "
        f"{summary['protocol']}. In brackets: 95% intervals over photos."
    )


def summary_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    baseline = summary.get("baseline")
    if "ap" in summary:
        rows = [("AP", summary["ap"]), ("AP at IoU 0.5", summary["ap50"]), ("AP at IoU 0.75", summary["ap75"])]
        masks = {"Mask AP": "mask_ap", "Mask AP at IoU 0.5": "mask_ap50", "Mask AP at IoU 0.75": "mask_ap75"}
        rows += [(name, summary.get(key)) for name, key in masks.items()]
        if baseline:
            rows += [(f"AP of {baseline['model']}", baseline["ap"]), ("Paired gain over it", baseline["gain"])]
            rows.append((f"Mask AP of {baseline['model']}", baseline.get("mask_ap")))
        return [(name, str(value)) for name, value in rows if value is not None]
    rows = [("Accuracy", summary["accuracy"]), ("Any-box accuracy", summary["any_box_accuracy"])]
    rows += [(f"Recall at {rank}", figure) for rank, figure in summary["recall"].items()]
    if baseline:
        rows += [(f"Accuracy of {baseline['model']}", baseline["accuracy"]), ("Paired gain over it", baseline["gain"])]
    if "score_calibration_error" in summary:
        rows.append(("Calibration error of score", f"{summary['score_calibration_error']:.3f}"))
    rows.append(("Phrases annotated as absent, rejected", summary.get("annotated_absent_rejected")))
    if absence := summary.get("absence"):
        rows += [
            (f"Present phrases kept at {absence['threshold']}", absence["present_kept"]),
            ("Absent, unrelated things rejected", absence["plainly_absent_rejected"]),
            ("Absent look-alikes rejected", absence["plausibly_absent_rejected"]),
            ("Calibration error of presence", f"{absence['calibration_error']:.3f}"),
        ]
    return [(name, str(value)) for name, value in rows if value is not None]


def category_rows(summary: dict[str, Any]) -> list[tuple[str, ...]]:
    baseline = summary.get("baseline")
    names = ("Class", "Things", "AP") if "ap" in summary else ("Category", "Phrases", "Accuracy")
    others = [("Mask AP", summary["mask_categories"])] if "mask_categories" in summary else []
    others += [(baseline["model"], baseline["categories"])] if baseline else []
    return [(*names, *(heading for heading, _ in others))] + [
        (name, f"{figure.count:,}", str(figure), *(str(figures.get(name, "")) for _, figures in others))
        for name, figure in summary["categories"].items()
    ]


def threshold_rows(summary: dict[str, Any]) -> list[tuple[str, ...]]:
    """Empty for data with captions."""
    if "at_threshold" not in summary:
        return []
    common = summary["threshold"]
    return [
        ("Class, at its threshold" if common is None else f"Class, at {common:g}", "Found", "Precision", "Recall")
    ] + [
        (
            f"{name}, at {figures['threshold']:g}" if common is None else name,
            f"{figures['found']:,}",
            *(str(figures[key] or "") for key in ("precision", "recall")),
        )
        for name, figures in summary["at_threshold"].items()
    ]
