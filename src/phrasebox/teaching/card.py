"""The model card of a taught folder."""

import re
from collections.abc import Sequence

from phrasebox.grounding.similarity import Similarity
from phrasebox.runtime.hub import DINOV2, OWLVIT
from phrasebox.teaching.lesson import ClassReport, report_notes, report_rows

_CARD = """# Taught classes

Made by `phrasebox teach`. Use it with `phrasebox detect PHOTO --model FOLDER`.

- Encoders, which are downloaded and are not in this folder: `{regions}` and `{detail}`, both Apache-2.0.
- Started from: {start}
- The terms of the photos that it learned from apply to it. It keeps their boxes, names and some features.

{notes}

{table}
"""
_PLAIN_START = "`similarity`. To detect, it uses nothing that was trained on research-only data."
_OTHER_START = "`{}`, which still scores the classes' names, and whose terms apply too."


def card(start: str, classes: Sequence[ClassReport], photos: int) -> str:
    heading, *rows = report_rows(classes)
    lines = [heading, ["---"] * len(heading), *([_escaped(name), *figures] for name, *figures in rows)]
    return _CARD.format(
        regions=OWLVIT.name,
        detail=DINOV2.name,
        start=_PLAIN_START if start == Similarity.name else _OTHER_START.format(start),
        notes=" ".join(report_notes(classes, photos)),
        table="\n".join(f"| {' | '.join(cells)} |" for cells in lines),
    )


def _escaped(name: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&!]", r"\\\g<0>", " ".join(name.split()))
