"""Open a project on a folder of photos, or start one from `label`'s results or a data set."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from phrasebox.datasets import project as project_files
from phrasebox.datasets.formats import is_dataset, is_photo_folder
from phrasebox.datasets.frames import leave_out_changed
from phrasebox.datasets.photos import has_videos, photos_under, run_folder
from phrasebox.datasets.project import DATABASE_FILE, excluded_patterns, photo_folder
from phrasebox.datasets.walk import EXPORT_MARK
from phrasebox.errors import PhraseboxError
from phrasebox.outputs import check_ours, locked
from phrasebox.progress import LeftOut, counted, log, progress
from phrasebox.review.classes import Classes, GivenClasses
from phrasebox.review.database import Database
from phrasebox.review.imports import read_boxes, read_boxes_among_photos, store_boxes
from phrasebox.review.listing import listed_names
from phrasebox.review.origins import data_of_export
from phrasebox.review.photos import Photos
from phrasebox.video.names import file_name_of, is_video_name
from phrasebox.video.sampling import check_every


@dataclass(frozen=True)
class Project:
    database: Database
    classes: Classes
    given: GivenClasses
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


@contextmanager
def open_project(
    source: Path, folder: Path, photos: Path | None = None, exclude: Sequence[str] = (), every: float | None = None
) -> Iterator[Project]:
    """No other process can open it meanwhile. `photos` is the folder of the photos that `source` names.

    The patterns of `exclude` stay with the project, for when it is itself the `source`. So does `every`, the
    seconds between the frames that are taken from a video, until another is given.
    """
    check_every(every)
    if not source.exists():
        raise PhraseboxError(f"{source}: no such file or folder")
    source = data_of_export(source)
    is_video = source.is_file() and is_video_name(source.name)
    if is_video and every is None and not project_files.recognises(folder):
        raise PhraseboxError(f"{source}: is a video; give --every SECONDS to review some of its frames")
    is_plain = is_video or _is_plain(source, photos, every)
    with _database_in(folder) as database:
        with database.edit() as connection:  # A kill leaves no half of an import.
            recorded = photo_folder(folder, connection)
            if source.samefile(folder) and not exclude:
                exclude = excluded_patterns(connection)
            database.keep_setting("exclude", json.dumps(list(exclude)))
            if every:
                if not (is_plain or database.setting("is_whole_folder")):
                    raise PhraseboxError(f"{source}: names its own photos; --every goes with a folder or a video")
                database.keep_setting("every", every)
            if is_plain:
                database.keep_setting("is_whole_folder", True)
                database.keep_setting("video", os.fsencode(source.name) if is_video else None)
                project = _reopened(database, source.parent if is_video else source, exclude)
                if not (recorded or is_video) and (beside := read_boxes_among_photos(source)):
                    store_boxes(beside, project.photos, database)
            elif recorded:
                if not source.samefile(folder):
                    log.info(f"{folder} goes on where it stopped, so the boxes of {source} are not read again")
                project = _reopened(database, photos or recorded, exclude)
            else:
                imported = read_boxes(source, photos)
                # All are taken in, so that other patterns can bring back an excluded one with its boxes.
                store_boxes(imported, _with_photos(database, imported.folder, imported.by_name).photos, database)
                project = _reopened(database, imported.folder, exclude)
            _check_files(project)
        yield project


def _is_plain(source: Path, photos: Path | None, every: float | None) -> bool:
    """Whether it is the folder of photos itself."""
    if not is_photo_folder(source) or run_folder(source).is_dir():
        return False
    if not photos and (any(photos_under(source)) or (has_videos(source) and (every or not is_dataset(source)))):
        return True
    if is_dataset(source):
        return False
    if photos:
        raise PhraseboxError(f"{source}: is no data set; --photos goes with results, a data set or a project")
    raise PhraseboxError(f"{source}: holds no photos")


@contextmanager
def _database_in(folder: Path) -> Iterator[Database]:
    with _refused_as(f"{folder}: holds something other than a project; give --out a new or empty folder"):
        check_ours(folder, project_files.recognises)  # Whose database it is, is checked as that is opened.
    with ExitStack() as stack:
        with _refused_as(f"{folder}: is open in another `phrasebox review`; use that one's page"):
            stack.enter_context(locked(folder / DATABASE_FILE))
        database = stack.enter_context(closing(Database(folder)))
        (folder / EXPORT_MARK).touch()  # So that its exports are never taken for photos, even if it lies among them.
        yield database


@contextmanager
def _refused_as(message: str) -> Iterator[None]:
    try:
        yield
    except PhraseboxError:
        raise PhraseboxError(message) from None


def _reopened(database: Database, folder: Path, exclude: Sequence[str]) -> Project:
    return _with_photos(database, folder, listed_names(database, folder, exclude))


def _check_files(project: Project) -> None:
    """Check the photos that have decisions or imported boxes. The others are checked when they are shown."""
    database, left_out = project.database, LeftOut()
    has_boxes = "NOT is_missing AND (revision OR came_with NOT NULL)"
    statement = f"SELECT id FROM photos WHERE {has_boxes} ORDER BY time_key(name)"
    for photo_id in progress(database.column(statement), "Checking", unit="photo"):
        came_with = database.photo(photo_id, "came_with")
        project.photos.files.check(photo_id)
        if database.photo(photo_id, "is_replaced")[0] or database.photo(photo_id, "came_with") != came_with:
            leave_out_changed([project.photos.files.name(photo_id)], left_out)
    left_out.warn(project.folder)


def _with_photos(database: Database, folder: Path, names: Iterable[str]) -> Project:
    """Bring the list of photos up to date. One that is gone keeps its boxes, for the day that it is back."""
    folder, sizes = folder.resolve(), {}
    for name in names:
        with suppress(OSError):
            file = file_name_of(name)
            sizes[os.fsencode(name)] = os.stat(os.path.join(folder, file)).st_size  # noqa: PTH116, PTH118 (quicker)
    if not sizes:
        raise PhraseboxError(f"{folder}: holds none of the photos; --photos names their folder")
    with database.transaction() as connection:
        worked_on = dict(database.run("SELECT name, file_bytes FROM photos WHERE revision"))
        changed = [os.fsdecode(name) for name, size in worked_on.items() if sizes.get(name) != size]
        recorded = photo_folder(database.folder, connection)
        if len(changed) > len(worked_on) / 2 and folder != recorded:
            raise PhraseboxError(
                f"{database.folder}: is the project of the photos in {recorded}, and {folder} holds others; "
                "choose another --out"
            )
        # Those with a digest are compared later on, and with certainty.
        has_digest = set(map(os.fsdecode, database.column("SELECT name FROM photos WHERE image_digest NOT NULL")))
        if doubtful := [name for name in changed if name not in has_digest or os.fsencode(name) not in sizes]:
            count = counted(len(doubtful), "photo with boxes is", "photos with boxes are")
            log.warning(f"{count} gone or changed, such as {doubtful[0]}; the boxes are kept")
        connection.execute(
            "UPDATE photos SET fault = NULL, is_replaced = FALSE, file_stamp = NULL WHERE fault NOT NULL"
        )
        connection.execute("UPDATE photos SET is_missing = TRUE")
        connection.executemany(
            """INSERT INTO photos (name, file_bytes) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET
                is_missing = FALSE, file_bytes = ?2,
                generation = CASE file_bytes WHEN ?2 THEN generation ELSE -1 END""",
            sizes.items(),
        )
        database.keep_setting("photos", os.fsencode(folder))
        relative = str(folder)
        with suppress(ValueError):  # On Windows, another drive.
            relative = os.path.relpath(folder, database.folder.resolve())
        database.keep_setting("relative_photos", os.fsencode(relative))
        project_id = database.setting("id") or secrets.token_hex(8)
        database.keep_setting("id", project_id)
    return Project(database, Classes(database), GivenClasses(database), Photos(database, folder), project_id)
