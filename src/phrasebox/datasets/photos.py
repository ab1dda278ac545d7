"""Find the photo that a file names, as people and their tools write such names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json

PHOTO_SUFFIXES = frozenset(".jpg .jpeg .jfif .png .webp .heic .heif .avif .tif .tiff .bmp .gif .ppm .jp2".split())
RUN_SETTINGS_FILE = "settings.json"
_SEARCH_DEPTH = 4


def run_folder(out: Path) -> Path:
    """Where `phrasebox label` keeps the state of the run that writes `out`."""
    whole = Path(os.path.abspath(out))  # noqa: PTH100 (it drops "..", and follows no link)
    return whole.parent / f"{whole.name}.run"


def is_photo_name(name: str) -> bool:
    return PureWindowsPath(name.strip()).suffix.lower() in PHOTO_SUFFIXES


def photos_under(folder: Path, depth: int = 100) -> Iterator[Path]:
    """In the order of their names. Hidden files and folders are passed over, and so are links that lead back up."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        inside = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        above = {path.resolve() for path in (here, *here.parents)} if inside else set()
        is_deepest = len(here.relative_to(folder).parts) >= depth
        folders[:] = [name for name in inside if not is_deepest and (here / name).resolve() not in above]
        yield from (here / name for name in sorted(names) if is_photo_name(name) and not name.startswith("."))


class PhotoFolder:
    """`chosen` is the user's folder. Without it, the first of the format's `usual` folders that exists is taken."""

    def __init__(self, chosen: Path | None, usual: Sequence[Path]) -> None:
        if chosen and not chosen.is_dir():
            raise PhraseboxError(f"{chosen}: not a folder of photos")
        self.path = chosen or next((folder for folder in usual if _is_folder(folder)), usual[0])

    @classmethod
    def of_file(cls, file: Path, chosen: Path | None, *usual: Path) -> "PhotoFolder":
        """For a file that names photos: where the run that wrote it found them, or else around the file."""
        settings = run_folder(file) / RUN_SETTINGS_FILE
        run = read_json(settings) if settings.is_file() else None
        recorded = [Path(str(run["photos"]))] if isinstance(run, dict) and "photos" in run else []
        return cls(chosen, [*recorded, *usual, file.parent])

    def find(self, name: str) -> Path | None:
        """Letter case, the kind of slash, a missing extension and another machine's folders do not matter."""
        for spelling in (name, name.strip().replace("\\", "/")):
            if os.path.isfile(self.path / spelling):  # noqa: PTH113 (it never raises)
                return self.path / spelling
        wanted = PurePosixPath(name.strip().replace("\\", "/").lower())
        has_suffix = wanted.suffix in PHOTO_SUFFIXES
        folders = [part for part in wanted.parts[:-1] if part != ".."]
        is_foreign = bool(PureWindowsPath(name.strip()).anchor) or "://" in name
        matches = defaultdict(list)
        for path in self._by_stem.get(wanted.stem if has_suffix else wanted.name, ()):
            own = [part.lower() for part in path.absolute().parts[:-1]]
            shared = len(os.path.commonprefix([folders[::-1], own[::-1]]))  # noqa: RUF071 (these are lists of parts)
            depth = len(path.relative_to(self.path).parts) - 1
            is_in_place = is_foreign or shared >= min(len(folders), depth)
            if is_in_place and (not has_suffix or path.suffix.lower() == wanted.suffix):
                matches[shared, depth == 0].append(path)
        best = matches[max(matches)] if matches else [None]
        if len(best) > 1:
            raise PhraseboxError(f"{name!r} may be {best[0]} or {best[1]}; --photos names the photos' own folder")
        return best[0]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in photos_under(self.path, _SEARCH_DEPTH):
            paths[path.stem.lower()].append(path)
        return paths


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (it never raises)
