"""Reading and writing files so that an error names the file and an interruption loses nothing."""

import io
import json
import math
import os
import re
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar
from xml.etree import ElementTree

import msgspec
import numpy as np

from phrasebox.errors import PhraseboxError

ASSETS = Path(__file__).parent / "assets"
EXAMPLE = "example:"
_UTF8 = "utf-8-sig"
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UNDECODED = re.compile("[\udc80-\udcff]")
Stored = TypeVar("Stored")
# NumPy reads a file's header with `ast`, which raises SystemError in some Python 3.11 and 3.12 releases when two
# threads are in it at once (CPython issue 106905).
_OPENING = threading.Lock()


def example_photos() -> dict[str, Path]:
    """The photos that ship, by names such as "example:cat"."""
    return {EXAMPLE + path.stem: path for path in sorted((ASSETS / "examples").glob("*.jpg"))}


def cache_folder() -> Path:
    if chosen := os.environ.get("PHRASEBOX_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "phrasebox"


def shareable_path(target: Path, folder: Path) -> str | None:
    """The relative path from `folder` to `target`, both resolved, for a file that may be handed on.

    None if it would climb to the root or to /home: "../../home/ann/photos" gives the absolute path away.
    """
    shared = next((parent for parent in (target, *target.parents) if folder.is_relative_to(parent)), None)
    if shared is None or shared == shared.parent or shared in Path.home().resolve().parents:
        return None
    return Path(os.path.relpath(target, folder)).as_posix()


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # A full disk names no file, and other errors name the partial one.
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write pieces of text as they come, so that the whole is never held."""
    with atomic_file(path) as file:
        file.writelines(line.encode(errors="backslashreplace") for line in lines)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2) + "\n").encode())


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except (OSError, ValueError) as error:
        raise PhraseboxError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def read_bytes(path: Path, most: int = -1) -> bytes:
    with _opened(path) as file:
        return file.read(most)


def _encoding(content: bytes) -> str:
    if content[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(content[:2].find(0), _UTF8)


def is_binary(path: Path) -> bool:
    """Text may hold a stray control character. In a video or an archive, about one byte in ten is one."""
    with _opened(path) as file:
        start = file.read(4096)
    text = start.decode(_encoding(start), "replace")
    return text.startswith("\0") or len(_CONTROL.findall(text)) > len(text) / 20


def decode_text(content: bytes, name: object) -> str:
    """Decode UTF-8, or UTF-16 where the first bytes say so. Every kind of line end becomes a newline."""
    try:
        return content.decode(_encoding(content)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PhraseboxError(f"{name}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path)


def read_lines(path: Path) -> Iterator[str]:
    """Like `read_text`, a line at a time."""
    with _opened(path) as file:
        encoding = _encoding(file.read(2))
        file.seek(0)
        lines = io.TextIOWrapper(file, encoding, "surrogateescape" if encoding == _UTF8 else "strict")
        try:
            for number, line in enumerate(lines, start=1):
                if _UNDECODED.search(line):
                    raise PhraseboxError(f"{path}, line {number}: not UTF-8 text; save the file as UTF-8")
                yield line
        except UnicodeError:
            raise PhraseboxError(f"{path}: not whole UTF-16 text; save the file as UTF-8") from None


def read_json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """For each line of a JSONL file, its place, such as "a.jsonl, line 3", and its value."""
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            yield f"{path}, line {number}", parse_json(line, f"{path}, line {number}")


def parse_json(text: str, name: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PhraseboxError(f"{name}: not valid JSON: {error}") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_stored(path: Path, kind: type[Stored], format_version: int) -> Stored:
    """A JSON file of phrasebox's own, checked against `kind`, a dataclass or a Struct. Other keys are ignored."""
    fields = read_json(path)  # msgspec's own parser refuses NaN, and the names of files that are not UTF-8.
    with reading(path):
        check_version(fields["format_version"], format_version)
        return msgspec.convert(fields, kind)


def check_version(found: object, newest: int) -> None:
    """Formats count from 1."""
    if found not in range(1, newest + 1):
        raise PhraseboxError(f"format version {found!r} needs a newer phrasebox")


def checked_text(value: object, what: str) -> str:
    """A field of a file that has to be a string."""
    if not isinstance(value, str):
        raise PhraseboxError(f"{what} must be text, not {value!r:.40}")
    return value


def checked_score(value: Any, default: float = 1.0) -> float:
    """A file's score, or `default` where it gives none."""
    if not math.isfinite(score := float(default if value in (None, "") else value)):
        raise PhraseboxError(f"{value!r} is not a score")
    return score


def parse_xml(content: bytes) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError) as error:
        raise PhraseboxError(f"not valid XML: {error}") from None


def read_yaml(path: Path) -> Any:
    """Every value is left as text, or the classes "no" and "010" would come out as False and 8. Null is ""."""
    import yaml

    class TextLoader(yaml.BaseLoader):
        def construct_scalar(self, node: Any) -> str:
            return "" if node.style is None and node.value in ("null", "~") else node.value

        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                raise ValueError(f"a key stands twice in the mapping at line {node.start_mark.line + 1}")
            return mapping

    try:
        return yaml.load(read_text(path), TextLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise PhraseboxError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Report a record that lacks a field, or holds the wrong kind of value, as a fault of `place`."""
    try:
        yield
    except PhraseboxError as error:
        raise PhraseboxError(f"{place}: {error}") from None
    except msgspec.ValidationError as error:
        fault = re.sub("Object missing required field `(.*?)`", r"'\1' is missing", str(error))
        raise PhraseboxError(f"{place}: {fault}") from None
    except KeyError as error:
        raise PhraseboxError(f"{place}: {error} is missing") from None
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise PhraseboxError(f"{place}: unexpected content ({error})") from None


def map_array(path: Path) -> np.ndarray:
    """The read-only array of a .npy file, whose rows stay on disk until they are read. Safe to call from any thread."""
    with _OPENING:
        return np.load(path, mmap_mode="r", allow_pickle=False)
