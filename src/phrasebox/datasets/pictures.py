"""Results as a folder of pictures."""

from dataclasses import replace
from pathlib import Path

from phrasebox.datasets.labels import Labels, UniqueStems
from phrasebox.errors import PhraseboxError
from phrasebox.progress import progress
from phrasebox.values.photo import open_photo


def write(labels: Labels, out: Path) -> None:
    stems = UniqueStems()
    for record in progress(labels.records(), "Drawing", unit="picture"):
        path, result = labels.photo(record.image), record.result
        photo = open_photo(path)
        if (photo.width, photo.height) != (result.width, result.height):
            raise PhraseboxError(f"{path}: is not of the size {result.width}×{result.height} that its result is for")
        replace(result, _photo=photo).draw().save(out / f"{stems.take(path.stem)}.jpg", quality=90)
