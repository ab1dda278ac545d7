"""The files of a project's photos, and whether each is still the photo that its boxes were made on."""

import json
import os
from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import partial
from pathlib import Path

from phrasebox.datasets.video_frames import file_of
from phrasebox.errors import PhraseboxError, on_item_fault
from phrasebox.review.database import Database
from phrasebox.review.marks import Marks
from phrasebox.review.records import Conflict, Decisions, SetAside, printable
from phrasebox.values.photo import Photo, open_photo, read_header


class Replaced(PhraseboxError):
    """The file is another photo than the one on which a person has decided."""


class PhotoFiles:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._marks, self.folder = database, Marks(database), folder

    def name(self, photo_id: int) -> str:
        """Its path in the photos' folder."""
        return os.fsdecode(self._database.photo(photo_id, "name")[0])

    def path(self, photo_id: int) -> Path:
        return self.folder / self.name(photo_id)

    def open(self, photo_id: int) -> Photo:
        """The photo that the stored boxes are for, and no other."""
        stamp = self._stamp(photo_id)  # First, so that a change while the file is read is noticed the next time.
        photo = open_photo(self.path(photo_id))
        self._compare(photo_id, stamp, (photo.width, photo.height), photo.image_digest)
        return photo

    def check(self, photo_id: int) -> None:
        """Note the photo's size, or its fault. A file is read only if it has been touched since the last check."""
        stamp = self._stamp(photo_id)
        noted_stamp, digest, revision = self._database.photo(photo_id, "file_stamp, image_digest, revision")
        if stamp != noted_stamp:
            with self.noting_fault(photo_id):
                if digest or revision:
                    self.open(photo_id)
                else:  # Nobody has seen it yet.
                    self._compare(photo_id, stamp, read_header(self.path(photo_id)).upright_size, None)

    def noting_fault(self, photo_id: int) -> AbstractContextManager[None]:
        """Leave the block at a fault of the photo's file. The photo is skipped until that changes, or a restart."""
        return on_item_fault(partial(self._note, photo_id, self._stamp(photo_id)))

    def start_again(self, photo_id: int) -> None:
        """Go on with the photo that has replaced this one. The decisions on the old one are set aside."""
        stamp, photo = self._stamp(photo_id), open_photo(self.path(photo_id))
        with self._database.edit():
            if not self._database.photo(photo_id, "is_replaced")[0]:
                raise Conflict(f"{printable(self.name(photo_id))} is no longer a replaced photo; open it again")
            self._switch(photo_id, (photo.width, photo.height), photo.image_digest)
            self._note(photo_id, stamp, None)

    def set_aside(self, photo_id: int) -> SetAside | None:
        """The decisions on the photo that last had this one's name."""
        statement = "SELECT width, height, decisions FROM set_aside WHERE photo_id = ? ORDER BY rowid DESC LIMIT 1"
        for width, height, stored in self._database.run(statement, photo_id):
            return SetAside(width, height, Decisions.from_json(stored))
        return None

    def _compare(self, photo_id: int, stamp: str, size: tuple[int, int], digest: str | None) -> None:
        """Raises Replaced if the file is not the photo of the stored boxes: by digest, or without one by size."""
        with self._database.transaction():
            noted_digest, width, height = self._database.photo(photo_id, "image_digest, width, height")
            fault = None
            if (width is None or size == (width, height)) and (
                None in (digest, noted_digest) or digest == noted_digest
            ):
                update = "UPDATE photos SET image_digest = ?, width = ?, height = ? WHERE id = ?"
                if width is None or (digest and not noted_digest):
                    self._database.run(update, digest, *size, photo_id)
            elif self._marks.decisions(photo_id) == Decisions() or self._returned(photo_id, size, digest):
                self._switch(photo_id, size, digest)
            else:
                belong = "the one before" if size == (width, height) else f"{width}×{height}"
                fault = Replaced(f"{self.name(photo_id)}: was replaced or turned, and its boxes belong on {belong}")
            self._note(photo_id, stamp, fault)
        if fault:
            raise fault

    def _returned(self, photo_id: int, size: tuple[int, int], digest: str | None) -> list[tuple[int, str]]:
        """The row of the decisions that were set aside for this very photo, if there is one."""
        statement = """SELECT rowid, decisions FROM set_aside WHERE photo_id = ? AND width = ? AND height = ?
            AND IFNULL(image_digest = ?, TRUE) ORDER BY image_digest IS NULL LIMIT 1"""
        return self._database.run(statement, photo_id, *size, digest)

    def _switch(self, photo_id: int, size: tuple[int, int], digest: str | None) -> None:
        """Take another photo under the same name. The revision rises, so edits made on the old photo are refused."""
        old, new = self._marks.decisions(photo_id), Decisions()
        for rowid, stored in self._returned(photo_id, size, digest):
            self._database.run("DELETE FROM set_aside WHERE rowid = ?", rowid)
            new = Decisions.from_json(stored)
        if old != Decisions():
            insert = "INSERT INTO set_aside SELECT id, image_digest, width, height, ? FROM photos WHERE id = ?"
            self._database.run(insert, json.dumps(asdict(old)), photo_id)
        update = "UPDATE photos SET image_digest = ?, width = ?, height = ?, came_with = NULL, generation = -1"
        self._database.run(f"{update} WHERE id = ?", digest, *size, photo_id)
        self._marks.keep_imported(photo_id, ())
        self._marks.keep_disagreements(photo_id, ())
        self._marks.keep_decisions(photo_id, new)

    def _note(self, photo_id: int, stamp: str, fault: PhraseboxError | None) -> None:
        state = (stamp, fault and printable(fault), isinstance(fault, Replaced))
        with self._database.transaction():
            before = self._database.photo(photo_id, "file_stamp, fault, is_replaced")
            if state[::2] == before[::2] and (before[1] or not fault):
                return  # A file that opens may still have failed to decode.
            update = "UPDATE photos SET file_stamp = ?, fault = ?, is_replaced = ? WHERE id = ?"
            self._database.run(update, *state, photo_id)
            if bool(fault) != bool(before[1]) and self._marks.decisions(photo_id).examples:
                self._database.outdate_suggestions()

    def _stamp(self, photo_id: int) -> str:
        try:
            status = file_of(self.path(photo_id)).stat()
        except OSError:
            return ""
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
