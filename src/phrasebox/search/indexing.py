"""`phrasebox index`, from its arguments to the finished index."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from phrasebox.errors import PhraseboxError, check_choice, require_extra
from phrasebox.files import write_lines
from phrasebox.labelling.rows import Input, Row
from phrasebox.labelling.run import FAILURES_FILE
from phrasebox.progress import counted, log, progress
from phrasebox.runtime.seals import sha256_of
from phrasebox.runtime.session import Compute
from phrasebox.search import shards
from phrasebox.search.settings import checked_speed, settings_for
from phrasebox.search.store import DATABASE_FILE, SHARD_PHOTOS, Store, open_store
from phrasebox.search.worker import IndexSettings, Pending, Worker, index_on_ray
from phrasebox.vision.owlvit import SPEEDS

DEFAULT_SPEED = "balanced"
_LOCK_FILE = "lock"
_SCRATCH_TABLES = """
CREATE TEMP TABLE listed (id INTEGER PRIMARY KEY);
CREATE TEMP TABLE failures (id INTEGER, line TEXT);
"""


def index_photos(source: Input, out: Path, settings: IndexSettings, ray: str | None, overwrite: bool) -> None:
    """Bring the index at `out` in step with the input. An empty `settings.speed` is the index's own, or the default."""
    if ray:
        require_extra("ray", "--ray")
    check_choice("speed", settings.speed or DEFAULT_SPEED, SPEEDS)
    Compute.choose(settings.device, settings.threads)
    _check_place(out)
    source = _with_a_photo(source)
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / _LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise PhraseboxError(f"{out}: another phrasebox is at work on this index") from None
    with lock:
        if overwrite:
            for path in out.glob(f"{DATABASE_FILE}*"):
                path.unlink()
        with open_store(out, to_write=True) as store:
            store.database.executescript(_SCRATCH_TABLES)
            settings = replace(settings, speed=_speed(store, settings.speed))
            about = settings_for(out, source.photos.path, settings.speed)
            if not store.count():  # A search may come while a long input is still being listed.
                with store.database:
                    store.set_settings(about)
            with store.database:
                _take_photos(store, source)
                store.set_settings(about)
                if damaged := store.drop_damaged():
                    log.warning(f"{out}: {counted(damaged, 'damaged photo')} will be indexed again")
            added = _work(store, source.photos.path.resolve(), settings, ray)
            _report(store, added)


def _check_place(out: Path) -> None:
    is_ours = (out / DATABASE_FILE).exists() or (out / _LOCK_FILE).exists()
    if out.exists() and not (out.is_dir() and (is_ours or not any(out.iterdir()))):
        raise PhraseboxError(f"{out}: exists, and is not an index; choose another --out")


def _with_a_photo(source: Input) -> Input:
    """The same input, once it has shown a photo that exists: a mistyped one must not cost an index."""
    seen = []
    for row in source.rows:
        seen.append(row)
        with suppress(PhraseboxError):
            _find(row, source)
            return replace(source, rows=(row for rows in (seen, source.rows) for row in rows))
    raise _no_photos(source)


def _no_photos(source: Input) -> PhraseboxError:
    return PhraseboxError(f"the input names no photo that is in {source.photos.path}")


def _speed(store: Store, asked: str) -> str:
    if not store.count():
        return asked or (checked_speed(store) if store.settings() else DEFAULT_SPEED)
    if asked not in ("", speed := checked_speed(store)):
        raise PhraseboxError(f"{store.folder}: was made at --speed {speed}; keep that, or start again with --overwrite")
    return speed


def _take_photos(store: Store, source: Input) -> None:
    """Make new and changed photos pending, and remove those that the input no longer has."""
    run, shares_any = store.database.execute, False
    for row in source.rows:
        try:
            path = _find(row, source)
            name, status = source.photos.name_of(path), path.stat()
            known = store.file(name)
            # A copy has another time and the same content.
            if known and known.digest and (known.size, known.modified) != (status.st_size, status.st_mtime_ns):
                store.forget([known.id] if sha256_of(path) != known.digest else [])
        except (PhraseboxError, OSError) as error:
            _fail(store, None, row.image, str(error))
        else:
            shares_any |= known is not None
            run("INSERT OR IGNORE INTO listed VALUES (?)", [store.set_file(name, status.st_size, status.st_mtime_ns)])
    if not run("SELECT 1 FROM listed").fetchone():
        raise _no_photos(source)
    if gone := [row[0] for row in run("SELECT id FROM photos WHERE id NOT IN listed")]:
        # An input that leaves out most of the photos, though they were not deleted, is more likely a slip than a wish.
        kept_files = sum(not shares_any or (source.photos.path / store.name(photo_id)).exists() for photo_id in gone)
        if 2 * kept_files > store.count() > 0:
            raise PhraseboxError(
                f"{store.folder}: holds {counted(len(gone), 'photo')} that this input lacks; give all the photos, "
                "choose another --out, or start again with --overwrite"
            )
        store.remove(gone)
        log.info(f"Removing {counted(len(gone), 'photo')} that the input no longer has")


def _find(row: Row, source: Input) -> Path:
    if row.fault or not row.image.strip():
        raise PhraseboxError(f"{row.place}: {row.fault or 'the row names no photo'}")
    if row.lacks_photo or not (path := source.photos.find(row.image)):
        raise PhraseboxError(f"{row.image}: no such photo in {source.photos.path}")
    return path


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
    missing = [one for one in range(stop) if one not in built and len(store.ids(one)) >= shards.FEWEST_PHOTOS]
    if missing and shards.has_faiss():
        for number in progress(missing, "Building the shortlist", unit="shard"):
            with store.database:
                store.keep_shard(number, shards.build_shard(store, store.ids(number)))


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
    log.info(f"Wrote {store.folder}: {counted(count, 'photo')}, {added:,} new or changed, {failed:,} failed")
    if failed:
        log.warning(f"{store.folder / FAILURES_FILE} lists the failures. The first: {first}")
    if len(store.shard_numbers()) > 1 and not shards.has_faiss():
        log.warning("Every search will read every photo's entry. To be quick, pip install '.[search]' and index again")
