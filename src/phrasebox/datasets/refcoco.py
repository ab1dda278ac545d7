"""RefCOCO, RefCOCO+ and RefCOCOg."""

import io
import pickle
from pathlib import Path
from typing import Any, NoReturn

from phrasebox.datasets.coco import instance_of
from phrasebox.datasets.example import Dataset, Example, phrase_target
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.datasets.splits import choose_split
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_text, read_bytes, read_json, reading
from phrasebox.progress import LeftOut
from phrasebox.values.boxes import checked_frame

# Where a folder has several ways to split, the first of these is the one that papers report.
_REFS_FILES = ("refs(unc).p", "refs(umd).p", "refs(google).p")
_NAMES = {"refcoco": "RefCOCO", "refcoco+": "RefCOCO+", "refcocog": "RefCOCOg"}
_REF_FIELDS = "ref_id image_id ann_id category_id file_name split sentences sent_ids".split()


def recognises(path: Path) -> bool:
    return _refs_file(path) is not None


def splits(path: Path) -> list[str]:
    refs_file = _refs_file(path) or path
    return _splits(refs_file, _load_plain_pickle(refs_file))


def read(path: Path, split: str | None, photos: Path | None) -> Dataset:
    refs_file = _refs_file(path) or path
    root = refs_file.absolute().parent
    folder = PhotoFolder(photos, [base / name for base in (root, root.parent) for name in ("images", "train2014")])
    refs = _load_plain_pickle(refs_file)
    instances = read_json(root / "instances.json")
    with reading(root / "instances.json"):
        images = {
            image["id"]: (Path(image["file_name"]).stem, checked_frame(image["width"], image["height"]))
            for image in instances["images"]
        }
        annotations = {annotation["id"]: annotation for annotation in instances["annotations"]}
    split = choose_split(refs_file, split, _splits(refs_file, refs))
    examples, left_out = [], LeftOut()
    for number, ref in enumerate(refs):
        with reading(f"{refs_file}, record {number}"):
            if ref["split"] != split:
                continue
            if ref["image_id"] not in images or ref["ann_id"] not in annotations:
                raise PhraseboxError(f"instances.json lacks image {ref['image_id']} or annotation {ref['ann_id']}")
            photo_id, frame = images[ref["image_id"]]
            left_out.add_fields("refs", ref, _REF_FIELDS)
            left_out.add("refs without a sentence", f"record {number}", not ref["sentences"])
            if not (one := instance_of(annotations[ref["ann_id"]], frame, f"record {number}", left_out)):
                continue
            for sentence in ref["sentences"]:
                caption = str(sentence["sent"])
                target = phrase_target((0, len(caption)), [one])
                examples.append(Example(photo_id, folder.find(photo_id), frame, caption, (target,), referring=True))
    return Dataset(_NAMES.get(root.name.lower(), root.name), split, tuple(examples), folder.path, left_out=left_out)


def _splits(refs_file: Path, refs: Any) -> list[str]:
    with reading(refs_file):
        return sorted({checked_text(ref["split"], "split") for ref in refs})


def _refs_file(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix == ".p" else None
    return next((path / name for name in _REFS_FILES if (path / name).is_file()), None)


class _PlainUnpickler(pickle.Unpickler):
    """Builds lists, dictionaries, strings and numbers. A pickle can run code only through a name that it looks up."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is allowed")


def _load_plain_pickle(path: Path) -> Any:
    content = read_bytes(path)
    try:
        return _PlainUnpickler(io.BytesIO(content), encoding="utf-8", errors="replace").load()
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise PhraseboxError(f"{path}: not a RefCOCO refs file: {error}") from None
