"""The rows of one photo's decisions, suggestions and disagreements."""

from collections.abc import Sequence

from phrasebox.review.database import Database
from phrasebox.review.records import ClassBox, Decisions, Disagreement, KeptBox, Suggestion

PLACE = "class_id, x0, y0, x1, y1"


class Marks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def decisions(self, photo_id: int) -> Decisions:
        statement = "SELECT is_reviewed, newest_class FROM photos WHERE id = ?"
        ((is_reviewed, newest_class),) = self._database.run(statement, photo_id)
        kept = self._rows(photo_id, "boxes", f"{PLACE}, origin, is_example")
        return Decisions(
            tuple(KeptBox(class_id, box, origin, bool(is_example)) for class_id, box, origin, is_example in kept),
            tuple(ClassBox(*row) for row in self._rows(photo_id, "dismissed")),
            bool(is_reviewed),
            newest_class,
            tuple(ClassBox(*row) for row in self._rows(photo_id, "crowds")),
        )

    def keep_decisions(self, photo_id: int, decisions: Decisions) -> None:
        """As the photo's next revision."""
        with self._database.transaction():
            before = self.decisions(photo_id)
            kept = [(one.class_id, *one.box, one.origin, one.is_example) for one in decisions.boxes]
            self._replace(photo_id, "boxes", kept)
            for table, boxes in (("dismissed", decisions.dismissed), ("crowds", decisions.crowds)):
                self._replace(photo_id, table, [(one.class_id, *one.box) for one in boxes])
            update = "UPDATE photos SET is_reviewed = ?, newest_class = ?, revision = revision + 1 WHERE id = ?"
            self._database.run(update, decisions.is_reviewed, decisions.newest_class, photo_id)
            self.keep_suggestions(photo_id, self.suggestions(photo_id))
            if disagreements := self.disagreements(photo_id):
                self.keep_disagreements(photo_id, disagreements)
            if decisions.examples != before.examples:
                self._database.outdate_suggestions()

    def unchecked(self, decisions: Decisions) -> set[int]:
        """The ids of the classes that were added after a photo's review."""
        return set(self._database.column("SELECT id FROM classes WHERE number > ?", decisions.newest_class))

    def suggestions(self, photo_id: int, condition: str = "TRUE") -> tuple[Suggestion, ...]:
        return tuple(Suggestion(*row) for row in self._rows(photo_id, "suggestions", f"{PLACE}, score", condition))

    def keep_suggestions(self, photo_id: int, suggestions: Sequence[Suggestion]) -> None:
        """Those that are decided stay too, since an undo opens them again."""
        with self._database.transaction():
            decisions = self.decisions(photo_id)
            pairs = zip(suggestions, decisions.leaves_open(suggestions, self.unchecked(decisions)), strict=True)
            self._replace(photo_id, "suggestions", [(one.class_id, *one.box, one.score, open) for one, open in pairs])

    def disagreements(self, photo_id: int, condition: str = "TRUE") -> tuple[Disagreement, ...]:
        rows = self._rows(photo_id, "disagreements", f"{PLACE}, score, model_class_id", condition)
        return tuple(Disagreement(*row) for row in rows)

    def keep_disagreements(self, photo_id: int, disagreements: Sequence[Disagreement]) -> None:
        with self._database.transaction():
            pairs = zip(disagreements, self.decisions(photo_id).leaves_disputed(disagreements), strict=True)
            rows = [(one.class_id, *one.box, one.score, one.model_class_id, is_open) for one, is_open in pairs]
            self._replace(photo_id, "disagreements", rows)

    def imported(self, photo_id: int) -> list[Suggestion]:
        """The suggestions that the photo came with."""
        return [Suggestion(*row) for row in self._rows(photo_id, "imported_suggestions", f"{PLACE}, score")]

    def keep_imported(self, photo_id: int, suggestions: Sequence[Suggestion]) -> None:
        """They also take the place of all others."""
        self._replace(photo_id, "imported_suggestions", [(one.class_id, *one.box, one.score) for one in suggestions])
        self.keep_suggestions(photo_id, suggestions)

    def _rows(self, photo_id: int, table: str, columns: str = PLACE, condition: str = "TRUE") -> list[tuple]:
        statement = f"SELECT {columns} FROM {table} WHERE photo_id = ? AND {condition} ORDER BY rowid"
        return [(row[0], row[1:5], *row[5:]) for row in self._database.run(statement, photo_id)]

    def _replace(self, photo_id: int, table: str, rows: Sequence[tuple]) -> None:
        with self._database.transaction() as connection:
            connection.execute(f"DELETE FROM {table} WHERE photo_id = ?", [photo_id])
            if rows:
                insert = f"INSERT INTO {table} VALUES (?{', ?' * len(rows[0])})"
                connection.executemany(insert, ((photo_id, *row) for row in rows))
