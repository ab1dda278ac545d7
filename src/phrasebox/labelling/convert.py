"""`phrasebox convert`: a run's results or a data set, in another format."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from phrasebox.datasets.annotations import as_labels
from phrasebox.datasets.file_splits import of_split
from phrasebox.datasets.formats import first_line, is_dataset, read_as_written
from phrasebox.datasets.labels import Labels
from phrasebox.datasets.photos import PhotoFolder, run_folder
from phrasebox.datasets.recorded_folder import FOLDER_FIELDS, recorded_folder
from phrasebox.datasets.results import read_labelled
from phrasebox.datasets.splits import UNSPLIT, choose_split
from phrasebox.errors import PhraseboxError
from phrasebox.files import is_binary
from phrasebox.labelling.blurring import with_high_recall
from phrasebox.labelling.exports import Output
from phrasebox.labelling.journal import JOURNAL_FILE, open_journal
from phrasebox.labelling.masking import with_masks, without_masks
from phrasebox.labelling.replacing import digest_of
from phrasebox.labelling.run import labels_of
from phrasebox.labelling.selection import least_certain, with_only, without_changed
from phrasebox.model import Model, load
from phrasebox.progress import LeftOut, log


def convert(
    source: Path,
    output: Output,
    split: str | None,
    photos: Path | None,
    doubtful_count: int | None,
    masks: bool | None = None,
    open_model: Callable[[], Model] = load,
) -> None:
    """With `doubtful_count`, only so many of the least certain photos. `masks` adds masks, or drops them."""
    output.check_replaceable()
    with opened_labels(source, split, photos, needs_photos=output.is_folder) as labels:
        if doubtful_count and not (next(labels.records()).result.model or labels.has_scores):
            raise PhraseboxError(f"{source}: --least-certain needs a model's scores, which this data set lacks")
        labels = least_certain(labels, doubtful_count) if doubtful_count else labels
        if masks is not None:
            labels = with_masks(labels, open_model()) if masks else without_masks(labels)
        if output.format == "blurred":
            labels = with_high_recall(labels, open_model)
        output.write(replace(labels, url_prefix=output.url_prefix))
    log.info(f"Wrote {output.path}")


@contextmanager
def opened_labels(path: Path, split: str | None, photos: Path | None, *, needs_photos: bool) -> Iterator[Labels]:
    """Our JSONL is read itself, so that corrections in it count. Another output has less than its run's journal."""
    run = run_folder(path)
    if not path.exists():
        cause = "its run is not finished; repeat its command" if run.exists() else "no such file or folder"
        raise PhraseboxError(f"{path}: {cause}")
    first = first_line(path)[1] if path.is_file() and not is_binary(path) and path.suffix != ".p" else None
    if isinstance(first, dict) and "phrases" in first:
        yield _of_jsonl(path, first, split, photos)
        return
    if (run / JOURNAL_FILE).is_file():
        with open_journal(run, only_to_read=True) as journal:
            if journal.wrote(digest_of(path)):
                if damaged := journal.damaged_keys():
                    raise PhraseboxError(f"{run}: {len(damaged):,} results are damaged; repeat its command to mend it")
                if journal.photo_counts()[0] or not any(journal.lines()):
                    raise PhraseboxError(f"{path}: its run is not finished; repeat its command")
                yield without_changed(labels_of(journal, PhotoFolder.of_file(path, photos)), path)
                return
        if not is_dataset(path):
            raise PhraseboxError(f"{path}: has changed since its run, whose results would lack those changes")
        log.info(f"{path} has changed since its run, so it is read as a data set")
    datasets = read_as_written(path, split, photos)
    yield as_labels([of_split(path, dataset, split) for dataset in datasets] if split else datasets, needs_photos)


def _of_jsonl(path: Path, first: dict[str, Any], split: str | None, photos: Path | None) -> Labels:
    left_out = LeftOut()
    # Faults and conflicts are told in this first pass, before anything is written.
    splits = {record.image: name for record, name in read_labelled(path, left_out)}
    labels = Labels(
        lambda: (record for record, _ in read_labelled(path, LeftOut(), warn=False)),
        PhotoFolder.of_file(path, photos, recorded=recorded_folder(first)),
        splits={image: name or UNSPLIT for image, name in splits.items()} if any(splits.values()) else {},
        names_folder=not first.keys().isdisjoint(FOLDER_FIELDS),
    )
    if split and labels.splits:
        chosen = choose_split(path, split, set(labels.splits.values()))
        labels = with_only(labels, {image for image, name in labels.splits.items() if name == chosen})
    left_out.warn(path)
    return without_changed(labels, path)
