"""The file of `--classes`: plain text, a table, JSON or YAML."""

import re
from pathlib import Path
from typing import Any

import yaml

from phrasebox.datasets.tables import read_table
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json, read_text, reading
from phrasebox.language.checks import check_class
from phrasebox.values.classes import ObjectClass, checked_classes

_COLUMNS = {
    "name": ("name", "class", "classname", "label", "category", "description"),
    "id": ("id", "classid", "categoryid", "index"),
    "synonyms": ("synonyms", "synonym", "aliases"),
    "threshold": ("threshold",),
}


def read_classes(path: Path) -> tuple[ObjectClass, ...]:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        entries = []
        for place, cells in read_table(path, _COLUMNS, ["name"]):
            with reading(place):
                if isinstance(cells, PhraseboxError):
                    raise cells
                entries.append(_from_cells(cells))
        content: Any = entries
    elif suffix in (".json", ".yaml", ".yml"):
        content = read_json(path) if suffix == ".json" else read_yaml(path)
    else:
        lines = (line.strip() for line in read_text(path).split("\n"))
        rows = [_split(line) for line in lines if line.strip("|") and not line.startswith("#")]
        content = [{"name": name, "synonyms": others} for name, *others in filter(None, rows)]
    with reading(path):
        if isinstance(content, dict):
            content = next((content[key] for key in ("classes", "names", "categories") if key in content), content)
        classes = checked_classes(class_entries(content))
        for kind in classes:
            check_class(kind)
    return classes


def class_entries(content: Any) -> list[ObjectClass]:
    """From a list of names or of objects, or from a mapping of ids to names."""
    if isinstance(content, dict):
        return [ObjectClass(name, int(number)) for number, name in content.items()]
    if not isinstance(content, list):
        raise PhraseboxError("expected a list of classes")
    return [
        ObjectClass(own["name"], own.get("id"), own.get("synonyms") or (), own.get("threshold"))
        if isinstance(own, dict)
        else ObjectClass(own)
        for own in content
    ]


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise PhraseboxError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


def _from_cells(cells: dict[str, str]) -> dict[str, Any]:
    return {
        "name": cells["name"],
        "id": int(cells["id"].removesuffix(".0")) if cells.get("id") else None,
        "synonyms": _split(re.sub("[,;]", "|", cells.get("synonyms", ""))),
        "threshold": float(cells["threshold"].replace(",", ".")) if cells.get("threshold") else None,
    }


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split("|") if part.strip()]
