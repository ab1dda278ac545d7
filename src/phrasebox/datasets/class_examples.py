"""Example boxes as a class file or the command line gives them."""

import re
from pathlib import Path
from typing import Any

from phrasebox.datasets.tables import match_columns
from phrasebox.errors import PhraseboxError

_NUMBER = r"-?\d+(?:\.\d+)?"
_WRITTEN = re.compile(rf"(?:(.*?)[\s:,]+)??[\[(]?\s*({_NUMBER}(?:(?:\s*,\s*|\s+){_NUMBER}){{3}})\s*[\])]?")
_KEYS = {"photo": ["photo", "image", "path", "file", "filename"], "box": ["box"]}
_FORM = "cells.jpg: 40, 60, 72, 95"


def examples_in(value: Any, folder: Path) -> list[tuple[Path, Any]]:
    """From a table's cell, or a list of JSON or YAML. Photos are named from `folder`."""
    if isinstance(value, str):
        value = [part for part in re.split("[;|\n]", value) if part.strip()]
    return [_example(entry, folder) for entry in ([value] if isinstance(value, dict) else value or ())]


def parse_example(text: str) -> tuple[str | None, list[float]]:
    """The photo, if one is named, and the box."""
    if not (match := _WRITTEN.fullmatch(text.strip())):
        raise PhraseboxError(f"{text!r:.80} is no example: give a photo and left, top, right, bottom, as in {_FORM!r}")
    return match[1], [float(side) for side in re.findall(_NUMBER, match[2])]


def _example(entry: Any, folder: Path) -> tuple[Path, Any]:
    if isinstance(entry, dict):
        places, values = match_columns(list(entry), _KEYS), list(entry.values())
        if len(places) == len(_KEYS):
            entry = [values[places["photo"]], values[places["box"]]]
        elif len(entry) == 1 and not places:  # YAML reads the written form as a mapping.
            entry = next(iter(entry.items()))
    photo, box = parse_example(entry) if isinstance(entry, str) else entry if _is_pair(entry) else (None, None)
    if not photo or not isinstance(photo, str):
        raise PhraseboxError(f"the example {entry!r:.80} needs a 'photo' and a 'box', as in {_FORM!r}")
    return folder / photo.strip("\"'").replace("\\", "/"), parse_example(box)[1] if isinstance(box, str) else box


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2
