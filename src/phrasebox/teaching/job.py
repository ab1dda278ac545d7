"""`phrasebox.teach`, from its arguments to a model's folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json, read_text
from phrasebox.loading import DEFAULT_MODEL, load, taught_folder
from phrasebox.model import Model
from phrasebox.outputs import check_ours
from phrasebox.progress import log
from phrasebox.runtime.folder import CARD_FILE, SETTINGS_FILE, locked_folder
from phrasebox.scoring.few_shot.folder import TaughtFolder, holds_only_taught, is_taught, open_taught, write_taught
from phrasebox.scoring.few_shot.head import TaughtClass, TaughtClasses
from phrasebox.teaching.choosing import choose_settings
from phrasebox.teaching.labelled import (
    Data,
    Labelled,
    LabelledPhoto,
    PathLike,
    class_groups,
    has_box,
    joined,
    read_labelled,
)
from phrasebox.teaching.learning import FeatureExtractor, learn
from phrasebox.teaching.lesson import ClassReport, Lesson, card
from phrasebox.teaching.memory import EarlierPhotos, earlier_photos, remember, warn_of_absent
from phrasebox.values.classes import ObjectClass, checked_classes

_MOST_NAMED = 10


def teach(
    data: Data,
    *,
    out: PathLike,
    model: Model | PathLike = DEFAULT_MODEL,
    classes: Iterable[str | ObjectClass] | None = None,
    tile: bool = False,
    split: str = "train",
    photos: PathLike | None = None,
    overwrite: bool = False,
) -> Lesson:
    """Learn classes from photos in which all of their things are boxed.

    Args:
        data: The path of a data set, several such paths, or pairs of a photo or scene and its boxes by class, as in
            `("a.jpg", {"platelet": [[40, 60, 72, 95]]})`. Boxes are [left, top, right, bottom] in pixels.
        out: The folder for the model. It may be that of `model`, which is then taught more.
        model: The model to start from. One that was taught keeps its classes, and its photos count too.
        classes: Learn only these, with their ids, synonyms and thresholds. By default, all that have a box.
        tile: Also look at tiles, for small things. The model then does so by itself.
        split: The split of each data set that has several.
        photos: The data sets' photos, if they are not in their usual place.
        overwrite: Replace another model that was taught in `out`, whose classes are then lost.
    """
    if not isinstance(out, str | os.PathLike):
        raise PhraseboxError(f"out is the path of a folder, not {type(out).__name__}")
    with claimed(Path(out), model, overwrite=overwrite):
        given = read_checked(data, classes, split, None if photos is None else Path(photos))
        return teach_labelled(given, Path(out), model if isinstance(model, Model) else load(model), tile)


@contextmanager
def claimed(out: Path, start: Model | PathLike, *, overwrite: bool) -> Iterator[None]:
    """Be the only one who teaches into `out`, where nothing may be that `start` does not know too."""
    with locked_folder(out):
        check_ours(out, holds_only_taught)
        if is_taught(out) and not overwrite:
            folder = start.few_shot.folder if isinstance(start, Model) else taught_folder(start)
            if not folder or folder.header != read_json(out / SETTINGS_FILE):
                raise PhraseboxError(
                    f"{out}: holds a model whose lessons would be lost; start from it with --model {out} to teach it "
                    "more, choose another --out, or replace it with --overwrite"
                )
        yield


def read_checked(data: Data, classes: Iterable[str | ObjectClass] | None, split: str, photos: Path | None) -> Labelled:
    """All that can be refused before a model is loaded."""
    wanted = None if classes is None else checked_classes(classes)
    given = read_labelled(data, split, photos)
    given = replace(given, classes=wanted or given.classes)
    _check(given, needs_every_class=bool(wanted))
    return given


def teach_labelled(
    given: Labelled,
    out: Path,
    model: Model,
    tile: bool = False,
    *,
    is_part: bool = False,
    checkpoint: Callable[[], None] = lambda: None,
) -> Lesson:
    """The caller has claimed `out`. With `is_part`, that lies in the folder of the model that it belongs to.

    `checkpoint` may raise to stop it. It is called for each photo, from any thread, and just before the writing.
    """
    few_shot = model.few_shot
    before, tile = few_shot.taught, tile or few_shot.taught.tile
    names = {category.name.lower() for category in given.classes}
    earlier = earlier_photos(few_shot.folder, given.photos) if few_shot.folder else EarlierPhotos()
    warn_of_absent(earlier, names)
    everything = _with_earlier(given, before, earlier.present) if few_shot.folder else given
    extractor = FeatureExtractor(model, tile, checkpoint)
    _check_two_photos(given.classes, everything.photos)
    extractor.read(everything.classes)  # A model that cannot detect is refused before any photo is encoded.
    photos = extractor.encode(everything.photos)
    anew = [category for category in everything.classes if category.name.lower() in names]
    _check(Labelled(anew, photos))
    _check_two_photos(anew, photos)

    known, heads, reports = dict(before.by_name), list(before.heads), dict[str, ClassReport]()
    for classes, theirs in class_groups(anew, photos):
        learned = learn(extractor, classes, theirs)
        for one, report in choose_settings(classes, learned.trials, theirs, len(heads)):
            known[one.category.name.lower()], reports[one.category.name.lower()] = one, report
        heads.append(learned.head)
    _warn_of_unlearned([category.name for category in anew if category.name.lower() not in known])
    order = [category.name.lower() for category in everything.classes]
    taught = _without_unused_heads(TaughtClasses([known[name] for name in order if name in known], heads, tile))
    in_order = tuple(reports[name] for name in order if name in reports)
    text = card(Path(few_shot.base).name, in_order, len(photos))
    read = {photo.digest for photo in photos}
    unread = [photo for photo in (*earlier.present, *earlier.away) if photo.digest not in read]
    checkpoint()
    memory = remember([*photos, *unread], out, earlier.last_seen)
    write_taught(out, taught, None if is_part else few_shot.base, few_shot.speed, model.detector_name, memory, text)
    folder = open_taught(out)
    return Lesson(replace(model, name=folder.name, few_shot=few_shot.with_folder(folder)), len(photos), in_order)


def carry_over(folder: TaughtFolder, out: Path) -> None:
    """Copy a taught folder into that of another model, from where other paths lead to its photos."""
    earlier = earlier_photos(folder)
    memory = remember([*earlier.present, *earlier.away], out, earlier.last_seen)
    text = read_text(folder.path / CARD_FILE) if (folder.path / CARD_FILE).is_file() else ""
    write_taught(out, folder.taught, None, folder.speed, folder.detector, memory, text)


def _check(labelled: Labelled, needs_every_class: bool = False) -> None:
    unboxed = [category.name for category in labelled.classes if not has_box(category, labelled.photos)]
    if unboxed and needs_every_class:
        raise PhraseboxError(f"the class {unboxed[0]!r} has no box to learn from")
    if len(unboxed) == len(labelled.classes):
        raise PhraseboxError("the photos have no box to learn from")


def _check_two_photos(classes: Sequence[ObjectClass], photos: Sequence[LabelledPhoto]) -> None:
    for categories, theirs in class_groups(classes, photos):
        if len(theirs) < 2:
            raise PhraseboxError(
                f"{categories[0].name!r} is labelled on one photo only, and teaching needs two different ones; "
                "until there are more, use its boxes as examples"
            )


def _with_earlier(given: Labelled, before: TaughtClasses, photos: Sequence[LabelledPhoto]) -> Labelled:
    """Earlier classes keep their ids, and their synonyms unless new ones are given."""
    new = {category.name.lower(): category for category in given.classes}
    classes = [
        replace(new[name], id=known.category.id, synonyms=new[name].synonyms or known.category.synonyms)
        if name in new
        else known.category
        for name, known in before.by_name.items()
    ]
    return joined([Labelled(classes, photos), given])


def _warn_of_unlearned(names: Sequence[str]) -> None:
    if names:
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        log.warning(f"There is no box of {', '.join(map(repr, names[:_MOST_NAMED]))}{more}, so it is not taught")


def _without_unused_heads(taught: TaughtClasses) -> TaughtClasses:
    used = sorted({known.head for known in taught.classes if known.head is not None})
    classes: list[TaughtClass] = [
        known if known.head is None else replace(known, head=used.index(known.head)) for known in taught.classes
    ]
    return TaughtClasses(classes, [taught.heads[number] for number in used], taught.tile)
