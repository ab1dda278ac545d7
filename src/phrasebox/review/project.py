"""Open a project on a folder of photos, or start one from `label`'s results or a data set."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from phrasebox.datasets import project as project_files
from phrasebox.datasets.formats import is_dataset, is_photo_folder
from phrasebox.datasets.photos import EXPORT_MARK, is_drawing, photos_under, run_folder
from phrasebox.errors import PhraseboxError
from phrasebox.progress import counted, log, progress
from phrasebox.review.classes import Classes
from phrasebox.review.database import Database
from phrasebox.review.imports import Imported, read_boxes, read_boxes_among_photos, store_boxes
from phrasebox.review.photos import Photos
from phrasebox.values.classes import ObjectClass

_LOCK_FILE = ".lock"


@dataclass(frozen=True)
class Project:
    database: Database
    classes: Classes
    photos: Photos
    id: str
    """Random, so that a page can tell one project from another."""

    @property
    def folder(self) -> Path:
        return self.database.folder

    def note_settings(self, settings: str) -> None:
        """Suggestions that were made with another model, or at another speed, go out of date."""
        with self.database.transaction():
            if self.database.setting("model") not in (None, settings):
                self.database.outdate_suggestions()
            self.database.keep_setting("model", settings)

    def add_classes(self, classes: Iterable[ObjectClass]) -> None:
        """Those whose names it lacks. They keep their ids where those are free."""
        with self.database.transaction():
            known = self.classes.all()
            names, ids = {record.name.lower() for record in known}, {record.id for record in known}
            for kind in classes:
                if kind.name.lower() not in names:
                    wanted_id = None if kind.id in ids else kind.id
                    ids.add(self.classes.add(kind.name, "\n".join(kind.synonyms), kind.threshold, wanted_id))


@contextmanager
def open_project(source: Path, folder: Path, photos: Path | None = None) -> Iterator[Project]:
    """No other process can open it meanwhile. `photos` is the folder of the photos that `source` names."""
    if not source.exists():
        raise PhraseboxError(f"{source}: no such file or folder")
    is_plain = _is_plain(source, photos)
    with _locked(folder), closing(Database(folder)) as database:
        with database.transaction() as connection:  # A kill leaves no half of an import.
            recorded = project_files.photo_folder(folder, connection)
            if is_plain:
                database.keep_setting("is_whole_folder", True)
                project = _with_photos(database, source, _names_under(source))
                if not recorded and (beside := read_boxes_among_photos(source)):
                    _take_over(project, beside)
            elif recorded:
                if not source.samefile(folder):
                    log.info(f"{folder} goes on where it stopped, so the boxes of {source} are not read again")
                project = _reopened(database, photos or recorded)
            else:
                imported = read_boxes(source, photos)
                project = _with_photos(database, imported.folder, imported.by_name)
                _take_over(project, imported)
        yield project


def _is_plain(source: Path, photos: Path | None) -> bool:
    """Whether it is the folder of photos itself."""
    if not is_photo_folder(source) or run_folder(source).is_dir():
        return False
    if not photos and any(photos_under(source)):
        return True
    if is_dataset(source):
        return False
    if photos:
        raise PhraseboxError(f"{source}: is no data set; --photos goes with results, a data set or a project")
    raise PhraseboxError(f"{source}: holds no photos")


def _take_over(project: Project, imported: Imported) -> None:
    project.add_classes(imported.classes)
    store_boxes(imported, project.photos, project.database)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if folder.is_file() or (not project_files.recognises(folder) and any(folder.glob("[!.]*"))):
        raise PhraseboxError(f"{folder}: holds something other than a project; give --out a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / EXPORT_MARK).touch()  # So that its exports are never taken for photos, even if it lies among them.
    try:
        lock = FileLock(folder / _LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise PhraseboxError(f"{folder}: is open in another `phrasebox review`; use that one's page") from None
    with lock:
        yield


def _names_under(folder: Path) -> Iterator[str]:
    paths = progress(photos_under(folder), "Listing", unit="photo")
    return (path.relative_to(folder).as_posix() for path in paths if not is_drawing(path))


def _reopened(database: Database, folder: Path) -> Project:
    if database.setting("is_whole_folder"):
        return _with_photos(database, folder, _names_under(folder))
    return _with_photos(database, folder, map(os.fsdecode, database.column("SELECT name FROM photos")))


def _with_photos(database: Database, folder: Path, names: Iterable[str]) -> Project:
    """Bring the list of photos up to date. One that is gone keeps its boxes, for the day that it is back."""
    folder, sizes = folder.resolve(), {}
    for name in names:
        with suppress(OSError):
            sizes[os.fsencode(name)] = os.stat(os.path.join(folder, name)).st_size  # noqa: PTH116, PTH118 (quicker)
    if not sizes:
        raise PhraseboxError(f"{folder}: holds none of the photos; --photos names their folder")
    with database.transaction() as connection:
        worked_on = dict(database.run("SELECT name, file_bytes FROM photos WHERE revision"))
        changed = [os.fsdecode(name) for name, size in worked_on.items() if sizes.get(name) != size]
        recorded = project_files.photo_folder(database.folder, connection)
        if len(changed) > len(worked_on) / 2 and folder != recorded:
            raise PhraseboxError(
                f"{database.folder}: is the project of the photos in {recorded}, and {folder} holds others; "
                "choose another --out"
            )
        if changed:
            count = counted(len(changed), "photo with boxes is", "photos with boxes are")
            log.warning(f"{count} gone or changed, such as {changed[0]}; the boxes are kept")
        connection.execute("UPDATE photos SET is_missing = TRUE, fault = NULL")
        connection.executemany(
            """INSERT INTO photos (name, file_bytes) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET
                is_missing = FALSE, file_bytes = ?2, generation = IIF(file_bytes = ?2, generation, -1),
                width = IIF(file_bytes = ?2 OR revision, width, NULL),
                height = IIF(file_bytes = ?2 OR revision, height, NULL)""",
            sizes.items(),
        )
        database.keep_setting("photos", os.fsencode(folder))
        relative = str(folder)
        with suppress(ValueError):  # On Windows, another drive.
            relative = os.path.relpath(folder, database.folder.resolve())
        database.keep_setting("relative_photos", os.fsencode(relative))
        project_id = database.setting("id") or secrets.token_hex(8)
        database.keep_setting("id", project_id)
    return Project(database, Classes(database), Photos(database, folder), project_id)
