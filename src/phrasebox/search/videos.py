"""Which frames each video of an input has in the index. A video that is as it was is not decoded."""

from pathlib import Path

from phrasebox.progress import LeftOut
from phrasebox.search.files import stamp_of, video_digest
from phrasebox.search.store import Store, VideoFile
from phrasebox.video.names import frame_name
from phrasebox.video.sampling import frames_of


class Videos:
    """For one listing, inside its transaction. Without `every`, each known video keeps its own."""

    def __init__(self, store: Store, every: float | None) -> None:
        self._store, self._every, self._known = store, every, store.take_videos()
        self.left_out = LeftOut()
        self.listed: set[str] = set()

    def frames(self, path: Path, name: str) -> list[Path]:
        """A video whose frames cannot be taken is counted, and keeps those that it has."""
        if name in self.listed:
            return []
        stamp, known = stamp_of(path), self._known.get(name)
        self.listed.add(name)
        every = self._every or (known.every if known else None)
        frames = [Path(frame_name(path, frame.seconds)) for frame in self._store.frames(name)]
        digest = known.digest if known and stamp == (known.size, known.modified) else video_digest(path)
        if known and (known.digest, known.every) == (digest, every):
            known = VideoFile(*stamp, digest, known.every)  # A copy has another stamp.
        elif every and (taken := frames_of(path, every, self.left_out)):
            known, frames = VideoFile(*stamp, digest, every), taken
        elif not every and not frames:  # Frames that a list named have no `every`, and stay.
            frames_of(path, every, self.left_out)  # It gives none, and counts the video with the reason.
        if known:
            self._store.keep_video(name, known)
        return frames
