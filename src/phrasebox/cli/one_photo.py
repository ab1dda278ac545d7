"""What `ground` and `detect` share: naming the photo, and writing images of the results."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from phrasebox.cli import options
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import ASSETS, atomic_file
from phrasebox.progress import log
from phrasebox.values.boxes import Box
from phrasebox.values.grounding import Grounding, instances_in
from phrasebox.values.photo import Photo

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
        save_picture(result.draw(), path)


def check_edits(cutouts: Path | None, blur: Path | None, photo: str) -> None:
    """What `--cutouts` and `--blur` are to write, before any work is done."""
    picture_paths(blur, 1, photo)
    if cutouts:
        options.check_output(cutouts / "cutout.png")


def write_edits(results: Sequence[Grounding], photo: Photo, cutouts: Path | None, blur: Path | None) -> None:
    """One blurred photo holds the finds of all captions."""
    from phrasebox.drawing.edited import blur_results

    if cutouts:
        _write_cutouts(results, Path(photo.name).stem, cutouts)
    if blur:
        save_picture(blur_results(photo, results), blur)


def _write_cutouts(results: Sequence[Grounding], photo_stem: str, folder: Path) -> None:
    from phrasebox.datasets.cutouts import file_stem
    from phrasebox.datasets.labels import UniqueStems

    stems = UniqueStems()
    for result in results:
        names = [phrase.text for phrase in result.phrases for _ in phrase.instances]
        for name, piece in zip(names, result.cutouts(), strict=True):
            save_picture(piece, folder / f"{stems.take(f'{photo_stem}-{file_stem(name)}')}.png")
    if not any(map(instances_in, results)):
        log.warning("Nothing was found, so nothing is cut out")


def save_picture(image: Image.Image, path: Path) -> None:
    with atomic_file(path) as file:
        image.save(file, _PICTURE_FORMATS[path.suffix.lower()], quality=92)
    log.info(f"Wrote {path}")


def box_cell(box: Box) -> str:
    return " ".join(f"{side:.0f}" for side in box)
