"""Which photos have changed, and bringing an index's list in step with an input that is the same collection."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from phrasebox.datasets.walk import Patterns, is_bin_or_thumbnails
from phrasebox.errors import PhraseboxError, has_extra
from phrasebox.labelling.rows import Input, Row
from phrasebox.progress import LeftOut, counted, log
from phrasebox.search.files import differs, stamp_of
from phrasebox.search.store import Store, photo_places
from phrasebox.search.videos import Videos
from phrasebox.values.photo import read_header
from phrasebox.video.names import file_name_of, is_video_name, moment_of
from phrasebox.video.sampling import frames_of


def with_a_photo(source: Input, every: float | None, is_update: bool) -> Input:
    """The same input, once it has shown a photo that exists: a mistyped one must not cost an index.

    A video will do if its frames are to be taken, or may be in the index already.
    """
    seen, left_out, takes_videos = [], LeftOut(), is_update or (every and has_extra("video"))
    for row in source.rows:
        seen.append(row)
        with suppress(PhraseboxError):
            if not is_video_name((path := _find(row, source)).name) or takes_videos:
                return replace(source, rows=(row for rows in (seen, source.rows) for row in rows))
            frames_of(path, every, left_out)  # It gives none, and counts the video with the reason.
    raise _no_photos(source, left_out)


def take_photos(
    store: Store, source: Input, exclude: Sequence[str], every: float | None, fail: Callable[[str, str], None]
) -> None:
    """Make new and changed photos pending, and remove those that the input no longer has. It needs a transaction.

    `fail` gets the name and the fault of each row without a photo.
    """
    run, before, same, changed = store.database.execute, store.count(), 0, 0
    run("CREATE TEMP TABLE listed (id INTEGER PRIMARY KEY)")
    videos = Videos(store, every)
    for row in source.rows:
        try:
            found = _find(row, source)
            for path in videos.frames(found, source.photos.name_of(found)) if is_video_name(found.name) else [found]:
                name, stamp = source.photos.name_of(path), stamp_of(path)
                if (known := store.file(name)) and known.digest:
                    if (known.size, known.modified) == stamp or _is_same(path, known.digest):
                        same += 1
                    else:
                        store.forget([known.id])
                        changed += 1
                run("INSERT OR IGNORE INTO listed VALUES (?)", [store.set_file(name, *stamp)])
        except (PhraseboxError, OSError) as error:
            fail(row.image, str(error))
    if not run("SELECT 1 FROM listed").fetchone():
        raise _no_photos(source, videos.left_out)
    videos.left_out.warn(source.photos.path)
    gone = [row[0] for row in run("SELECT id FROM photos WHERE id NOT IN listed")]
    if before:
        unlisted = [name for name in map(store.name, gone) if file_name_of(name) not in videos.listed]
        lost, considered = _losses(store, source.photos.path.resolve(), unlisted, exclude, same, changed)
        # To lose most of the entries is more likely a slip than a wish.
        if 2 * lost > considered:
            raise PhraseboxError(
                f"{store.folder}: holds {counted(lost, 'photo')} that this input lacks; give all the photos, "
                "choose another --out, or start again with --overwrite"
            )
    if gone:
        log.info(f"Removing {photos_and_frames(map(store.name, gone))} that the input no longer has")
        store.remove(gone)


def photos_and_frames(names: Iterable[str]) -> str:
    """As in "3 photos and 40 frames of 2 videos"."""
    videos = Counter(moment.video if (moment := moment_of(name)) else None for name in names)
    photos = counted(photo_count := videos.pop(None, 0), "photo")
    frames = f"{counted(videos.total(), 'frame')} of {counted(len(videos), 'video')}"
    return photos if not videos else f"{photos} and {frames}" if photo_count else frames


def _is_same(path: Path, digest: str) -> bool:
    """A copy has other times and the same content. A file that is no photo any more is not the same."""
    try:
        if not moment_of(str(path)):
            read_header(path)
    except PhraseboxError:
        return False
    return not differs(path, digest)


def _losses(
    store: Store, folder: Path, gone: Sequence[str], exclude: Sequence[str], same: int, changed: int
) -> tuple[int, int]:
    """How many entries would go that the user has not edited, deleted or excluded; and out of how many."""
    patterns, names = Patterns(exclude, folder), map(file_name_of, filter(store.has_entry, gone))
    paths = [folder / name for name in names if not _is_excluded(folder, name, patterns)]
    considered = same + changed + len(paths)
    if folder not in photo_places(store):
        return changed + len(paths), considered
    # Without one photo that is the same, the place holds another collection, as that of a memory card does.
    return sum(not same or path.exists() for path in paths), considered


def _is_excluded(folder: Path, name: str, patterns: Patterns) -> bool:
    return patterns.fit(folder / name) or any(is_bin_or_thumbnails(folder / part) for part in Path(name).parents[:-1])


def _find(row: Row, source: Input) -> Path:
    if row.fault or not row.image.strip():
        raise PhraseboxError(f"{row.place}: {row.fault or 'the row names no photo'}")
    if row.lacks_photo or not (path := source.photos.find(row.image)):
        raise PhraseboxError(f"{row.image}: no such photo in {source.photos.path}")
    return path


def _no_photos(source: Input, left_out: LeftOut) -> PhraseboxError:
    why = f"; left out: {left_out}" if left_out.counts else ""
    return PhraseboxError(f"the input names no photo that is in {source.photos.path}{why}")
