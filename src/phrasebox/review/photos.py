"""A project's photos, with what a person has decided and a model has suggested on each."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from phrasebox.errors import PhraseboxError, SetupError
from phrasebox.review.database import Database
from phrasebox.review.records import (
    ClassBox,
    Conflict,
    Counts,
    Decisions,
    KeptBox,
    PhotoRecord,
    Suggestion,
    Unknown,
    printable,
)
from phrasebox.values.photo import Photo, open_photo, read_header

MAX_BOXES = 10_000
_PLACE = "class_id, x0, y0, x1, y1"
_TO_DO = "NOT is_missing AND NOT is_reviewed AND fault IS NULL"


class Photos:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self.folder = database, folder

    def ids(
        self, class_id: int | None = None, is_reviewed: bool | None = None, *, by_usefulness: bool = False
    ) -> list[int]:
        """In the order of their names, or the most useful first. A class counts where it has a box or a suggestion."""
        # Usefulness compares only within one generation of suggestions.
        order = "is_reviewed, fault NOT NULL, generation DESC, usefulness DESC, name" if by_usefulness else "name"
        return self._database.column(
            f"""SELECT id FROM photos WHERE NOT is_missing AND (?1 IS NULL OR is_reviewed = ?1) AND (?2 IS NULL
                OR EXISTS (SELECT 1 FROM boxes WHERE class_id = ?2 AND photo_id = id)
                OR EXISTS (SELECT 1 FROM suggestions WHERE class_id = ?2 AND photo_id = id AND is_open)
            ) ORDER BY {order}""",
            is_reviewed,
            class_id,
        )

    def id_of(self, path: Path) -> int | None:
        """None for a file that is not one of the photos."""
        place = path.parent.resolve() / path.name
        name = next((one.relative_to(self.folder) for one in (path, place) if one.is_relative_to(self.folder)), place)
        statement = "SELECT id FROM photos WHERE name = ? AND NOT is_missing"
        return next(iter(self._database.column(statement, os.fsencode(name.as_posix()))), None)

    def counts(self) -> Counts:
        statement = f"SELECT COUNT(*), TOTAL(is_reviewed), TOTAL({_TO_DO} AND generation != ?) FROM photos"
        ((total, reviewed, waiting),) = self._database.run(
            f"{statement} WHERE NOT is_missing", self._database.generation
        )
        return Counts(total, int(reviewed), int(waiting))

    def next_waiting(self, after_id: int) -> int | None:
        """The next by name that waits for suggestions, going round from the last to the first."""
        statement = f"SELECT id FROM photos WHERE {_TO_DO} AND generation != ? AND name > ? ORDER BY name LIMIT 1"
        for start in [*self._database.column("SELECT name FROM photos WHERE id = ?", after_id), b""]:
            if found := self._database.column(statement, self._database.generation, start):
                return found[0]
        return None

    def examples(self) -> list[tuple[int, ClassBox]]:
        """Each with its photo's id."""
        rows = self._database.run(f"SELECT photo_id, {_PLACE} FROM boxes WHERE is_example ORDER BY rowid")
        return [(row[0], ClassBox(row[1], row[2:])) for row in rows]

    def name(self, photo_id: int) -> str:
        """Its path in the photos' folder."""
        return os.fsdecode(self._row(photo_id, "name")[0])

    def path(self, photo_id: int) -> Path:
        return self.folder / self.name(photo_id)

    def open(self, photo_id: int) -> Photo:
        photo = open_photo(self.path(photo_id))
        self._check_size(photo_id, photo.width, photo.height)
        return photo

    def check_file(self, photo_id: int) -> None:
        """As `open` does, from the file's header alone."""
        self._check_size(photo_id, *read_header(self.path(photo_id)).upright_size)

    def sized_record(self, photo_id: int) -> PhotoRecord:
        """With the photo's size, or else the fault that keeps it from having one."""
        if self._row(photo_id, "width, fault") == (None, None):
            with self.noting_fault(photo_id):
                self.check_file(photo_id)
        return self.record(photo_id)

    def record(self, photo_id: int) -> PhotoRecord:
        with self._database.transaction():
            columns = "name, width, height, fault, revision, generation"
            name, width, height, fault, revision, generation = self._row(photo_id, columns)
            decisions = self._decisions(photo_id)
            is_fresh = decisions.is_reviewed or fault is not None or generation == self._database.generation
            suggestions = self._suggestions(photo_id, "is_open")
        shown_name = name.decode(errors="replace")
        return PhotoRecord(photo_id, shown_name, width, height, fault, revision, decisions, suggestions, is_fresh)

    def decide(self, photo_id: int, revision: int, decisions: Decisions) -> PhotoRecord:
        """Replace the decisions of that revision. A save that is sent again, after a lost reply, counts once."""
        with self._database.transaction() as connection:
            before, class_ids = self.sized_record(photo_id), set(self._database.column("SELECT id FROM classes"))
            still_known = tuple(one for one in decisions.dismissed if one.class_id in class_ids)
            decisions = replace(decisions, dismissed=still_known)
            if decisions == before.decisions:
                return before
            if revision != before.revision:
                raise Conflict(f"{before.name} was changed in another tab")
            self._check(before, decisions, class_ids)
            for table in ("boxes", "dismissed"):
                connection.execute(f"DELETE FROM {table} WHERE photo_id = ?", [photo_id])
            connection.executemany(
                "INSERT INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ([photo_id, one.class_id, *one.box, one.origin, one.is_example] for one in decisions.boxes),
            )
            connection.executemany(
                "INSERT INTO dismissed VALUES (?, ?, ?, ?, ?, ?)",
                ([photo_id, one.class_id, *one.box] for one in decisions.dismissed),
            )
            update = "UPDATE photos SET is_reviewed = ?, revision = ? WHERE id = ?"
            connection.execute(update, [decisions.is_reviewed, revision + 1, photo_id])
            self._keep_suggestions(photo_id, self._suggestions(photo_id, "TRUE"))
            if _examples(decisions) != _examples(before.decisions):
                self._database.outdate_suggestions()
            return self.record(photo_id)

    def suggest(
        self, photo_id: int, generation: int, suggestions: Sequence[Suggestion], usefulness: float | None
    ) -> None:
        """Those of a generation that has passed while they were made are dropped."""
        with self._database.transaction():
            if generation == self._database.generation:
                self._keep_suggestions(photo_id, suggestions)
                update = "UPDATE photos SET generation = ?, usefulness = ? WHERE id = ?"
                self._database.run(update, generation, usefulness, photo_id)

    @contextmanager
    def noting_fault(self, photo_id: int) -> Iterator[None]:
        """Leave the block at a fault of the photo's file. The photo is passed over until the project is next opened."""
        try:
            yield
        except SetupError:
            raise
        except PhraseboxError as error:
            self._database.run("UPDATE photos SET fault = ? WHERE id = ?", printable(error), photo_id)

    def _check_size(self, photo_id: int, width: int, height: int) -> None:
        """The first time, this notes the photo's size. Later it refuses a file that no longer has that size."""
        noted = self._row(photo_id, "width, height")
        if noted == (None, None):
            self._database.run("UPDATE photos SET width = ?, height = ? WHERE id = ?", width, height, photo_id)
        elif noted != (width, height):
            name = self.name(photo_id)
            raise PhraseboxError(f"{name}: is {width}×{height}, and its boxes belong on {noted[0]}×{noted[1]}")

    def _row(self, photo_id: int, columns: str) -> tuple:
        if rows := self._database.run(f"SELECT {columns} FROM photos WHERE id = ? AND NOT is_missing", photo_id):
            return rows[0]
        raise Unknown(f"no photo has the id {photo_id}")

    def _boxes(self, photo_id: int, table: str, columns: str = _PLACE, condition: str = "TRUE") -> list[tuple]:
        statement = f"SELECT {columns} FROM {table} WHERE photo_id = ? AND {condition} ORDER BY rowid"
        return [(row[0], row[1:5], *row[5:]) for row in self._database.run(statement, photo_id)]

    def _decisions(self, photo_id: int) -> Decisions:
        kept = self._boxes(photo_id, "boxes", f"{_PLACE}, origin, is_example")
        return Decisions(
            tuple(KeptBox(class_id, box, origin, bool(is_example)) for class_id, box, origin, is_example in kept),
            tuple(ClassBox(*row) for row in self._boxes(photo_id, "dismissed")),
            bool(self._row(photo_id, "is_reviewed")[0]),
        )

    def _suggestions(self, photo_id: int, condition: str) -> tuple[Suggestion, ...]:
        return tuple(Suggestion(*row) for row in self._boxes(photo_id, "suggestions", f"{_PLACE}, score", condition))

    def _keep_suggestions(self, photo_id: int, suggestions: Sequence[Suggestion]) -> None:
        """Those that are decided stay too, since an undo opens them again."""
        pairs = zip(suggestions, self._decisions(photo_id).leaves_open(suggestions), strict=True)
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM suggestions WHERE photo_id = ?", [photo_id])
            connection.executemany(
                "INSERT INTO suggestions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ([photo_id, one.class_id, *one.box, one.score, is_open] for one, is_open in pairs),
            )

    def _check(self, photo: PhotoRecord, decisions: Decisions, class_ids: set[int]) -> None:
        if photo.width is None or photo.height is None:
            raise PhraseboxError(photo.fault)
        if len(decisions.boxes) + len(decisions.dismissed) > MAX_BOXES:
            raise PhraseboxError(f"a photo holds at most {MAX_BOXES:,} boxes, with those that were dismissed")
        for one in (*decisions.boxes, *decisions.dismissed):
            left, top, right, bottom = one.box
            if not (0 <= left < right <= photo.width and 0 <= top < bottom <= photo.height):
                raise PhraseboxError(f"{list(one.box)} is not a box inside the photo's {photo.width}×{photo.height}")
        if unknown := {one.class_id for one in decisions.boxes} - class_ids:
            raise PhraseboxError(f"no class has the id {min(unknown)}; give its boxes another class")


def _examples(decisions: Decisions) -> set[ClassBox]:
    return {ClassBox(one.class_id, one.box) for one in decisions.boxes if one.is_example}
