"""The one folder under which the tools may read."""

import os
from contextlib import suppress
from pathlib import Path

from phrasebox.errors import PhraseboxError
from phrasebox.video.names import frame_name, moment_of


class Folder:
    def __init__(self, root: Path) -> None:
        if not os.path.isdir(root):  # noqa: PTH112 (it never raises)
            raise PhraseboxError(f"{root}: no such folder")
        self.root = root.resolve()

    def find(self, name: str | Path) -> Path | None:
        """The real path of what has this name, from the folder on. None if it is missing or lies outside."""
        path = self.root / name
        # Judged by its spelling first, so that a client cannot have the disk asked about another place.
        if ".." not in path.parts and path.is_relative_to(self.root):
            with suppress(OSError, ValueError):
                # Unless it is strict, it stops following links at a loop.
                if (real := Path(os.path.realpath(path, strict=True))).is_relative_to(self.root):
                    return real
        return None

    def file(self, name: str | Path) -> Path:
        if (path := self.find(name)) and path.is_file():
            return path
        raise _refusal(name, "file")

    def photo(self, name: str) -> Path:
        """What `open_photo` takes for a photo, or for a frame such as "clip.mp4#t=1.5"."""
        if moment := moment_of(name):
            self.file(moment.video)  # Its real path may lack a video's suffix.
            return Path(frame_name(self.root / moment.video, moment.seconds))
        if moment_of(str(path := self.file(name))):  # A link to a file with a frame's name would open another file.
            raise _refusal(name, "file")
        return path

    def subfolder(self, name: str | Path) -> Path:
        if (path := self.find(name)) and path.is_dir():
            return path
        raise _refusal(name, "subfolder")

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def offers(self, path: Path) -> bool:
        """Whether it lies inside, under a name that the protocol can carry, which is one in UTF-8."""
        return bool(self.find(path)) and not any("\ud800" <= letter <= "\udfff" for letter in self.name_of(path))

    def entries(self, name: str = "") -> list[Path]:
        """What a subfolder offers, but for what is hidden, in the order of the names."""
        try:
            paths = sorted(self.subfolder(name).iterdir())
        except OSError as error:
            raise PhraseboxError(f"{name!r}: cannot be read: {error.strerror}") from None
        return [path for path in paths if not path.name.startswith(".") and self.offers(path)]


def _refusal(name: str | Path, what: str) -> PhraseboxError:
    """The same whatever the cause, so that it tells nothing of what lies outside."""
    return PhraseboxError(f"{str(name)!r:.200}: no such {what} in the folder; '..' and paths that leave it are refused")
