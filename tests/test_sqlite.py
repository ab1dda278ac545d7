"""Where a database opens, and what is said when it does not."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path, PurePosixPath

import pytest

import phrasebox
from phrasebox import PhraseboxError
from phrasebox.sqlite import DamagedDatabase, ForeignDatabase, Schema, address, connect, naming_faults

SCHEMA = Schema("a list", 1, ("notes",))


def run(path, script="", *, to_write=False, **options):
    with (
        naming_faults(path, if_damaged="delete it"),
        closing(connect(path, SCHEMA, to_write=to_write, **options)) as database,
    ):
        database.executescript(script)
        return database.execute("SELECT * FROM notes").fetchall()


def make(path):
    run(path, "CREATE TABLE notes (a); INSERT INTO notes VALUES (7); PRAGMA user_version = 1", to_write=True)
    return path


@pytest.fixture
def path(tmp_path):
    return make(tmp_path / "list.sqlite")


@pytest.mark.parametrize("name", ["a b", "50%25 #1", "what?mode=ro", "läuft", os.fsdecode(b"\xff")])
def test_any_name_is_that_file(tmp_path, name):
    assert run(make(tmp_path / name)) == [(7,)]
    assert [one.name for one in tmp_path.iterdir()] == [name]


def test_a_path_that_starts_as_a_shares_does_is_no_authority(path):
    with closing(sqlite3.connect(address(PurePosixPath(f"/{path}"), "mode=ro"), uri=True)) as database:
        assert database.execute("SELECT * FROM notes").fetchall() == [(7,)]


def test_a_disk_without_shared_memory_gets_a_rollback_journal(path, monkeypatch):
    """SQLite's `unix-dotfile` has none, as some shares have not."""
    real = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda name, **options: real(f"{name}&vfs=unix-dotfile", **options))
    assert run(path) == [(7,)]
    with closing(connect(path, SCHEMA, to_write=True)) as writer:
        writer.executescript("INSERT INTO notes VALUES (8)")
        assert run(path, timeout=0) == [(7,), (8,)]


def test_nothing_is_written_in_a_read_only_folder(path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with closing(connect(path, SCHEMA, to_write=False)) as database:
        assert database.execute("SELECT * FROM notes").fetchall() == [(7,)]
        assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("version", [0, 1, 40])
def test_another_programs_database_is_left_as_it_is(tmp_path, version):
    with closing(sqlite3.connect(path := tmp_path / "theirs")) as database:
        database.executescript(f"CREATE TABLE mail (a); PRAGMA user_version = {version}")
    before = path.read_bytes()
    with pytest.raises(ForeignDatabase, match="not a list that phrasebox wrote"):
        run(path, to_write=True)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("PRAGMA max_page_count = 3; INSERT INTO notes VALUES (zeroblob(99999))", "make room"),
        ("PRAGMA query_only = ON; DELETE FROM notes", "read-only"),
        ("SELECT function_of_tomorrow(1)", "needs SQLite 3.31"),
        ("UPDATE notes WITH SYNTAX OF TOMORROW", "needs SQLite 3.31"),
        ("CREATE UNIQUE INDEX one ON notes (a); INSERT INTO notes VALUES (7)", "UNIQUE"),
    ],
)
def test_a_sound_database_is_never_called_damaged(path, script, cause):
    with pytest.raises(PhraseboxError, match=cause) as caught:
        run(path, script, to_write=True)
    assert not any(word in str(caught.value).replace(str(path), "") for word in ("damaged", "delete"))


def test_a_lock_a_newer_format_and_damage_are_told_apart(path):
    held = connect(path, SCHEMA, to_write=True, exclusive=True)
    with closing(held), pytest.raises(PhraseboxError, match="at work on it"):
        run(path, timeout=0)
    run(path, "PRAGMA user_version = 2", to_write=True)
    with pytest.raises(PhraseboxError, match="needs a newer phrasebox"):
        run(path)
    path.write_bytes(path.read_bytes()[:100] + b"\xff" * 4000)
    with pytest.raises(DamagedDatabase, match="delete it"):
        run(path)


@pytest.mark.parametrize("damaged", [b"CREATE T\xffBLE notes (a)", b"CREATE TABLE notes (\xff)"])
def test_a_schema_that_is_no_longer_text_is_damage(path, damaged):
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE notes (a)", damaged))
    with pytest.raises(DamagedDatabase, match="delete it"):
        run(path)


def test_no_statement_needs_a_newer_sqlite_than_the_oldest_that_is_allowed():
    """By SQLite's release notes, from 3.32 on."""
    newer = re.compile(r"\bIIF\(|\bRETURNING \w|DROP COLUMN|(RIGHT|FULL)( OUTER)? JOIN|\) STRICT|DISTINCT FROM|->>")
    sources = Path(phrasebox.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if newer.search(path.read_text(encoding="utf-8"))] == []
