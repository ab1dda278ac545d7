"""Start a project from boxes that exist. A model's become suggestions, and a data set's are kept as a person's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phrasebox.datasets.class_names import with_stand_ins
from phrasebox.datasets.formats import is_dataset
from phrasebox.datasets.labels import Detected
from phrasebox.errors import PhraseboxError
from phrasebox.labelling.convert import opened_labels
from phrasebox.progress import counted, log
from phrasebox.review.database import Database
from phrasebox.review.photos import Photos
from phrasebox.review.records import Decisions, KeptBox, Suggestion, inside
from phrasebox.values.classes import ObjectClass


@dataclass(frozen=True)
class Imported:
    folder: Path
    by_name: dict[str, Detected]
    """The photos that are there, by their paths in `folder`."""
    classes: Sequence[ObjectClass]
    class_ids: dict[str, int]
    """By the names that `by_name` uses, which `classes` may have had to replace."""
    is_models: bool


def read_boxes(source: Path, photos: Path | None) -> Imported:
    with opened_labels(source, None, photos, needs_photos=True) as labels:
        classes, detected = labels.by_photo()
        is_models = any(record.result.model for record in labels.records())
    paths = {image: labels.photos.find(image) for image in detected}
    if missing := [image for image, path in paths.items() if not path]:
        count = counted(len(missing), "photo is", "photos are")
        if len(missing) == len(paths):
            raise PhraseboxError(f"{count} not in {labels.photos.path}, such as {missing[0]}; --photos names a folder")
        log.warning(f"{count} not in {labels.photos.path} and left out, such as {missing[0]}")
    if crowd_count := sum(len(photo.crowds) for photo in detected.values()):
        log.warning(f"{counted(crowd_count, 'box', 'boxes')} marked as crowds or as difficult are left out")
    log.info(f"The boxes of {source} are {'suggestions' if is_models else 'kept'}, and no photo is reviewed yet")
    by_name = {labels.photos.name_of(path): detected[image] for image, path in paths.items() if path}
    class_ids = {kind.name: kind.id or 0 for kind in classes}
    return Imported(labels.photos.path, by_name, with_stand_ins(classes) if classes else (), class_ids, is_models)


def read_boxes_among_photos(folder: Path) -> Imported | None:
    """From the files that a labelling tool has left in a folder of photos. Other files do not keep it from opening."""
    try:
        return read_boxes(folder, None) if is_dataset(folder) else None
    except PhraseboxError as error:
        log.warning(f"The photos are opened without any boxes. {error}")
        return None


def store_boxes(imported: Imported, photos: Photos, database: Database) -> None:
    for name, photo in imported.by_name.items():
        if (photo_id := photos.id_of(imported.folder.resolve() / name)) is None:
            log.warning(f"{name}: lies outside {photos.folder}, and is left out")
            continue
        database.run("UPDATE photos SET width = ?, height = ? WHERE id = ?", photo.width, photo.height, photo_id)
        found = [
            Suggestion(imported.class_ids[kind], box_xyxy, one.score)
            for kind, one in photo.instances
            if (box_xyxy := inside(one.box, photo.width, photo.height))
        ]
        if imported.is_models:
            photos.suggest(photo_id, database.generation, found, None)
        else:
            boxes = tuple(KeptBox(one.class_id, one.box, "imported") for one in found)
            photos.decide(photo_id, photos.record(photo_id).revision, Decisions(boxes))
