"""Find the photo that a file names, as people and their tools write such names."""

import hashlib
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from phrasebox.datasets.splits import are_other_splits
from phrasebox.datasets.walk import EXPORT_MARK, RUN_SETTINGS_FILE, Patterns, walk
from phrasebox.drawing.style import DRAWN_MARK
from phrasebox.errors import PhraseboxError
from phrasebox.files import cache_folder, read_json, shareable_path, write_bytes
from phrasebox.outputs import is_litter
from phrasebox.progress import LeftOut, counted
from phrasebox.video.names import frame_name, is_video_name, moment_of
from phrasebox.video.sampling import frames_of

PHOTO_SUFFIXES = frozenset(".jpg .jpeg .jfif .png .webp .heic .heif .avif .tif .tiff .bmp .gif .ppm .jp2".split())
CLASSES_FILE = "classes.txt"
_SIDECAR_SUFFIXES = frozenset(".txt .xml .json .xmp .aae".split())
_LABEL_FOLDERS = frozenset(("labels", "annotations", "imagesets"))
_SEARCH_DEPTH = 4
_VIDEO_TAG_BYTES = 2**16
_LEADS_OUTSIDE = re.compile(r"/|\.\./|[a-z][a-z0-9+.-]*:/", re.IGNORECASE)  # An absolute path, a drive or a URL.
_UPLOAD_PREFIX = re.compile("[0-9a-f]{8}(-|__)")
FOLDER_FIELDS = ("photos", "photos_id")
_FOLDER_KEY = re.compile("[0-9a-f]{16}")


class AmbiguousPhoto(PhraseboxError):
    """Several files fit a name."""


def run_folder(out: Path) -> Path:
    """Where `phrasebox label` keeps the state of the run that writes `out`."""
    whole = _absolute(out)
    return whole.parent / f"{whole.name}.run"


def is_photo_name(name: str) -> bool:
    stem, dot, extension = name.strip().replace("\\", "/").rpartition("/")[2].rpartition(".")
    return bool(stem) and dot + extension.lower() in PHOTO_SUFFIXES


def is_photo_or_video_name(name: str) -> bool:
    """A frame's name counts too."""
    return is_photo_name(name) or is_video_name(name) or bool(moment_of(name.strip()))


def without_extension(name: str) -> str:
    return name.rpartition(".")[0] if is_photo_name(name) else name


def is_drawing(path: Path) -> bool:
    """Whether phrasebox drew boxes on it. The mark is a comment: in an MP4 at its end, and otherwise at its start."""
    try:
        with path.open("rb") as file:
            if not is_video_name(path.name):
                return DRAWN_MARK in file.read(256)
            start = file.read(_VIDEO_TAG_BYTES)
            file.seek(max(0, path.stat().st_size - _VIDEO_TAG_BYTES))
            return DRAWN_MARK in start + file.read()
    except OSError:
        return False


def photos_under(folder: Path, exclude: Sequence[str] = (), left_out: LeftOut | None = None) -> Iterator[Path]:
    """In the order of their names, but for those that a pattern of `exclude` fits.

    Once they are all given, `left_out` has counted the other files, except for captions and labels.
    """
    return _files_under(folder, exclude, left_out, is_photo_name)


def photos_and_videos_under(folder: Path, exclude: Sequence[str], left_out: LeftOut) -> Iterator[Path]:
    """As `photos_under`, with the videos, and without the drawings."""
    return without_drawings(_files_under(folder, exclude, left_out, is_photo_or_video_name), folder, left_out)


def without_drawings(paths: Iterable[Path], folder: Path, left_out: LeftOut) -> Iterator[Path]:
    for path in paths:
        if is_drawing(path):
            what = "videos" if is_video_name(path.name) else "pictures"
            left_out.add(f"{what} that phrasebox drew", path.relative_to(folder))
        else:
            yield path


def photos_and_frames_under(
    folder: Path, exclude: Sequence[str], left_out: LeftOut, every: float | None
) -> Iterator[Path]:
    """With each video's frames in its place. A video that gives none is counted with the reason."""
    for path in photos_and_videos_under(folder, exclude, left_out):
        yield from frames_of(path, every, left_out) if is_video_name(path.name) else [path]


def has_videos(folder: Path) -> bool:
    return any(_files_under(folder, (), None, is_video_name))


def _files_under(
    folder: Path, exclude: Sequence[str], left_out: LeftOut | None, is_wanted: Callable[[str], bool]
) -> Iterator[Path]:
    patterns = Patterns(exclude, folder)
    for here, names in walk(folder, exclude=patterns, left_out=left_out):
        wanted = list(filter(is_wanted, names))
        if left_out is not None and len(wanted) < len(names):
            _count_other_files(here.relative_to(folder), names, set(wanted), left_out)
        yield from (here / name for name in wanted)
    patterns.warn_of_unused()


def _count_other_files(folder: Path, names: list[str], wanted: set[str], left_out: LeftOut) -> None:
    """But for litter, and for those that hold the captions, labels or edits of the `wanted` ones."""
    stems = wanted | {name.rpartition(".")[0] for name in wanted}
    is_among_labels = not _LABEL_FOLDERS.isdisjoint(map(str.lower, folder.parts))
    for path in (folder / name for name in names if name not in wanted):
        suffix = path.suffix.lower()
        is_sidecar = suffix in _SIDECAR_SUFFIXES and (is_among_labels or path.stem in stems)
        if not is_sidecar and path.name != CLASSES_FILE and not is_litter(path.name):
            left_out.add(f"{suffix or 'suffixless'} files, which are not read as photos", path)


class PhotoFolder:
    """`chosen` is the user's folder. Without it, the first of the format's `usual` folders that exists is taken."""

    def __init__(self, chosen: Path | None, usual: Sequence[Path]) -> None:
        if chosen and not chosen.is_dir():
            raise PhraseboxError(f"{chosen}: not a folder of photos")
        self.path = chosen or next((folder for folder in usual if _is_folder(folder)), usual[0])
        self._is_chosen = chosen is not None

    @classmethod
    def of_file(cls, file: Path, chosen: Path | None, *usual: Path, fields: dict | None = None) -> "PhotoFolder":
        """For a file that names photos: the folder that its run or its own `fields` record, or else one around it.

        A folder that is recorded by a relative path is taken from the file's own folder.
        """
        settings = run_folder(file) / RUN_SETTINGS_FILE
        run = read_json(settings) if settings.is_file() else None
        named = isinstance(run, dict) and run.get("photos"), _recorded_folder(fields or {})
        known = [_absolute(file.resolve().parent / str(folder)) for folder in named if folder]
        if named[1] and os.path.isfile(known[-1] / EXPORT_MARK):  # noqa: PTH113 (it never raises)
            known.reverse()  # The file names copies, and not the photos of its run.
        return cls(chosen or next(filter(_is_folder, known), None), [*usual, file.parent])

    def find(self, name: str) -> Path | None:
        """The one photo whose path ends with the name, or None if there is none.

        Letter case, the kind of slash, the encoding of accents and a missing extension do not matter. Leading folders
        that do not exist here are dropped from a path of another machine, or if the user chose the photos' folder.
        A frame is found by its video.
        """
        if moment := moment_of(name.strip()):
            video = self.find(moment.video)
            return Path(frame_name(video, moment.seconds)) if video and is_video_name(video.name) else None
        spelled = name.strip().replace("\\", "/")
        for spelling in (name, spelled):
            if os.path.isfile(self.path / spelling):  # noqa: PTH113 (it never raises)
                return self.path / spelling
        parts, leads_outside = _parts(spelled), bool(_LEADS_OUTSIDE.match(spelled))
        if not parts:
            return None
        if Path(spelled).is_absolute() or spelled.startswith("../"):
            whole = _absolute(self.path / spelled)
            if whole.is_relative_to(self._root):
                return self._only(name, self._index.photos(("", *_parts(self.name_of(whole)))))
            if len(parts) > 1 and _is_folder(whole.parent) and not self._is_chosen:
                return None  # Its folder is on this machine, and lacks it.
        kept = self._index.without_unknown_folders(parts) if leads_outside or self._is_chosen else parts
        paths = self._index.photos(("", *kept))
        if not paths and (leads_outside or kept == parts or len(kept) > 1):  # "may/1.jpg" is never "june/1.jpg".
            paths = self._index.photos(kept)
        path = self._only(name, paths)
        return None if path and len(parts) > 1 and are_other_splits(parts[-2], _absolute(path).parent.name) else path

    def find_if_clear(self, name: str) -> Path | None:
        """As `find`, but None where several photos fit."""
        try:
            return self.find(name)
        except AmbiguousPhoto:
            return None

    def find_upload(self, name: str) -> Path | None:
        """As `find`, for Label Studio, which stores "my cup (1).jpg" as "0a1b2c3d-my_cup_1.jpg"."""
        stored_name = name.replace("\\", "/").rpartition("/")[2]
        prefix = _UPLOAD_PREFIX.match(stored_name)
        if (path := self.find(name)) or not prefix:
            return path
        return self.find(stored_name) or self._only(name, self._index.uploads(stored_name[prefix.end() :]))

    def name_of(self, path: Path) -> str:
        """The name under which `find` gives this very file."""
        whole = _absolute(path)
        return (whole.relative_to(self._root) if whole.is_relative_to(self._root) else whole).as_posix()

    def is_elsewhere(self, name: str, path: Path) -> bool:
        """Whether the photo that was found for the name lies in another folder than the name says."""
        named = _absolute(self.path / name.strip().replace("\\", "/"))
        return folded(str(named.parent)) != folded(str(_absolute(path).parent))

    def _only(self, name: str, paths: list[Path]) -> Path | None:
        if len(paths) > 1:
            raise AmbiguousPhoto(f"{name!r} may be {paths[0]} or {paths[1]}; --photos names the photos' own folder")
        return paths[0] if paths else None

    @cached_property
    def _root(self) -> Path:
        return _absolute(self.path)

    @cached_property
    def _index(self) -> "_Index":
        return _Index(self.path)


def mistaken_names(names: Collection[str], path: Path) -> set[str]:
    """Of several names that led to one photo, those that may mean another, as "/old/b/1.jpg" does for a/1.jpg."""
    found = _parts(without_extension(_absolute(path).as_posix()))
    parts = {name: _parts(without_extension(name.strip().replace("\\", "/"))) for name in names}
    endings = {spelling[start:] for spelling in parts.values() for start in range(1, len(spelling))}
    spellings = {spelling: _shared_ending(spelling, found) for spelling in parts.values() if spelling not in endings}
    fits = sorted(spellings.values(), reverse=True)
    if len(fits) < 2:
        return set()
    # A name stands if all of it fits the photo's path, or more of it than of any other name.
    return {
        name
        for name, spelling in parts.items()
        if (fit := _shared_ending(spelling, found)) < len(spelling) and fit <= fits[1]
    }


def found_elsewhere(count: int, path: Path | str, name: str) -> str:
    """For a summary, with one of the photos as an example."""
    return f"{counted(count, 'photo was', 'photos were')} found elsewhere than named: {name} is {path}"


class _Index:
    """The photos under a folder, keyed by every suffix of their paths, so that a look-up takes constant time.

    An ending is a tuple of folded names. One that starts with "" is a whole path from the folder.
    """

    def __init__(self, folder: Path) -> None:
        self._paths: list[Path] = []
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._folder_endings: set[tuple[str, ...]] = {()}
        self._without_drawings: set[tuple[str, ...]] = set()
        top = folded(_absolute(folder).name)
        for here, names in walk(folder, _SEARCH_DEPTH):
            folders = _parts(here.relative_to(folder).as_posix())
            places = {("", *folders), (top, *folders), *(folders[start:] for start in range(len(folders) + 1))}
            self._folder_endings |= places
            for name in filter(is_photo_name, names):
                self._paths.append(here / name)
                for place, last in itertools.product(places, (folded(name), without_extension(folded(name)))):
                    self._by_ending[*place, last].append(self._paths[-1])
            for name, place in itertools.product(filter(is_video_name, names), places):
                self._by_ending[*place, folded(name)].append(here / name)

    def photos(self, ending: tuple[str, ...]) -> list[Path]:
        """The first two whose paths end so."""
        if ending in self._by_ending and ending not in self._without_drawings:
            self._by_ending[ending] = _two_photos(self._by_ending[ending])
            self._without_drawings.add(ending)
        return self._by_ending.get(ending, [])

    def uploads(self, name: str) -> list[Path]:
        """The first two that Label Studio would store under this name."""
        return _two_photos(self._by_upload_name.get(folded(name), []))

    def without_unknown_folders(self, parts: tuple[str, ...]) -> tuple[str, ...]:
        """The longest ending of a path whose folder is here, even if that is empty."""
        starts = range(max(0, len(parts) - _SEARCH_DEPTH - 2), len(parts))
        return next(parts[start:] for start in starts if parts[start:-1] in self._folder_endings)

    @cached_property
    def _by_upload_name(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in self._paths:
            # A file from a storage keeps its name, and an upload keeps only what Django takes for safe.
            names = {folded(path.name), re.sub(r"[^-\w.]", "", folded(path.name).replace(" ", "_"))}
            for name in names | set(map(without_extension, names)):
                paths[name].append(path)
        return paths


def _two_photos(paths: list[Path]) -> list[Path]:
    return list(itertools.islice(itertools.filterfalse(is_drawing, paths), 2))


def folded(text: str) -> str:
    """For comparing names. A Mac stores an accent apart from its letter, and most other systems together with it."""
    return unicodedata.normalize("NFC", text).lower()


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in folded(path).split("/") if part not in ("", ".", ".."))


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (it drops "..", and follows no link)


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (it never raises)


def record_folder(folder: Path, file: Path | None) -> dict[str, str]:
    """The fields by which `file` names its photos' folder, without an absolute path.

    `photos` is relative to the file, for when both move together. `photos_id` is a key to the absolute path in this
    machine's cache, for when the file moves alone, as Label Studio's export does.
    """
    whole = folder.resolve()
    key = hashlib.sha256(os.fsencode(whole)).hexdigest()[:16]
    with suppress(OSError):  # The output does not depend on a cache that can be written.
        write_bytes(_cache_entry(key), os.fsencode(whole))
    relative = file and shareable_path(whole, file.resolve().parent)
    return {"photos": relative, "photos_id": key} if relative else {"photos_id": key}


def _recorded_folder(fields: Mapping[str, Any]) -> object:
    if _FOLDER_KEY.fullmatch(key := str(fields.get("photos_id"))):
        with suppress(OSError, ValueError):
            if (folder := Path(os.fsdecode(_cache_entry(key).read_bytes()))).is_dir():
                return folder
    return fields.get("photos")


def _cache_entry(key: str) -> Path:
    return cache_folder() / "photo-folders-v1" / key
