"""A project's classes: those edited in the page, and those given from outside."""

import io
from collections.abc import Iterable
from typing import Any, NamedTuple

from phrasebox.errors import PhraseboxError
from phrasebox.progress import counted
from phrasebox.review.database import Database
from phrasebox.review.records import ClassRecord, Conflict, Decisions, Unknown
from phrasebox.values.boxes import Box
from phrasebox.values.classes import ObjectClass, checked_classes, examples_of
from phrasebox.values.photo import Photo, photo_from_bytes

_SELECT = "SELECT id, name, description, threshold, revision, number FROM classes"


def as_object_class(record: ClassRecord) -> ObjectClass:
    synonyms = tuple(filter(None, map(str.strip, record.description.splitlines())))
    return ObjectClass(record.name, record.id, synonyms, record.threshold)


class Classes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[ClassRecord]:
        return [ClassRecord(*row) for row in self._database.run(f"{_SELECT} ORDER BY id")]

    def find(self, class_id: int) -> ClassRecord | None:
        return next((ClassRecord(*row) for row in self._database.run(f"{_SELECT} WHERE id = ?", class_id)), None)

    def box_counts(self) -> dict[int, int]:
        return dict(self._database.run("SELECT class_id, COUNT(*) FROM boxes GROUP BY class_id"))

    def example_count(self, class_id: int) -> int:
        statement = """SELECT (SELECT COUNT(*) FROM boxes INDEXED BY examples WHERE is_example AND class_id = ?1)
            + (SELECT COUNT(*) FROM given_examples WHERE NOT is_counter AND class_id = ?1)"""
        return self._database.column(statement, class_id)[0]

    def add(self, name: str, description: str = "", threshold: float | None = None, id: int | None = None) -> int:
        """Returns its id. Without `id`, it gets one that no class has had."""
        with self._database.edit() as connection:
            number = (self._database.setting("newest_class") or 0) + 1
            self._database.keep_setting("newest_class", number)
            insert = "INSERT INTO classes (id, name, description, threshold, number) VALUES (?, ?, ?, ?, ?)"
            added = connection.execute(insert, [id, tidy_name(name), description, threshold, number]).lastrowid
            self._check()
        assert added is not None
        return added

    def change(self, class_id: int, revision: int, name: str, description: str, threshold: float | None) -> None:
        with self._database.edit():
            record, fields = self._get(class_id), (tidy_name(name), description, threshold)
            if fields == (record.name, record.description, record.threshold):
                return
            if record.revision != revision:
                raise Conflict("this class was changed in another tab; open it again to see how")
            update = "UPDATE classes SET name = ?, description = ?, threshold = ?, revision = ?, is_as_imported = FALSE"
            self._database.run(f"{update} WHERE id = ?", *fields, revision + 1, class_id)
            self._check()

    def remove(self, class_id: int) -> None:
        with self._database.edit():
            name = self._get(class_id).name
            if count := self.box_counts().get(class_id):
                raise Conflict(f"{name!r} still has {counted(count, 'box', 'boxes')}; delete or reclass those first")
            statement = "SELECT name, decisions FROM set_aside JOIN photos ON id = photo_id"
            for photo, stored in self._database.run(statement):
                decisions = Decisions.from_json(stored)
                if any(one.class_id == class_id for one in (*decisions.boxes, *decisions.crowds)):
                    raise Conflict(f"{name!r} has boxes on the earlier {photo.decode(errors='replace')}, so it stays")
            self._database.run("DELETE FROM classes WHERE id = ?", class_id)
            for table in ("suggestions", "imported_suggestions", "dismissed", "crowds", "given_examples"):
                self._database.run(f"DELETE FROM {table} WHERE class_id = ?", class_id)
            self._database.run("DELETE FROM disagreements WHERE ? IN (class_id, model_class_id)", class_id)
            self._database.outdate_suggestions()

    def _get(self, class_id: int) -> ClassRecord:
        if record := self.find(class_id):
            return record
        raise Unknown(f"no class has the id {class_id}")

    def _check(self) -> None:
        """After a change, inside its transaction."""
        checked_classes(map(as_object_class, self.all()))
        self._database.outdate_suggestions()


def tidy_name(name: str) -> str:
    name = " ".join(name.split())
    if any(ord(character) < 32 for character in name):
        raise PhraseboxError(f"a class's name cannot hold a control character, as {name!r:.60} does")
    return name


class GivenExample(NamedTuple):
    class_id: int
    digest: str
    """Of its photo's file."""
    box_xyxy: Box
    is_counter: bool


class GivenClasses:
    """Classes that come from `--classes`, a taught model, a run or a data set."""

    def __init__(self, database: Database) -> None:
        self._database, self._classes = database, Classes(database)

    def add(self, classes: Iterable[ObjectClass]) -> None:
        with self._database.edit():
            for category in classes:
                self._keep_examples(self._add(category), category)

    def follow(self, classes: Iterable[ObjectClass]) -> None:
        """Merge the classes that are given at each start, taking only what has changed since the last start.

        So edits in the page are kept, and a class that was renamed or removed there does not come back.
        """
        with self._database.edit():
            by_name = {record.name.lower(): record.id for record in self._classes.all()}
            for category in classes:
                self._follow(category, by_name)
            self._database.run("DELETE FROM example_photos WHERE digest NOT IN (SELECT digest FROM given_examples)")

    def examples(self) -> list[GivenExample]:
        rows = self._database.run("SELECT class_id, digest, x0, y0, x1, y1, is_counter FROM given_examples")
        return [GivenExample(row[0], row[1], row[2:6], bool(row[6])) for row in rows]

    def photo(self, digest: str) -> Photo:
        (content,) = self._database.column("SELECT content FROM example_photos WHERE digest = ?", digest)
        return photo_from_bytes(content, "an example's photo")

    def _add(self, category: ObjectClass) -> int:
        """It keeps its id if that is free."""
        was_given = self._database.run("SELECT 1 FROM given_classes WHERE class_id = ?", category.id)
        class_id = None if category.id is None or was_given or self._classes.find(category.id) else category.id
        return self._classes.add(category.name, "\n".join(category.synonyms), category.threshold, class_id)

    def _follow(self, category: ObjectClass, by_name: dict[str, int]) -> None:
        name, now = tidy_name(category.name).lower(), ("\n".join(category.synonyms), category.threshold)
        statement = "SELECT class_id, description, threshold, has_examples FROM given_classes WHERE name = ?"
        before = next(iter(self._database.run(statement, name)), None)
        record = (before and self._classes.find(before[0])) or self._classes.find(by_name.get(name, -1))
        if not record and before:
            return
        class_id = record.id if record else self._add(category)
        if record:
            held = (record.description, record.threshold)
            fields: list[Any]
            if before:
                fields = [own if new == old else new for own, old, new in zip(held, before[1:3], now, strict=True)]
            else:  # It was made in the page, or imported, and takes only what it lacks.
                fields = [new if own in ("", None) else own for own, new in zip(held, now, strict=True)]
            self._classes.change(class_id, record.revision, record.name, *fields)
        has_examples = bool(category.examples or category.counter_examples)
        if has_examples or (before and before[3]):
            self._keep_examples(class_id, category)
        insert = "INSERT OR REPLACE INTO given_classes VALUES (?, ?, ?, ?, ?)"
        self._database.run(insert, name, class_id, *now, has_examples)

    def _keep_examples(self, class_id: int, category: ObjectClass) -> None:
        shown = [(one, bool(is_counter)) for is_counter, boxes in enumerate(examples_of(category)) for one in boxes]
        rows = [(class_id, one.photo.digest, *one.box_xyxy, is_counter) for one, is_counter in shown]
        if set(rows) == set(self._database.run("SELECT * FROM given_examples WHERE class_id = ?", class_id)):
            return
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM given_examples WHERE class_id = ?", [class_id])
            connection.executemany("INSERT INTO given_examples VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            files = {one.photo.digest: _file_content(one.photo) for one, _ in shown}
            connection.executemany("INSERT OR IGNORE INTO example_photos VALUES (?, ?)", files.items())
            connection.execute("UPDATE classes SET is_as_imported = FALSE WHERE id = ?", [class_id])
            self._database.outdate_suggestions()


def _file_content(photo: Photo) -> bytes:
    """A frame of a video has no file of its own."""
    if isinstance(photo.content, bytes):
        return photo.content
    photo.content.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
