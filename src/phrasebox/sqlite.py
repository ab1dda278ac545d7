"""Opening the SQLite database of an index, a run or a review project, and naming what goes wrong with it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import quote

from phrasebox.errors import PhraseboxError, SetupError

OLDEST_SQLITE = (3, 31)
"""No statement may need a newer one: `IIF`, `UPDATE FROM` and `RETURNING` do."""
_NO_SHARED_MEMORY = ("SQLITE_IOERR_SHM", "SQLITE_CANTOPEN")
_DAMAGE = ("no such table", "no such column", "Could not decode", "unsupported file format")
_UNKNOWN_SQL = ("syntax error", "no such function")


class Schema(NamedTuple):
    what: str
    """For messages, as in "an index"."""
    version: int
    """The newest format that this phrasebox reads. It is stored as `PRAGMA user_version`, which is 0 in a new file."""
    tables: tuple[str, ...]
    """Those that every version has. They tell our database from another program's."""


class ForeignDatabase(PhraseboxError):
    """A sound database that another program wrote."""


class DamagedDatabase(PhraseboxError):
    pass


class NewerDatabase(PhraseboxError):
    pass


class LockedDatabase(SetupError):
    pass


@contextmanager
def opened(
    path: Path, schema: Schema, script: str, *, to_write: bool, if_damaged: str, **options: Any
) -> Iterator[sqlite3.Connection]:
    """A connection whose faults are named. `options` are those of `connect`.

    A writer first runs `script`, which makes any missing tables. A reader sees the database as it is at this moment.
    """
    with naming_faults(path, if_damaged=if_damaged), closing(connect(path, schema, to_write=to_write, **options)) as db:
        if to_write:
            db.execute("PRAGMA synchronous = NORMAL")
            migrate(db, schema, script)
        else:
            db.execute("BEGIN")
        yield db


def migrate(database: sqlite3.Connection, schema: Schema, script: str) -> None:
    """Run `script` and record the schema's version, in one transaction."""
    database.executescript(f"BEGIN; {script} PRAGMA user_version = {schema.version}; COMMIT")


def connect(
    path: Path, schema: Schema, *, to_write: bool, exclusive: bool = False, immutable: bool = False, timeout: float = 60
) -> sqlite3.Connection:
    """Call it inside `naming_faults`. A writer makes a missing file, and is left to make or migrate the tables.

    A writer gets a write-ahead log, so that it blocks no reader, or a rollback journal on a disk that cannot have one.
    `exclusive` keeps all others out until it is closed. `timeout` is in seconds.
    An `immutable` reader makes no file and takes no lock, so it refuses a database with a write under way.
    Any thread may use the connection, one at a time.
    """
    if immutable and _has_unfinished_write(path):
        raise PhraseboxError(f"{path}: is being written; wait for that command to end, or run it again if it stopped")
    mode = "mode=rwc" if to_write else "immutable=1" if immutable or _is_frozen(path) else "mode=rw"
    uri = address(path.absolute(), mode)

    def attempt(journal_mode: str, *, alone: bool) -> sqlite3.Connection:
        with ExitStack() as on_failure:
            database = sqlite3.connect(uri, timeout=timeout, uri=True, check_same_thread=False)
            on_failure.callback(database.close)
            if alone:
                database.execute("PRAGMA locking_mode = EXCLUSIVE")
            _check_format(path, schema, database)
            if to_write:
                database.executescript(f"PRAGMA journal_mode = {journal_mode}")
                if not exclusive:
                    database.execute("PRAGMA locking_mode = NORMAL")
                stored_version(database)  # The first read opens the log, or lets go of the lock.
            on_failure.pop_all()
            return database

    # A write-ahead log needs its users to share memory, which two machines on a Windows share cannot.
    is_on_share = path.resolve().drive.startswith("\\\\")
    try:
        return attempt("DELETE" if is_on_share else "WAL", alone=exclusive)
    except sqlite3.Error as error:
        if not _code(error).startswith(_NO_SHARED_MEMORY):
            raise
    return attempt("DELETE", alone=True)  # In exclusive mode, SQLite opens a WAL file without shared memory.


def stored_version(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def address(path: PurePath, query: str) -> str:
    """The whole path is escaped. In `as_uri` a share's server is the URI's authority, which SQLite refuses."""
    return f"file:{quote(os.fsencode(path), safe='')}?{query}"


@contextmanager
def naming_faults(path: Path, *, if_damaged: str = "") -> Iterator[None]:
    """`if_damaged` is advice, and is given for no other fault."""
    try:
        yield
    except sqlite3.Error as error:
        raise _named(path, error, if_damaged) from None


def _is_frozen(path: Path) -> bool:
    """SQLite writes beside a database even to read it, unless it is told that the file cannot change."""
    is_writable = os.access(path.parent, os.W_OK) and os.access(path, os.W_OK)
    return not is_writable and not any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))


def _has_unfinished_write(path: Path) -> bool:
    """Other readers have a log too, but theirs is empty."""
    for suffix in ("-wal", "-journal"):
        with suppress(FileNotFoundError):
            if Path(f"{path}{suffix}").lstat().st_size:
                return True
    return False


def _check_format(path: Path, schema: Schema, database: sqlite3.Connection) -> None:
    try:  # Each table's SQL is read too, so that damage to a column's name shows here.
        names = {name for name, _ in database.execute("SELECT name, sql FROM sqlite_master")}
    except UnicodeDecodeError:  # SQLite's own message quotes the damaged bytes.
        raise sqlite3.DatabaseError("Could not decode the schema") from None
    version = stored_version(database)
    if names and not (version and names.issuperset(schema.tables)):
        raise ForeignDatabase(f"{path}: not {schema.what} that phrasebox wrote")
    if version > schema.version:
        raise NewerDatabase(f"{path}: format version {version} needs a newer phrasebox")


def _code(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", None) or ""


def _named(path: Path, error: sqlite3.Error, if_damaged: str) -> PhraseboxError:
    code, words, version = _code(error), str(error), sqlite3.sqlite_version
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL")):
        return LockedDatabase(f"{path}: another phrasebox or program is at work on it, or its disk cannot lock files")
    if code.startswith("SQLITE_FULL"):
        return SetupError(f"{path}: cannot be written (disk full); make room, and try again: what was finished is kept")
    if code.startswith(("SQLITE_READONLY", "SQLITE_PERM")):
        return SetupError(f"{path}: cannot be written ({error}); is it, its folder or its disk read-only?")
    if code.startswith("SQLITE_CANTOPEN"):
        return SetupError(f"{path}: cannot be opened ({error}); is its folder there, and may you write in it?")
    if code.startswith(("SQLITE_IOERR", "SQLITE_NOLFS")):
        return SetupError(f"{path}: cannot be written or read ({error}); make room on its disk, or connect that again")
    # An old SQLite also calls a table that it cannot parse malformed.
    is_unknown_sql = code == "SQLITE_ERROR" and any(sign in words for sign in _UNKNOWN_SQL)
    if is_unknown_sql or sqlite3.sqlite_version_info < OLDEST_SQLITE:
        oldest = ".".join(map(str, OLDEST_SQLITE))
        return SetupError(f"{path}: SQLite {version} fails on it ({error}); phrasebox needs SQLite {oldest} or newer")
    if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or words.startswith(_DAMAGE):
        return DamagedDatabase(f"{path}: damaged ({error})" + (f"; {if_damaged}" if if_damaged else ""))
    return SetupError(f"{path}: SQLite {version} failed ({error})")
