"""Results as a folder of pictures."""

from dataclasses import replace
from pathlib import Path

from phrasebox.datasets.labels import Labels, unique_stem
from phrasebox.errors import PhraseboxError
from phrasebox.progress import progress
from phrasebox.values.photo import open_photo


def write(labels: Labels, out: Path) -> None:
    stems: set[str] = set()
    for record in progress(labels.records(), "Drawing", unit="picture"):
        path, result = labels.photo(record.image), record.result
        photo = open_photo(path)
        if (photo.width, photo.height) != (result.width, result.height):
            raise PhraseboxError(f"{path}: is not of the size {result.width}×{result.height} that its result is for")
        replace(result, _photo=photo).draw().save(out / f"{unique_stem(path.stem, stems)}.jpg", quality=90)
