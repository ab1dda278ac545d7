"""What `ground` and `detect` share: naming the photo, and writing pictures of the results."""

from collections.abc import Sequence
from pathlib import Path

from phrasebox.cli import options
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import ASSETS, atomic_file
from phrasebox.progress import log
from phrasebox.values.boxes import Box
from phrasebox.values.grounding import Grounding

BOX_HEADING = "box (left top right bottom)"
_PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_EXAMPLE = "example:"


def photo_path(name: str) -> str:
    if not name.startswith(_EXAMPLE):
        return name
    examples = {path.stem: path for path in sorted((ASSETS / "examples").glob("*.jpg"))}
    check_choice("example", name.removeprefix(_EXAMPLE), examples)
    return str(examples[name.removeprefix(_EXAMPLE)])


def picture_paths(draw: Path | None, count: int, photo: str) -> list[Path]:
    """The files that `--draw` is to write, checked before any work is done."""
    if draw is None:
        return []
    if draw.suffix.lower() not in _PICTURE_FORMATS:
        raise PhraseboxError(f"{draw}: a picture's name ends in one of {', '.join(_PICTURE_FORMATS)}")
    paths = [draw] if count == 1 else [draw.with_stem(f"{draw.stem}-{number + 1}") for number in range(count)]
    for path in paths:
        options.check_output(path, Path(photo))
    return paths


def write_pictures(results: Sequence[Grounding], paths: Sequence[Path]) -> None:
    for result, path in zip(results, paths, strict=False):
        with atomic_file(path) as file:
            result.draw().save(file, _PICTURE_FORMATS[path.suffix.lower()], quality=92)
        log.info(f"Wrote {path}")


def box_cell(box: Box) -> str:
    return " ".join(f"{side:.0f}" for side in box)
