"""A project's classes."""

from phrasebox.errors import PhraseboxError
from phrasebox.progress import counted
from phrasebox.review.database import Database
from phrasebox.review.records import ClassRecord, Conflict, Unknown
from phrasebox.values.classes import ObjectClass, checked_classes


def as_object_class(record: ClassRecord) -> ObjectClass:
    wordings = tuple(filter(None, map(str.strip, record.description.splitlines())))
    return ObjectClass(record.name, record.id, wordings, record.threshold)


class Classes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[ClassRecord]:
        rows = self._database.run("SELECT id, name, description, threshold, revision FROM classes ORDER BY id")
        return [ClassRecord(*row) for row in rows]

    def box_counts(self) -> dict[int, int]:
        return dict(self._database.run("SELECT class_id, COUNT(*) FROM boxes GROUP BY class_id"))

    def example_count(self, class_id: int) -> int:
        statement = "SELECT COUNT(*) FROM boxes INDEXED BY examples WHERE is_example AND class_id = ?"
        return self._database.column(statement, class_id)[0]

    def add(self, name: str, description: str = "", threshold: float | None = None, id: int | None = None) -> int:
        """Returns its id. Left to itself, it takes one that no class has had."""
        with self._database.transaction() as connection:
            insert = "INSERT INTO classes (id, name, description, threshold) VALUES (?, ?, ?, ?)"
            added = connection.execute(insert, [id, _tidy(name), description, threshold]).lastrowid
            self._check()
        assert added is not None
        return added

    def change(self, class_id: int, revision: int, name: str, description: str, threshold: float | None) -> None:
        with self._database.transaction():
            if self._get(class_id).revision != revision:
                raise Conflict("this class was changed in another tab; open it again to see how")
            update = "UPDATE classes SET name = ?, description = ?, threshold = ?, revision = ? WHERE id = ?"
            self._database.run(update, _tidy(name), description, threshold, revision + 1, class_id)
            self._check()

    def remove(self, class_id: int) -> None:
        with self._database.transaction():
            name = self._get(class_id).name
            if count := self.box_counts().get(class_id):
                raise Conflict(f"{name!r} still has {counted(count, 'box', 'boxes')}; delete or reclass those first")
            self._database.run("DELETE FROM classes WHERE id = ?", class_id)
            for table in ("suggestions", "dismissed"):
                self._database.run(f"DELETE FROM {table} WHERE class_id = ?", class_id)
            self._database.outdate_suggestions()

    def _get(self, class_id: int) -> ClassRecord:
        for record in self.all():
            if record.id == class_id:
                return record
        raise Unknown(f"no class has the id {class_id}")

    def _check(self) -> None:
        """After a change, inside its transaction."""
        checked_classes(map(as_object_class, self.all()))
        self._database.outdate_suggestions()


def _tidy(name: str) -> str:
    name = " ".join(name.split())
    if any(ord(character) < 32 for character in name):
        raise PhraseboxError(f"a class's name cannot hold a control character, as {name!r:.60} does")
    return name
