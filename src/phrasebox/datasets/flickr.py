"""Flickr30k Entities, as a folder or as the official zip."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from phrasebox.datasets.example import Dataset, Example, MissingSplit, Target
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.datasets.splits import choose_split
from phrasebox.errors import PhraseboxError
from phrasebox.files import decode_text, parse_xml, read_bytes, reading
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import Box, checked_box, checked_frame

_PHRASE = re.compile(r"\[/EN#(\d+)((?:/\w+)+) +([^\[\]]+?) *\]")
_ARCHIVE = "annotations.zip"
_MAX_MEMBER_BYTES = 200_000_000


def recognises(path: Path) -> bool:
    return (path / "Sentences").is_dir() or (path / _ARCHIVE).is_file() or path.suffix.lower() == ".zip"


def splits(path: Path) -> list[str]:
    return _Files(path).splits()


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    files = _Files(path)
    if not files.splits():
        raise MissingSplit(f"{path}: no split: expected {split or 'val'}.txt, a list of photo ids, in or beside it")
    split = choose_split(path, split, files.splits())
    folder = PhotoFolder(photos, [files.root / name for name in ("images", "flickr30k-images", "flickr30k_images")])
    examples, left_out = list[Example](), LeftOut()
    unlisted = sorted(files.photo_ids().difference(*map(files.listed, files.splits())))
    left_out.add("photos that no split lists", "".join(unlisted[:1]), len(unlisted))
    for photo_id in files.listed(split):
        annotation = f"Annotations/{photo_id}.xml"
        content = files.read(annotation)
        with reading(path / annotation):
            frame, boxes = _parse_annotation(content)
        name = f"Sentences/{photo_id}.txt"
        text = decode_text(files.read(name), path / name)
        left_out.add("photos without a caption", photo_id, not text.strip())
        for number, line in enumerate(text.split("\n"), start=1):
            if line.strip():
                with reading(f"{path / name}, line {number}"):
                    caption, targets = _parse_sentence(line.strip(), boxes)
                examples.append(Example(photo_id, folder.find(photo_id), frame, caption, targets))
    return Dataset("Flickr30k Entities", split, tuple(examples), folder.path, left_out=left_out)


def _parse_sentence(line: str, boxes: dict[str, list[Box]]) -> tuple[str, tuple[Target, ...]]:
    caption, targets, position = "", [], 0
    for match in _PHRASE.finditer(line):
        chain, types, text = match.groups()
        caption += line[position : match.start()]
        if types != "/notvisual":
            span = (len(caption), len(caption) + len(text))
            targets.append(Target(span, tuple(types[1:].split("/")), tuple(boxes.get(chain, ()))))
        caption += text
        position = match.end()
    caption += line[position:]
    if "[/EN#" in caption:
        raise PhraseboxError("a phrase is not of the form [/EN#7/people A girl]")
    return caption, tuple(targets)


def _parse_annotation(content: bytes) -> tuple[tuple[int, int], dict[str, list[Box]]]:
    root = parse_xml(content)
    boxes: dict[str, list[Box]] = {}
    for thing in root.iter("object"):
        if (corners := thing.find("bndbox")) is not None:
            # The files count pixels from 1.
            box = checked_box([float(corners.findtext(side, "")) - 1 for side in ("xmin", "ymin", "xmax", "ymax")])
            for chain in thing.iter("name"):
                boxes.setdefault((chain.text or "").strip(), []).append(box)
    return checked_frame(root.findtext("size/width"), root.findtext("size/height")), boxes


class _Files:
    """The data set's files by their names, be they loose or in a zip, or in a zip inside the repository's zip."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.root = path if path.is_dir() else path.parent
        self._members: dict[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]] = {}
        if not (path / "Sentences").is_dir():
            self._members = dict(self._list(read_bytes(path / _ARCHIVE if path.is_dir() else path), nested=False))

    def splits(self) -> list[str]:
        names = {*self._members, *(file.name for file in self.root.glob("*.txt"))}
        stems = (name.removesuffix(".txt") for name in names if name.endswith(".txt") and "/" not in name)
        return sorted(stem for stem in stems if stem.lower() not in ("readme", "license"))

    def listed(self, split: str) -> list[str]:
        """The ids of its photos."""
        names = decode_text(self.read(f"{split}.txt"), self.root / f"{split}.txt").split()
        return list(dict.fromkeys(Path(name).stem for name in names))

    def photo_ids(self) -> set[str]:
        """Of all that have captions."""
        loose = (f"Sentences/{file.name}" for file in self.root.glob("Sentences/*.txt"))
        return {Path(name).stem for name in (*self._members, *loose) if re.fullmatch(r"Sentences/[^.].*\.txt", name)}

    def read(self, name: str) -> bytes:
        return self._extract(*self._members[name]) if name in self._members else read_bytes(self.root / name)

    def _list(self, content: bytes, nested: bool) -> Iterator[tuple[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]]]:
        try:
            archive = zipfile.ZipFile(io.BytesIO(content))
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise PhraseboxError(f"{self._path}: not a readable zip: {error}") from None
        for member in archive.infolist():
            *folders, name = member.filename.split("/")
            if name == _ARCHIVE and not nested:
                yield from self._list(self._extract(archive, member), nested=True)
            elif folders[-1:] in (["Sentences"], ["Annotations"]):
                yield f"{folders[-1]}/{name}", (archive, member)
            else:
                yield name, (archive, member)

    def _extract(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
        if member.file_size > _MAX_MEMBER_BYTES:
            raise PhraseboxError(f"{self._path}: {member.filename} is too large to be an annotation file")
        try:
            return archive.read(member)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
            raise PhraseboxError(f"{self._path}: {member.filename} cannot be unpacked: {error}") from None
