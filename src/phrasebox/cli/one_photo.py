"""What `ground` and `detect` share: naming the photo, and writing images of the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from phrasebox.cli import options
from phrasebox.drawing.style import DRAWN_MARK
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import EXAMPLE, atomic_file, example_photos, read_bytes
from phrasebox.outputs import check_ours, check_replaceable
from phrasebox.progress import log
from phrasebox.values.boxes import Box
from phrasebox.values.grounding import Grounding, instances_in
from phrasebox.values.photo import Photo

BOX_HEADING = "box (left top right bottom)"
_PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_WRITTEN_MARK = b"Written by phrasebox"


def photo_path(name: str) -> str:
    if not name.startswith(EXAMPLE):
        return name
    examples = example_photos()
    check_choice("example", name.removeprefix(EXAMPLE), [one.removeprefix(EXAMPLE) for one in examples])
    return str(examples[name])


@dataclass(frozen=True)
class Images:
    """The images that a command is to write of its results."""

    draw: Path | None
    masks: bool
    cutouts: Path | None
    blur: Path | None
    overwrite: bool

    @property
    def needs(self) -> dict[str, Any]:
        """The arguments that `ground` or `detect` must get for them."""
        return {"masks": self.masks or bool(self.cutouts), "high_recall": bool(self.blur)}

    def check(self, result_count: int, *inputs: str) -> None:
        """Before any work is done."""
        pictures = _numbered(self.draw, result_count)
        for path in pictures + _numbered(self.blur, 1):
            check_picture(path, *inputs, overwrite=self.overwrite)
        if self.blur and self.blur.resolve() in map(Path.resolve, pictures):
            raise PhraseboxError(f"{self.blur}: --draw and --blur need a file each")
        if self.cutouts:
            options.check_output(self.cutouts / "cutout.png")

    def write(self, results: Sequence[Grounding], photo: Photo) -> None:
        """Each result gets a picture. One blurred photo hides what all of them found."""
        from phrasebox.drawing.edited import blur_results

        for result, path in zip(results, _numbered(self.draw, len(results)), strict=False):
            save_picture(result.draw(), path)
        if self.blur:
            save_picture(blur_results(photo, results), self.blur)
        if self.cutouts:
            _write_cutouts(results, Path(photo.name).stem, self.cutouts)


images = options.group(
    "images",
    Images,
    options.file("--draw", help="Write a picture; numbered, if there are several."),
    options.masks,
    options.folder("--cutouts", help="Write each instance as a transparent PNG."),
    options.file("--blur", help="Look closely, and write the photo with all that was found covered."),
    options.overwrite_picture,
)


def _numbered(path: Path | None, count: int) -> list[Path]:
    if path is None:
        return []
    return [path] if count == 1 else [path.parent / f"{path.stem}-{place + 1}{path.suffix}" for place in range(count)]


def check_picture(path: Path, *inputs: str, overwrite: bool) -> None:
    if path.suffix.lower() not in _PICTURE_FORMATS:
        raise PhraseboxError(f"{path}: a picture's name ends in one of {', '.join(_PICTURE_FORMATS)}")
    options.check_output(path, *map(Path, inputs))
    check_replaceable(path, _is_our_picture, overwrite=overwrite or _is_our_picture(path))


def _is_our_picture(path: Path) -> bool:
    return path.is_file() and any(map(read_bytes(path).__contains__, (_WRITTEN_MARK, DRAWN_MARK)))


def _write_cutouts(results: Sequence[Grounding], photo_stem: str, folder: Path) -> None:
    from phrasebox.datasets.images import file_stem
    from phrasebox.datasets.labels import UniqueStems

    stems = UniqueStems()
    for result in results:
        names = [phrase.text for phrase in result.phrases for _ in phrase.instances]
        for name, piece in zip(names, result.cutouts(), strict=True):
            path = folder / f"{stems.take(f'{photo_stem}-{file_stem(name)}')}.png"
            check_ours(path, _is_our_picture)
            save_picture(piece, path)
    if not any(map(instances_in, results)):
        log.warning("Nothing was found, so nothing is cut out")


def save_picture(image: Image.Image, path: Path) -> None:
    """With a mark, by which the next command knows that it may replace the file."""
    name, mark, text = _PICTURE_FORMATS[path.suffix.lower()], image.info.get("comment", _WRITTEN_MARK), PngInfo()
    text.add_text("Comment", _WRITTEN_MARK)
    marked = {
        "JPEG": {"comment": mark, "subsampling": 0},
        "PNG": {"pnginfo": text},
        "WEBP": {"xmp": b"<!-- %s -->" % _WRITTEN_MARK},
    }
    with atomic_file(path) as file:
        image.save(file, name, quality=95, **marked[name])
    log.info(f"Wrote {path}")


def box_cell(box: Box) -> str:
    return " ".join(f"{side:.0f}" for side in box)
