"""Look through a folder, without what is hidden, deleted, phrasebox's own, or named by `--exclude`."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from phrasebox.datasets.video_frames import file_of
from phrasebox.progress import LeftOut, log

RUN_SETTINGS_FILE = "settings.json"
EXPORT_MARK = ".phrasebox-export"
"""A file in each folder that phrasebox fills with copies of photos. An export's holds its digest."""
EXCLUDED = "files and folders that --exclude names"
"""Their name in a `LeftOut`."""
# Most systems hide theirs behind a dot. Words such as "trash" or "thumbs" are not here, since they may name a class.
_BINS_AND_THUMBNAILS = (
    *("$RECYCLE.BIN", "RECYCLER/S-1-*", "System Volume Information", "lost+found"),  # Windows and Linux
    *("Network Trash Folder", "Temporary Items"),  # A Mac, on a share
    *("@eaDir", "@tmp", "@sharebin", "@sharesnap", "#recycle", "#snapshot"),  # Synology and Asustor
    *("@Recycle", "@Recently-Snapshot", "@Transcode", "@__thumb"),  # QNAP
    *("trashbox", "~snapshot"),  # Buffalo and NetApp
    *("files_trashbin", "files_versions", "appdata_*/preview"),  # Nextcloud
    *("*.photoslibrary/resources", "*.photoslibrary/private", "*.photo*library/Thumbnails", "*.aplibrary/Thumbnails"),
    *("*.lrdata", "CaptureOne/Cache", "CaptureOne/Trash", "THMBNL"),  # Lightroom, Capture One and Sony's cameras
)


class Patterns:
    """Glob patterns for what lies under the folder `root`, in any letter case and with either kind of slash.

    `*` stays within a name, and `**` spans folders. A pattern fits at any depth, unless it starts with `/` or `./`:
    then it starts at `root`, or is a path on this machine. One that fits a folder fits all that the folder holds.
    """

    def __init__(self, patterns: Iterable[str], root: Path) -> None:
        self._root = _names(os.path.abspath(root))  # noqa: PTH100 (it drops "..", and follows no link)
        self._globs = [(pattern, glob) for pattern in patterns for glob in self._globs_of(pattern)]
        self._unused = dict.fromkeys(pattern for pattern, _ in self._globs)

    def __bool__(self) -> bool:
        return bool(self._globs)

    def fit(self, path: Path) -> bool:
        """A frame goes by its video."""
        names = _names(os.path.abspath(file_of(path)))  # noqa: PTH100
        # Only names below the root count: in /data/old/photos, the pattern "old" must not exclude everything.
        starts = [names[:end] for end in range(1, len(names) + 1) if names[:end] != self._root[:end]]
        fitting = [pattern for pattern, glob in self._globs if any(_fits(start, glob) for start in starts)]
        for pattern in fitting:
            self._unused.pop(pattern, None)
        return bool(fitting)

    def warn_of_unused(self) -> None:
        """A slip in a pattern would let in the very photos that were to stay out."""
        if self._unused:
            log.warning(f"--exclude {', '.join(map(repr, self._unused))} fits nothing that was to be read")

    def _globs_of(self, pattern: str) -> list[tuple[str, ...]]:
        pattern = os.path.expanduser(pattern.replace("\\", "/"))  # noqa: PTH111 (it never raises)
        if PureWindowsPath(pattern).anchor or pattern.startswith(("./", "../")):
            return [(*self._root, *_names(pattern)), _names(os.path.abspath(pattern))]  # noqa: PTH100
        return [("**", *_names(pattern))] if _names(pattern) else []


def is_bin_or_thumbnails(folder: Path) -> bool:
    """Whether a system keeps deleted files or small copies of photos there."""
    return any(_fits(_names(str(folder)), glob) for glob in _BIN_GLOBS)


def _names(path: str) -> tuple[str, ...]:
    return tuple(name for name in re.split(r"[/\\]", unicodedata.normalize("NFC", path).lower()) if name.strip("."))


def _fits(names: tuple[str, ...], glob: tuple[str, ...]) -> bool:
    if glob == ("**",) or not glob or not names:
        return glob == ("**",) or glob == names
    if glob[-1] == "**":
        return _fits(names, glob[:-1]) or _fits(names[:-1], glob)
    # A name such as "[old]" is also meant as it stands.
    return (names[-1] == glob[-1] or fnmatch.fnmatchcase(names[-1], glob[-1])) and _fits(names[:-1], glob[:-1])


_BIN_GLOBS = [("**", *_names(pattern)) for pattern in _BINS_AND_THUMBNAILS]


def walk(
    folder: Path, depth: int = 100, exclude: Patterns | None = None, left_out: LeftOut | None = None
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' names. Hidden files, our outputs and cyclic links are skipped unreported."""
    patterns, account = exclude or Patterns((), folder), left_out or LeftOut()

    def is_wanted(path: Path) -> bool:
        if is_excluded := patterns.fit(path):
            account.add(EXCLUDED, path.relative_to(folder))
        return not is_excluded

    def is_entered(path: Path) -> bool:
        if is_bin := is_bin_or_thumbnails(path):
            account.add("bins and thumbnail folders", path.relative_to(folder))
        return is_wanted(path) and not is_bin

    def count(error: OSError) -> None:
        account.add("folders that cannot be read", error.filename)

    for parent, folders, names in os.walk(folder, onerror=count, followlinks=True):
        here = Path(parent)
        if EXPORT_MARK in names and here != folder:
            folders.clear()
            continue
        runs = [name for name in folders if name.endswith(".run") and exists(here / name / RUN_SETTINGS_FILE)]
        ours = {*runs, *(name.removesuffix(".run") for name in runs)}  # Older outputs have no mark.
        below = sorted(name for name in folders if not name.startswith((".", "__MACOSX")) and name not in ours)
        if below and len(here.relative_to(folder).parts) >= depth:
            below = []
        above = {path.resolve() for path in (here, *here.parents)} if below else set()
        folders[:] = [name for name in below if (here / name).resolve() not in above and is_entered(here / name)]
        kept = [name for name in sorted(names) if not name.startswith(".") and name not in ours]
        yield here, [name for name in kept if is_wanted(here / name)] if patterns else kept


def files_under(folder: Path, suffix: str) -> Iterator[Path]:
    """Those with a suffix such as ".xml" in any letter case, from the folders in which photos would be sought."""
    for here, names in walk(folder):
        yield from (here / name for name in names if name.lower().endswith(suffix))


def inside(folder: Path, *names: str) -> Path:
    """The first of these files or folders that is there, in any letter case. Without any, where the first would be."""
    for name in names:
        if exists(folder / name):
            return folder / name
        any_case = "".join(f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else letter for letter in name)
        if exists(folder) and (found := min(folder.glob(any_case), default=None)):
            return found
    return folder / names[0]


def folders_in(folder: Path) -> list[Path]:
    """Those directly inside in which photos would be sought."""
    return [here for here, _ in walk(folder, depth=1) if here != folder]


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (it never raises)
