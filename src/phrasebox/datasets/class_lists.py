"""The file of `--classes`: plain text, a table, a workbook, JSON or YAML."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from phrasebox.datasets.class_names import class_name, warn_of_stand_ins, with_stand_ins
from phrasebox.datasets.coco import without_parent
from phrasebox.datasets.tables import NoHeader, is_workbook, match_columns, plain_name, read_sheets, read_table
from phrasebox.errors import PhraseboxError
from phrasebox.files import is_binary, read_json, read_text, read_yaml, reading
from phrasebox.language.checks import check_class
from phrasebox.progress import log
from phrasebox.values.classes import ObjectClass, checked_classes

_COLUMNS = {
    "name": "name class classname label category categoryname labelname names classes labels description".split(),
    "id": "id classid categoryid labelid index".split(),
    "synonyms": "synonyms synonym aliases alias".split(),
    "threshold": "threshold thresh confidence conf minscore".split(),
    "examples": "examples example".split(),
    "counter_examples": "counterexamples counterexample negatives negativeexamples".split(),
}
_LISTS = ("synonyms", "examples", "counter_examples")
_LIST_KEYS = ("classes", "names", "categories", "labels")
_SETTING_WORDS = [name for role in ("synonyms", "threshold", "examples") for name in _COLUMNS[role]]
# What COCO files and labelling tools keep with a class, and that says nothing of how it is found.
_PASSED_OVER = {"supercategory", "color", "colour", "keypoints", "skeleton", "isthing"}
_NUMBER = r"-?\d+(?:\.\d+)?"
_EXAMPLE = re.compile(rf"(?:(.*?)[\s:,]+)??[\[(]?\s*({_NUMBER}(?:(?:\s*,\s*|\s+){_NUMBER}){{3}})\s*[\])]?")
_EXAMPLE_KEYS = {"photo": ["photo", "image", "path", "file", "filename"], "box": ["box"]}
_SAMPLE = "cells.jpg: 40, 60, 72, 95"
_NUMBERED = re.compile(r"(\d{1,9})(\s*[\t:,;=)]\s*|\.\s+|\s+-\s+|\s+)(\S.*)")
_NUMBER_LAST = re.compile(r"(.*\D)[\s:=]\d+")
_BULLET = re.compile(r"[-*•]\s+")
_SEPARATOR = re.compile(r"[,;\t]|\s\.\s")


def read_classes(path: Path, needs_english: bool = True) -> tuple[ObjectClass, ...]:
    suffix = path.suffix.lower()
    if suffix in (".json", ".yaml", ".yml"):
        entries = _from_document(path, read_json(path) if suffix == ".json" else read_yaml(path))
    else:
        entries = _from_table_or_lines(path)
    with reading(path):
        classes = checked_classes(entries)
        for category in classes:
            if needs_english and not category.examples:
                check_class(category)
    return classes


def _from_table_or_lines(path: Path) -> list[ObjectClass]:
    if is_workbook(path):
        rows = next(filter(None, read_sheets(path).values()), [])
        lines = [(number, "\t".join(cells).strip()) for number, cells in rows]
    elif path.is_file() and is_binary(path):
        raise PhraseboxError(f"{path}: not a list of classes: it is neither text nor a workbook")
    else:
        lines = [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    is_table = is_workbook(path) or path.suffix.lower() in (".csv", ".tsv")
    # In a text file only a line of several columns is a header: "label" alone may well be a class.
    if is_table or any(len(match_columns(re.split("[\t,;]", line), _COLUMNS)) > 1 for _, line in lines[:5]):
        try:
            return _from_table(path, lines)
        except NoHeader:
            if lines:
                log.warning(f"{path}: has no header such as 'name', so its first line is a class: {lines[0][1]!r:.60}")
    elif lines and match_columns([lines[0][1]], {"name": _COLUMNS["name"]}):
        log.warning(f"{path}: its first line, {lines[0][1]!r}, is taken for a class; delete it if it is a heading")
    return _from_lines(path, lines)


def _from_table(path: Path, lines: list[tuple[int, str]]) -> list[ObjectClass]:
    table, entries = read_table(path, _COLUMNS, ["name"]), []
    _check_unused(path, table.unused_columns)
    for place, cells in table.rows:
        with reading(place):
            if isinstance(cells, PhraseboxError):
                raise cells
            if any("\n" in cell for role, cell in cells.items() if role not in _LISTS):
                raise PhraseboxError("a class goes on over several lines; look for a stray quote")
            if len(cells) == 1 and not table.unused_columns and re.search("[,;].*[,;]|\t", cells["name"]):
                raise PhraseboxError("it holds a list; give each class a row of its own")
            entries.append(_from_fields(cells, path.parent))
            has_one_column = len(cells) == 1 and not table.unused_columns
    # One line above the header is a title. More of them are classes, above one that happens to be called "label".
    if entries and has_one_column and len(lines) > len(entries) + 1:
        number, header = lines[-len(entries) - 1]
        if lines[-len(entries) - 2][0] == number - 1:
            raise PhraseboxError(
                f"{path}, line {number}: {header!r} may be a class or the header; put 'name' on line 1"
            )
    return entries


def _from_document(path: Path, content: Any) -> list[ObjectClass]:
    key = None
    if isinstance(content, dict) and (places := match_columns(list(content), {"list": _LIST_KEYS})):
        key = list(content)[places["list"]]
        _check_unused(path, [other for other in content if _is_like_a_setting(other)])
        content = content[key]
    with reading(path):
        if isinstance(content, dict):
            if other := next((key for key in content if not str(key).isdecimal()), None):
                raise PhraseboxError(f"{other!r} is no id: give a list of classes, or a mapping of ids to names")
            content = [{"id": number, "name": name} for number, name in content.items()]
        if not isinstance(content, list):
            raise PhraseboxError("expected a list of classes")
        entries = [entry if isinstance(entry, dict) else {"name": entry} for entry in without_parent(content, ())]
        fields, unused = [], dict[str, None]()
        for entry in entries:
            keys = list(entry)
            places = match_columns(keys, _COLUMNS)
            fields.append({role: entry[keys[place]] for role, place in places.items()})
            unused |= {key: None for place, key in enumerate(keys) if place not in places.values()}
        classes = [_from_fields(one, path.parent) for one in fields]
        # These keys are YOLO's and COCO's, whose classes get the names that they have when the data set is read.
        named = list(with_stand_ins(classes)) if key in ("names", "categories") else classes
    warn_of_stand_ins(path, classes, named)
    _check_unused(path, unused)
    return named


def _from_fields(fields: dict[str, Any], folder: Path) -> ObjectClass:
    """From the cells of a table or the values of YAML, which are all text, or from those of JSON."""
    name, number, synonyms, threshold = fields["name"], *map(fields.get, ("id", "synonyms", "threshold"))
    if isinstance(number, str):
        if number and not re.fullmatch(r"\d+([.,]0+)?", number):
            raise PhraseboxError(f"the id of {name!r} must be a whole number from 0, not {number!r}")
        number = int(float(number.replace(",", "."))) if number else None
    if isinstance(threshold, str):
        if threshold and not re.fullmatch(r"\d*[.,]?\d+([eE]-?\d+)?\s*%?|\d+\.", threshold.strip()):
            raise PhraseboxError(f"the threshold of {name!r} must be a number from 0 to 1, not {threshold!r}")
        scale = 100 if threshold.endswith("%") else 1
        threshold = float(threshold.replace(",", ".").removesuffix("%")) / scale if threshold else None
    if isinstance(synonyms, str):
        synonyms = _synonyms_in(re.sub("[,;\n]", "|", synonyms))
    shown = {role: _examples_in(fields.get(role), folder) for role in ("examples", "counter_examples")}
    return ObjectClass(class_name(name), number, synonyms or (), threshold, **shown)


def _is_like_a_setting(key: str) -> bool:
    name = plain_name(key)
    return any(word in name for word in ("thresh", "synonym", "example")) or bool(
        difflib.get_close_matches(name, _SETTING_WORDS, cutoff=0.8)
    )


def _check_unused(path: Path, keys: Iterable[str]) -> None:
    named = [key for key in keys if plain_name(key) not in _PASSED_OVER]
    known = "each class may have a name, an id, synonyms, a threshold, examples and counter_examples"
    if misspelt := next(filter(_is_like_a_setting, named), None):
        raise PhraseboxError(f"{path}: {misspelt!r} is not read here: {known}")
    if named:
        log.warning(f"{path}: ignoring {', '.join(map(repr, named))}: {known}")


def _examples_in(value: Any, folder: Path) -> list[tuple[Path, Any]]:
    """From a table's cell, or a list of JSON or YAML. Photos are named from `folder`."""
    if isinstance(value, str):
        value = [part for part in re.split("[;|\n]", value) if part.strip()]
    return [_example(entry, folder) for entry in ([value] if isinstance(value, dict) else value or ())]


def parse_example(text: str) -> tuple[str | None, list[float]]:
    """The photo, if one is named, and the box."""
    if not (match := _EXAMPLE.fullmatch(text.strip())):
        raise PhraseboxError(
            f"{text!r:.80} is no example: give a photo and left, top, right, bottom, as in {_SAMPLE!r}"
        )
    return match[1], [float(side) for side in re.findall(_NUMBER, match[2])]


def _example(entry: Any, folder: Path) -> tuple[Path, Any]:
    if isinstance(entry, dict):
        places, values = match_columns(list(entry), _EXAMPLE_KEYS), list(entry.values())
        if len(places) == len(_EXAMPLE_KEYS):
            entry = [values[places["photo"]], values[places["box"]]]
        elif len(entry) == 1 and not places:  # YAML reads the written form as a mapping.
            entry = next(iter(entry.items()))
    photo, box = parse_example(entry) if isinstance(entry, str) else entry if _is_pair(entry) else (None, None)
    if not photo or not isinstance(photo, str):
        raise PhraseboxError(f"the example {entry!r:.80} needs a 'photo' and a 'box', as in {_SAMPLE!r}")
    return folder / photo.strip("\"'").replace("\\", "/"), parse_example(box)[1] if isinstance(box, str) else box


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2


def _from_lines(path: Path, lines: list[tuple[int, str]]) -> list[ObjectClass]:
    """One class a line, perhaps after a number or a bullet, with synonyms after bars. `lines` are (number, text)."""
    lines = [(number, line.strip(",;\t ")) for number, line in lines if line.strip("|,;\t ") and line[0] != "#"]
    ids, texts = _split_ids(path, [line for _, line in lines])
    texts = [_BULLET.sub("", text, count=1) if _BULLET.match(text) else text for text in texts]
    places = [f"{path}, line {number}" for number, _ in lines]
    lists = [(place, text) for place, text in zip(places, texts, strict=True) if _SEPARATOR.search(_unquoted(text)[1])]
    if lists:
        doubt = "{}: {!r:.60} may be one class or several".format(*lists[0])
        if len(lists) == len(lines):
            raise PhraseboxError(
                f"{doubt}: give each class a line of its own, with synonyms after bars, or put one name in quotes"
            )
        log.warning(f"{doubt}, and is taken for one")
    names = [match[1] for match in map(_NUMBER_LAST.fullmatch, texts) if match]
    if len(set(names)) == len(texts) > 1 and ids[0] is None:
        log.warning(f"{places[0]}: the number in {texts[0]!r} is taken for a part of the name; an id goes before it")
    names_by_line = [_synonyms_in(_unquoted(text)[0]) or [""] for text in texts]
    return [ObjectClass(name, number, others) for number, (name, *others) in zip(ids, names_by_line, strict=True)]


def _synonyms_in(text: str) -> list[str]:
    return [part.strip() for part in text.split("|") if part.strip()]


def _split_ids(path: Path, lines: list[str]) -> tuple[list[int | None], list[str]]:
    """Numbers are ids if every line has one. With only a space after them ("10 euro") they must run 0, 1, 2 too."""
    matches = [match for match in map(_NUMBERED.fullmatch, lines) if match]
    if not lines or len(matches) < len(lines):
        if marked := next((match for match in matches if match[2].strip(" ")), None):
            raise PhraseboxError(f"{path}: {marked[0]!r:.60} starts with an id, and other lines do not")
        return [None] * len(lines), lines
    ids = [int(match[1]) for match in matches]
    counts_lines = ids[0] < 2 and ids == list(range(ids[0], ids[0] + len(ids)))
    if not counts_lines and not all(match[2].strip(" ") for match in matches):
        raise PhraseboxError(
            f"{path}: the number in {lines[0]!r:.60} may be an id or a part of the name: put a colon after each id, "
            "or each name in quotes"
        )
    return [*ids], [match[3] for match in matches]


def _unquoted(text: str) -> tuple[str, str]:
    """The text without its surrounding quotes, and the text to search for separators: none, if it was quoted."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" and text[0] not in text[1:-1]
    return (text[1:-1], "") if is_quoted else (text, text)
