"""`phrasebox convert`: a run's results or a data set, in another format."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from phrasebox.datasets.annotations import as_labels
from phrasebox.datasets.formats import first_line, is_dataset, read_as_written
from phrasebox.datasets.labels import Labels, Record
from phrasebox.datasets.photos import FOLDER_FIELDS, PhotoFolder, run_folder
from phrasebox.datasets.results import read_labelled
from phrasebox.datasets.splits import UNSPLIT, choose_split, of_split
from phrasebox.errors import PhraseboxError
from phrasebox.files import is_binary
from phrasebox.labelling.exports import Output
from phrasebox.labelling.journal import JOURNAL_FILE, open_journal
from phrasebox.labelling.replacing import digest_of
from phrasebox.labelling.selection import least_certain, with_only, without_changed
from phrasebox.language.name_forms import FACE, PLATE, private_things
from phrasebox.loading import load
from phrasebox.model import Model
from phrasebox.progress import LeftOut, log, progress
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox, instances_in, with_instances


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
                if journal.photo_counts()[0] or not any(journal.records()):
                    raise PhraseboxError(f"{path}: its run is not finished; repeat its command")
                yield without_changed(Labels(journal.records, PhotoFolder.of_file(path, photos)), path)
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
        PhotoFolder.of_file(path, photos, fields=first),
        splits={image: name or UNSPLIT for image, name in splits.items()} if any(splits.values()) else {},
        names_folder=not first.keys().isdisjoint(FOLDER_FIELDS),
    )
    if split and labels.splits:
        chosen = choose_split(path, split, set(labels.splits.values()))
        labels = with_only(labels, {image for image, name in labels.splits.items() if name == chosen})
    left_out.warn(path)
    return without_changed(labels, path)


def with_masks(labels: Labels, model: Model) -> Labels:
    """The same labels, in which each instance that had no mask has one. No box changes."""
    records = list(labels.records())
    unmasked = defaultdict(list)
    for place, record in enumerate(records):
        if not all(one.compact_mask for one in instances_in(record.result)):
            unmasked[record.image].append(place)
    for image, places in progress(unmasked.items(), "Masking", unit="photo"):
        first = records[places[0]].result
        photo = labels.open_photo(image, (first.width, first.height))
        # Several captions share one scene. A single one skips the detector, which masks do not need.
        source = model.encode(photo) if len(places) > 1 else photo
        for place in places:
            masked = replace(model.add_masks(source, records[place].result), _photo=None)
            records[place] = replace(records[place], result=masked)
    return replace(labels, records=lambda: iter(records))


def without_masks(labels: Labels) -> Labels:
    return replace(
        labels,
        records=lambda: (replace(one, result=with_instances(one.result, _box_alone)) for one in labels.records()),
        crowds={image: [(name, _box_alone(one)) for name, one in crowds] for image, crowds in labels.crowds.items()},
    )


def _box_alone(one: ScoredBox) -> ScoredBox:
    return replace(one, compact_mask=None)


def with_high_recall(labels: Labels, open_model: Callable[[], Model]) -> Labels:
    """Before blurring, search again with `high_recall`, since an ordinary run misses many faces and plates.

    Each model-made result that asked for those gets a second result beside it. Boxes with scores count as model-made.
    """
    model, records = cache(open_model), list(labels.records())
    for record in progress(labels.complete_records(), "Looking closer", unit="result", total=len(records)):
        if (record.result.model or labels.has_scores) and any(map(_is_private, record.result.phrases)):
            records.append(replace(record, result=_asked_again(model(), labels, record)))
    return replace(labels, records=lambda: iter(records))


def _asked_again(model: Model, labels: Labels, record: Record) -> Grounding:
    result = record.result
    photo = labels.open_photo(record.image, (result.width, result.height))
    if result.phrases[0].class_id is None:
        again = model.ground(photo, result.caption, spans=[one.span for one in result.phrases], high_recall=True)
    else:
        again = model.detect(photo, [one.text for one in filter(_is_private, result.phrases)], high_recall=True)
    return replace(again, phrases=tuple(filter(_is_private, again.phrases)), main=None, relations=(), _photo=None)


def _is_private(phrase: Phrase) -> bool:
    return private_things(phrase.text) in ([FACE], [PLATE])
