"""An open project with a model at work on it: all that the page can ask for, apart from the store's own edits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from phrasebox.errors import PhraseboxError
from phrasebox.model import Model
from phrasebox.review import checking, exports, lessons
from phrasebox.review.ahead import Ahead
from phrasebox.review.jobs import Export, Job, JobKind, Jobs, Steps
from phrasebox.review.project import Project
from phrasebox.review.records import PhotoRecord
from phrasebox.review.suggester import Suggester

Search = Callable[[str], Sequence[Path]]
"""The files that fit a sentence, best first."""


@dataclass(frozen=True)
class Session:
    project: Project
    suggester: Suggester
    ahead: Ahead
    jobs: Jobs
    search: Search | None

    def with_suggestions(self, photo_id: int) -> PhotoRecord:
        with self.ahead.paused():
            return self.suggester.refresh(photo_id)

    def found(self, text: str) -> list[int]:
        """The ids of the photos that fit a sentence, best first."""
        if not self.search:
            raise PhraseboxError("search needs an index: run `phrasebox index`, and give its folder as --index")
        with self.ahead.paused():
            paths = self.search(text)
        photo_ids = [photo_id for photo_id in map(self.project.photos.id_of, paths) if photo_id is not None]
        if paths and not photo_ids:
            raise PhraseboxError("none of the photos that fit is in this project; is the index one of other photos?")
        return photo_ids

    def teach(self) -> Job:
        lessons.check_teachable(self.project)
        return self._start("teach", partial(lessons.teach, self.suggester))

    def check_labels(self) -> Job:
        if self.project.photos.counts().labelled < checking.LEAST_PHOTOS:
            raise PhraseboxError(f"checking needs {checking.LEAST_PHOTOS} photos that are labelled or reviewed")
        return self._start("check", partial(checking.check_labels, self.suggester))

    def export(self, options: exports.ExportOptions) -> Job:
        exports.check_exportable(self.project, options)
        return self._start("export", partial(exports.export, self.suggester, options))

    def _start(self, kind: JobKind, work: Callable[[Steps], Export | None]) -> Job:
        def alone(steps: Steps) -> Export | None:
            with self.ahead.paused():
                return work(steps)

        return self.jobs.start(kind, alone)


@contextmanager
def open_session(
    project: Project, model: Model, load: Callable[[Path], Model], *, tile: bool = False, search: Search | None = None
) -> Iterator[Session]:
    """`load` opens the project's taught model, if it has one, with the same settings as `model`."""
    project.note_settings(f"{model!r} {tile}")
    suggester = Suggester(project, model, taught=lessons.load_taught(project, load), tile=tile)
    ahead = Ahead(suggester)
    with ahead.running(), closing(Jobs()) as jobs:
        yield Session(project, suggester, ahead, jobs, search)
