"""Which frames each video of an input has in the index. A video that is as it was is not opened."""

from pathlib import Path

from phrasebox.progress import LeftOut
from phrasebox.runtime.checksums import sha256_of
from phrasebox.search.files import Stamp, stamp_of
from phrasebox.search.store import Store, VideoFile
from phrasebox.video.names import frame_name
from phrasebox.video.sampling import frames_of


class Videos:
    """For one listing, inside its transaction. Without `every`, each known video keeps its own."""

    def __init__(self, store: Store, every: float | None) -> None:
        self._store, self._every, self._known = store, every, store.take_videos()
        self.left_out = LeftOut()
        self.listed: set[str] = set()
        self.changed_frames = 0

    def frames(self, path: Path, name: str) -> list[Path]:
        """A video whose frames cannot be taken is counted, and keeps those that it has."""
        if name in self.listed:
            return []
        known = self._checked(path, name, stamp := stamp_of(path))
        self.listed.add(name)
        every = self._every or (known.every if known else None)
        kept = [Path(frame_name(path, frame.seconds)) for frame in self._store.frames(name)]
        is_as_it_was = known and (known.size, known.modified, known.every) == (*stamp, every)
        if is_as_it_was or (kept and not every):  # Frames that a list named have no `every`.
            return kept
        if (frames := frames_of(path, every, self.left_out)) and every:
            self._store.keep_video(name, VideoFile(*stamp, sha256_of(path), every))
            return frames
        return kept

    def _checked(self, path: Path, name: str, stamp: Stamp) -> VideoFile | None:
        """What is known of it. A copy gets its new stamp, and a changed video loses its entries."""
        if not (known := self._known.get(name)):
            return None
        if stamp != (known.size, known.modified):
            if sha256_of(path) == known.sha256:
                known = VideoFile(*stamp, known.sha256, known.every)
            else:
                outdated = [frame.id for frame in self._store.frames(name) if frame.has_entry]
                self._store.forget(outdated)
                self.changed_frames += len(outdated)
        self._store.keep_video(name, known)
        return known
