"""The folder that `teach` writes: settings, the heads' weights, the boxes that it learned from, and a model card.

The other files are named after their content and the settings go last, so a folder is always whole, old or new.
"""

import hashlib
import math
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors.numpy import load, save

from phrasebox.errors import PhraseboxError
from phrasebox.files import read_bytes, read_json, reading, write_bytes, write_json
from phrasebox.progress import log
from phrasebox.runtime import hub
from phrasebox.runtime.folder import CARD_FILE, MODEL_PARTS, SETTINGS_FILE, read_checked, stored_header
from phrasebox.scoring.few_shot.blend import Blend, Calibration
from phrasebox.scoring.few_shot.head import Head, TaughtClass, TaughtClasses
from phrasebox.values.classes import ObjectClass, checked_classes

KIND = "taught"
"""Also the name of such a folder inside one of `train graph`."""
FORMAT_VERSION = 1
_PARENT = ".."
_PART = re.compile(r"(heads|photos|base)-[0-9a-f]{12}(\.safetensors|\.json|\.partial)?")
_CLASS_KEYS = ("name", "id", "synonyms", "threshold")
_SUFFIXES = {"heads": "safetensors", "photos": "json"}
_ENCODERS = (hub.REGIONS, hub.DETAIL)


class _Settings(msgspec.Struct):
    base: str
    speed: str
    tile: bool
    classes: list[dict[str, Any]]
    detector: str | None = None


@dataclass(frozen=True)
class TaughtFolder:
    path: Path
    name: str
    base: str | Path
    """The model that reads names and captions: a shipped one's name, or a folder."""
    speed: str
    taught: TaughtClasses
    photos: bytes
    """The JSON of `teaching.memory`."""
    header: Mapping[str, Any]
    """The settings file as it was read. It has the other files' hashes, so equal settings mean an equal model."""
    detector: str | None = None
    """The name of the one that scored the classes' names."""

    def warn_of_other_settings(self, speed: str, detector: str | None) -> None:
        if speed != self.speed:
            log.warning(f"{self.name} was taught at the speed {self.speed!r}, and its thresholds are for that one")
        if detector != self.detector:
            how = f"with the detector {self.detector}" if self.detector else "without a detector"
            log.warning(f"{self.name} was taught {how}, and its thresholds are for that")


def is_taught(path: Path) -> bool:
    header = read_json(path / SETTINGS_FILE) if (path / SETTINGS_FILE).is_file() else None
    return isinstance(header, dict) and header.get("kind") == KIND


def find_taught(model: Path) -> TaughtFolder | None:
    """What a model's folder was taught, if anything."""
    if is_taught(model):
        return open_taught(model)
    return open_taught(model / KIND) if is_taught(model / KIND) else None


def open_taught(path: Path) -> TaughtFolder:
    fields = read_json(path / SETTINGS_FILE)
    header = stored_header(path, fields, FORMAT_VERSION, [KIND], _ENCODERS)
    with reading(path / SETTINGS_FILE):
        settings, digests = msgspec.convert(header.settings, _Settings), [header.sha256[role] for role in _SUFFIXES]
    weights, photos = (read_checked(path / _filename(*pair), pair[1]) for pair in zip(_SUFFIXES, digests, strict=True))
    with reading(path / SETTINGS_FILE):
        by_head = defaultdict[int, dict[str, np.ndarray]](dict)
        for key, array in load(weights).items():
            number, _, name = key.partition(".")
            by_head[int(number)][name] = array
        heads = [Head.from_arrays(by_head[number]) for number in range(len(by_head))]
        categories = checked_classes(ObjectClass(*(one[key] for key in _CLASS_KEYS)) for one in settings.classes)
        classes = [_taught_class(one, entry, heads) for one, entry in zip(categories, settings.classes, strict=True)]
    base = settings.base
    base_path = path.resolve().parent if base == _PARENT else path / base if _PART.fullmatch(base) else None
    taught = TaughtClasses(classes, heads, settings.tile)
    return TaughtFolder(
        path.resolve(), header.name, base_path or base, settings.speed, taught, photos, fields, settings.detector
    )


def _taught_class(category: ObjectClass, entry: Mapping[str, Any], heads: list[Head]) -> TaughtClass:
    if entry["head"] is None:
        return TaughtClass(category, None)
    blend, calibration = Blend(**entry["blend"]), Calibration(**entry["calibration"])
    if entry["head"] not in range(len(heads)) or entry["column"] not in range(heads[entry["head"]].class_count):
        raise PhraseboxError(f"the weights have no place for the class {category.name!r}")
    if not (all(0 <= share <= 1 for share in blend) and all(map(math.isfinite, calibration))):
        raise PhraseboxError(f"the blend or the calibration of {category.name!r} is out of range")
    return TaughtClass(category, int(entry["head"]), int(entry["column"]), blend, calibration)


def holds_only_taught(path: Path) -> bool:
    """Whether a folder is a taught one, or holds only what a kill left of one, and hidden files such as git's."""
    return is_taught(path) or all(one.name.startswith(".") or _PART.fullmatch(one.name) for one in path.iterdir())


def write_taught(
    path: Path,
    taught: TaughtClasses,
    base: str | Path | None,
    speed: str,
    detector: str | None,
    photos: bytes,
    card: str,
) -> None:
    """`base` is a shipped model's name, a folder to be copied into this one, or None for the folder that holds it."""
    name = path.resolve().name if base else path.resolve().parent.name
    base = _copy_base(base, path) if isinstance(base, Path) else base or _PARENT
    arrays = {
        f"{number}.{name}": np.ascontiguousarray(array, dtype=np.float32)
        for number, head in enumerate(taught.heads)
        for name, array in head.arrays().items()
    }
    contents = {"heads": save(arrays), "photos": photos}
    digests = {role: hashlib.sha256(content).hexdigest() for role, content in contents.items()}
    for role, content in contents.items():
        write_bytes(path / _filename(role, digests[role]), content)
    classes = [
        {key: getattr(known.category, key) for key in _CLASS_KEYS}
        | {"head": known.head, "column": known.column}
        | {"blend": known.blend._asdict(), "calibration": known.calibration._asdict()}
        for known in taught.classes
    ]
    settings = {"base": base, "speed": speed, "tile": taught.tile, "classes": classes}
    settings |= {"detector": detector} if detector else {}
    header = {"format_version": FORMAT_VERSION, "kind": KIND, "name": name, hub.KEY: hub.encoder_names(_ENCODERS)}
    write_json(path / SETTINGS_FILE, header | {"settings": settings, "sha256": digests})
    write_bytes(path / CARD_FILE, card.encode(errors="backslashreplace"))
    current = {base, *(_filename(role, digest) for role, digest in digests.items())}
    for stale in [one for one in path.iterdir() if _PART.fullmatch(one.name) and one.name not in current]:
        if stale.is_dir():
            shutil.rmtree(stale)
        else:
            stale.unlink()


def _copy_base(base: Path, path: Path) -> str:
    """Without what it was taught, which the new folder has taken over, and without other files that lie in it."""
    name = f"base-{hashlib.sha256(read_bytes(base / SETTINGS_FILE)).hexdigest()[:12]}"

    def ignored(folder: str, names: list[str]) -> list[str]:
        return [one for one in names if Path(folder) == base and one not in MODEL_PARTS]

    if not (path / name).is_dir():
        partial = shutil.copytree(base, path / f"{name}.partial", ignore=ignored, dirs_exist_ok=True)
        Path(partial).rename(path / name)
    return name


def _filename(role: str, digest: str) -> str:
    return f"{role}-{digest[:12]}.{_SUFFIXES[role]}"
