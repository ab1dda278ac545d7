"""Results as a folder of pictures."""

from dataclasses import replace
from pathlib import Path

from phrasebox.datasets.labels import Labels, UniqueStems
from phrasebox.progress import progress


def write(labels: Labels, out: Path) -> None:
    stems = UniqueStems()
    for record in progress(labels.records(), "Drawing", unit="picture"):
        path, result = labels.photo(record.image), record.result
        photo = labels.open_photo(record.image, (result.width, result.height))
        replace(result, _photo=photo).draw().save(out / f"{stems.take(path.stem)}.jpg", quality=90)
