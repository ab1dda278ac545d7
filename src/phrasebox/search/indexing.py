"""`phrasebox index`, from its arguments to the finished index."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from phrasebox.encoders.source import SPEEDS
from phrasebox.errors import PhraseboxError, check_choice, require_extra
from phrasebox.files import write_lines
from phrasebox.labelling.rows import Input
from phrasebox.labelling.run import FAILURES_FILE
from phrasebox.outputs import is_free, locked
from phrasebox.progress import counted, log, progress
from phrasebox.runtime.session import Compute
from phrasebox.search import blocks
from phrasebox.search.listing import photos_and_frames, take_photos, with_a_photo
from phrasebox.search.store import DATABASE_FILE, SHARD_PHOTOS, Store, checked_speed, open_store, settings_for
from phrasebox.search.worker import IndexSettings, Pending, Worker, index_on_ray
from phrasebox.sqlite import DamagedDatabase, ForeignDatabase, NewerDatabase, stored_version
from phrasebox.video.sampling import check_every

DEFAULT_SPEED = "balanced"
# The database goes last, since it is what marks the folder as an index.
_DATABASE_FILES = (*(f"{DATABASE_FILE}-{suffix}" for suffix in ("wal", "shm", "journal")), DATABASE_FILE)


def index_photos(
    source: Input,
    out: Path,
    settings: IndexSettings,
    ray: str | None,
    overwrite: bool,
    exclude: Sequence[str] = (),
    every: float | None = None,
) -> None:
    """Bring the index at `out` in step with the input. An empty `settings.speed` is the index's own, or the default.

    `exclude` has the patterns that `source` was opened with. Without `every`, no new video is taken in.
    """
    check_every(every)
    if ray:
        require_extra("ray", "--ray")
    check_choice("speed", settings.speed or DEFAULT_SPEED, SPEEDS)
    Compute.choose(settings.device, settings.threads)
    if not is_free(out) and not _is_index(out):
        raise PhraseboxError(f"{out}: exists, and is not an index that phrasebox wrote; choose another --out")
    if every and source.is_dataset:
        log.warning("The input is read as a data set, which names its own photos, so --every takes no frames")
    source = with_a_photo(source, every, is_update=not overwrite and (out / DATABASE_FILE).is_file())
    with locked(out / DATABASE_FILE):
        for name in _DATABASE_FILES if overwrite else ():
            (out / name).unlink(missing_ok=True)
        with open_store(out, to_write=True) as store:
            (out / FAILURES_FILE).touch()
            store.database.execute("CREATE TEMP TABLE failures (id INTEGER, line TEXT)")
            settings = replace(settings, speed=_speed(store, settings.speed))
            about = settings_for(out, source.photos.path, settings.speed)
            if not store.count():  # A search may come while a long input is still being listed.
                with store.database:
                    store.set_settings(about)
            with store.database:
                take_photos(store, source, exclude, every, partial(_fail, store, None))
                store.set_settings(about)
                if damaged := store.drop_damaged():
                    log.warning(f"{out}: {counted(damaged, 'damaged photo')} will be indexed again")
            added = _work(store, source.photos.path.resolve(), settings, ray)
            _report(store, added)


def _is_index(folder: Path) -> bool:
    """A file's name proves nothing: other programs have an index.sqlite too."""
    if not (folder / DATABASE_FILE).is_file():
        return False
    try:
        with open_store(folder) as store:
            has_tables = stored_version(store.database) > 0
    except ForeignDatabase:
        return False
    except DamagedDatabase:
        return (folder / FAILURES_FILE).is_file()
    except NewerDatabase:
        return True
    return has_tables or all(one.name in (*_DATABASE_FILES, FAILURES_FILE) or is_free(one) for one in folder.iterdir())


def _speed(store: Store, asked: str) -> str:
    if not store.count():
        return asked or (checked_speed(store) if store.settings() else DEFAULT_SPEED)
    if asked not in ("", speed := checked_speed(store)):
        raise PhraseboxError(f"{store.folder}: was made at --speed {speed}; keep that, or start again with --overwrite")
    return speed


def _work(store: Store, folder: Path, settings: IndexSettings, ray: str | None) -> int:
    """Returns the number of photos that were added."""
    done, (total,) = store.count(), store.database.execute("SELECT COUNT(*) FROM photos").fetchone()
    if done < total:
        if done:
            log.info(f"{done:,} of {total:,} photos are in the index already")
        photos = (Pending(photo_id, str(folder / name)) for photo_id, name in store.pending())
        answers = index_on_ray(photos, settings, ray) if ray else Worker(settings, total - done).index(photos)
        for number, answer in enumerate(progress(answers, "Indexing", unit="photo", total=total, initial=done), 1):
            with store.database:
                if answer.fault:
                    _fail(store, answer.id, store.name(answer.id), answer.fault)
                else:
                    store.keep(answer.id, answer.entry, answer.digest)
            if number % SHARD_PHOTOS == 0:  # So that a search is quick while a long run is under way.
                add_shards(store, answer.id // SHARD_PHOTOS)
    add_shards(store, len(store.shard_numbers()))
    return store.count() - done


def add_shards(store: Store, stop: int) -> None:
    """Build those that are missing before this one."""
    built = store.shard_checksums()
    missing = [one for one in range(stop) if one not in built and len(store.ids(one)) >= blocks.FEWEST_PHOTOS]
    if missing and blocks.has_faiss():
        for number in progress(missing, "Building the shortlist", unit="shard"):
            with store.database:
                store.keep_shard(number, blocks.build_shard(store, store.ids(number)))


def _fail(store: Store, photo_id: int | None, image: str, error: str) -> None:
    line = json.dumps({"image": image, "error": error})
    store.database.execute("INSERT INTO failures VALUES (?, ?)", [photo_id, line])


def _failures(store: Store) -> Iterator[str]:
    return (line for (line,) in store.database.execute("SELECT line FROM failures GROUP BY line ORDER BY id, rowid"))


def _report(store: Store, added: int) -> None:
    write_lines(store.folder / FAILURES_FILE, (line + "\n" for line in _failures(store)))
    failed, count = sum(1 for _ in _failures(store)), store.count()
    first = json.loads(next(_failures(store)))["error"] if failed else ""
    if not count:
        raise PhraseboxError(f"none of the {counted(failed, 'photo')} could be indexed. The first: {first}")
    log.info(f"Wrote {store.folder}: {photos_and_frames(store.names())}, {added:,} new or changed, {failed:,} failed")
    if failed:
        log.warning(f"{store.folder / FAILURES_FILE} lists the failures. The first: {first}")
    if len(store.shard_numbers()) > 1 and not blocks.has_faiss():
        log.warning("Every search will read every photo's entry. To be quick, pip install '.[search]' and index again")
