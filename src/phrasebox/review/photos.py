"""A project's photos, with what a person has decided and a model has suggested on each."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from phrasebox.datasets.project import SPLIT
from phrasebox.errors import PhraseboxError
from phrasebox.review.database import Database
from phrasebox.review.marks import PLACE, Marks
from phrasebox.review.photo_files import PhotoFiles
from phrasebox.review.records import ClassBox, Conflict, Counts, Decisions, PhotoRecord, Suggestion
from phrasebox.video.names import clock_time, moment_of

MAX_BOXES = 10_000
Confirmed = Literal["imported", "unchecked"]
Order = Literal["name", "useful", "disagreement"]
_NEWEST_CLASS = "(SELECT IFNULL(MAX(number), 0) FROM classes)"
_DONE = f"(is_reviewed AND newest_class >= {_NEWEST_CLASS} AND NOT is_replaced)"
_TO_DO = f"NOT is_missing AND NOT {_DONE} AND fault IS NULL"
_TO_CONFIRM: dict[Confirmed, str] = {
    "imported": "came_with IS 'labels' AND NOT is_reviewed AND fault IS NULL",
    "unchecked": f"is_reviewed AND NOT {_DONE} AND fault IS NULL",
}
_ORDERS: dict[Order, str] = {
    "name": "",
    # Usefulness compares only within one generation of suggestions.
    "useful": f"{_DONE}, fault NOT NULL, generation DESC, usefulness DESC,",
    # The expected number of faults in a photo's labels.
    "disagreement": "(SELECT TOTAL(score) FROM disagreements WHERE photo_id = id AND is_open) DESC,",
}
_LABELLED = "(is_reviewed OR came_with IS 'labels') AND fault IS NULL"
_WORTH_SHOWING = "score >= 0.3"
_DISPUTED = f"id IN (SELECT photo_id FROM disagreements WHERE is_open AND {_WORTH_SHOWING})"


class Photos:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self.folder = database, folder
        self.marks, self.files = Marks(database), PhotoFiles(database, folder)

    def ids(self, class_id: int | None = None, is_done: bool | None = None, order: Order = "name") -> list[int]:
        """A class counts where it has a box or a suggestion. A photo is done if it is reviewed for every class."""
        return self._database.column(
            f"""SELECT id FROM photos WHERE NOT is_missing AND (?1 IS NULL OR {_DONE} = ?1) AND (?2 IS NULL
                OR EXISTS (SELECT 1 FROM boxes WHERE class_id = ?2 AND photo_id = id)
                OR EXISTS (SELECT 1 FROM suggestions WHERE class_id = ?2 AND photo_id = id AND is_open)
            ) ORDER BY {_ORDERS[order]} natural_key(name), name""",
            is_done,
            class_id,
        )

    def reviewed_ids(self) -> list[int]:
        """Also those that were reviewed before a class was added, or before their file was replaced."""
        statement = "SELECT id FROM photos WHERE is_reviewed AND NOT is_missing ORDER BY time_key(name)"
        return self._database.column(statement)

    def labelled(self) -> dict[int, int]:
        """The photos on which people have boxed every thing, each with the `number` of the newest class for that."""
        newest = "CASE WHEN is_reviewed THEN newest_class ELSE ? END"
        statement = f"SELECT id, {newest} FROM photos WHERE {_LABELLED} AND NOT is_missing ORDER BY time_key(name)"
        return dict(self._database.run(statement, self._database.setting("newest_imported_class") or 0))

    def reviewed_class_ids(self) -> set[int]:
        """Of the classes that have a box on a reviewed photo."""
        statement = "SELECT DISTINCT class_id FROM boxes JOIN photos ON id = photo_id WHERE is_reviewed"
        return set(self._database.column(statement))

    def id_of(self, path: Path) -> int | None:
        """None for a file that is not one of the photos."""
        place = path.parent.resolve() / path.name
        name = next((one.relative_to(self.folder) for one in (path, place) if one.is_relative_to(self.folder)), place)
        statement = "SELECT id FROM photos WHERE name = ? AND NOT is_missing"
        return next(iter(self._database.column(statement, os.fsencode(name.as_posix()))), None)

    def counts(self) -> Counts:
        conditions = ["is_reviewed AND NOT is_replaced", f"{_TO_DO} AND generation != ?", *_TO_CONFIRM.values()]
        totals = ", ".join(f"TOTAL({condition})" for condition in (*conditions, _LABELLED, _DISPUTED, "revision"))
        statement = f"SELECT COUNT(*), {totals} FROM photos WHERE NOT is_missing"
        return Counts(*map(int, self._database.run(statement, self._database.generation)[0]))

    def splits(self) -> dict[int, str]:
        """By photo. Empty unless the project started from a data set with splits."""
        return dict(self._database.run(f"SELECT id, {SPLIT} FROM photos")) if self.has_splits else {}

    @property
    def has_splits(self) -> bool:
        return bool(self._database.run("SELECT 1 FROM photos WHERE split NOT NULL LIMIT 1"))

    def next_waiting(self, after_id: int) -> int | None:
        """The next by name that waits for suggestions, going round from the last to the first."""
        statement = f"SELECT id FROM photos WHERE {_TO_DO} AND generation != ? AND name > ? ORDER BY name LIMIT 1"
        for start in [*self._database.column("SELECT name FROM photos WHERE id = ?", after_id), b""]:
            if found := self._database.column(statement, self._database.generation, start):
                return found[0]
        return None

    def examples(self) -> list[tuple[int, ClassBox]]:
        """Each with its photo's id."""
        rows = self._database.run(f"SELECT photo_id, {PLACE} FROM boxes WHERE is_example ORDER BY rowid")
        return [(row[0], ClassBox(row[1], row[2:])) for row in rows]

    def checked_record(self, photo_id: int) -> PhotoRecord:
        """With the size of the photo that its file now holds, or else with that file's fault."""
        self.files.check(photo_id)
        return self.record(photo_id)

    def record(self, photo_id: int) -> PhotoRecord:
        with self._database.transaction():
            columns = f"name, width, height, fault, is_replaced, file_stamp, revision, generation, {_DONE}"
            name, width, height, fault, is_replaced, stamp, revision, generation, is_done = self._database.photo(
                photo_id, columns
            )
            return PhotoRecord(
                id=photo_id,
                name=name.decode(errors="replace"),
                title=_title(name.decode(errors="replace")),
                width=width,
                height=height,
                fault=fault,
                is_replaced=bool(is_replaced),
                file_stamp=stamp,
                revision=revision,
                decisions=self.marks.decisions(photo_id),
                suggestions=self.marks.suggestions(photo_id, "is_open"),
                decided_suggestions=self.marks.suggestions(photo_id, "NOT is_open"),
                disagreements=self.marks.disagreements(photo_id, _WORTH_SHOWING),
                is_fresh=bool(is_done) or fault is not None or generation == self._database.generation,
                set_aside=self.files.set_aside(photo_id),
            )

    def decide(self, photo_id: int, revision: int, decisions: Decisions) -> PhotoRecord:
        """Replace the decisions of that revision. A save that is sent again, after a lost reply, counts once.

        They are for the photo that was last shown, even if its file has been replaced since.
        """
        if not self._database.photo(photo_id, "image_digest")[0]:
            with self.files.noting_fault(photo_id):
                self.files.open(photo_id)
        with self._database.edit():
            before, numbers = self.record(photo_id), dict(self._database.run("SELECT id, number FROM classes"))
            newest = self._database.setting("newest_class") or 0
            checked = newest if decisions.newest_class is None else max(0, min(decisions.newest_class, newest))
            decisions = replace(
                decisions,
                dismissed=tuple(one for one in decisions.dismissed if one.class_id in numbers),
                crowds=tuple(one for one in decisions.crowds if one.class_id in numbers),
                newest_class=checked if decisions.is_reviewed else None,
            )
            if decisions == before.decisions:
                return before
            if revision != before.revision:
                raise Conflict(f"{before.name} was changed in another tab")
            _check(before, decisions, set(numbers))
            self.marks.keep_decisions(photo_id, decisions)
            return self.record(photo_id)

    def confirm(self, which: Confirmed, newest_class: int) -> None:
        """Mark as reviewed, with the boxes that they have, the photos that `Counts` has under that name.

        Imported labels speak only for their own classes, and unchecked photos for all up to `newest_class`.
        """
        with self._database.edit():
            limit = self._database.setting("newest_imported_class" if which == "imported" else "newest_class") or 0
            chosen = f"FROM photos WHERE NOT is_missing AND {_TO_CONFIRM[which]}"
            for photo_id in self._database.column(f"SELECT id {chosen}"):
                decisions = self.marks.decisions(photo_id)
                checked = max(min(newest_class, limit), decisions.newest_class or 0)
                self.marks.keep_decisions(photo_id, replace(decisions, is_reviewed=True, newest_class=checked))

    def suggest(
        self, photo: PhotoRecord, generation: int, suggestions: Sequence[Suggestion], usefulness: float | None
    ) -> None:
        """They are dropped if their generation has passed while they were made, or the photo's file has changed."""
        with self._database.transaction():
            if (generation, photo.file_stamp) == (self._database.generation, self.record(photo.id).file_stamp):
                self.marks.keep_suggestions(photo.id, suggestions)
                update = "UPDATE photos SET generation = ?, usefulness = ? WHERE id = ?"
                self._database.run(update, generation, usefulness, photo.id)


def _title(name: str) -> str:
    """A frame's time comes first, since the page cuts off the end of a long name."""
    moment = moment_of(name)
    return f"{clock_time(moment.seconds)} in {moment.video}" if moment else name


def _check(photo: PhotoRecord, decisions: Decisions, class_ids: set[int]) -> None:
    if photo.width is None or photo.height is None:
        raise PhraseboxError(photo.fault)
    boxes = (*decisions.boxes, *decisions.dismissed, *decisions.crowds)
    if len(boxes) > MAX_BOXES:
        raise PhraseboxError(f"a photo holds at most {MAX_BOXES:,} boxes, with those that were dismissed")
    for one in boxes:
        left, top, right, bottom = one.box
        if not (0 <= left < right <= photo.width and 0 <= top < bottom <= photo.height):
            raise PhraseboxError(f"{list(one.box)} is not a box inside the photo's {photo.width}×{photo.height}")
    if unknown := {one.class_id for one in decisions.boxes} - class_ids:
        raise PhraseboxError(f"no class has the id {min(unknown)}; give its boxes another class")
