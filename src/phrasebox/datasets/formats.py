"""Recognise a data set from its files, and read one split of it."""

from pathlib import Path

from phrasebox.datasets import flickr, refcoco
from phrasebox.datasets.example import Dataset
from phrasebox.errors import PhraseboxError


def read_dataset(path: Path, split: str, photos: Path | None = None) -> Dataset:
    """`photos` is the folder of the photos, where they are not in the format's usual place."""
    if not path.exists():
        raise PhraseboxError(f"{path}: no such file or folder")
    for reader in (flickr, refcoco):
        if reader.recognises(path):
            dataset = reader.read(path, split, photos)
            if not dataset.examples:
                raise PhraseboxError(f"{path}: split {split!r} has no captions")
            return dataset
    raise PhraseboxError(
        f"{path}: not a known data set. Expected Flickr30k Entities (Sentences/, Annotations/ and {split}.txt, or "
        "annotations.zip) or RefCOCO (refs(unc).p and instances.json)"
    )
