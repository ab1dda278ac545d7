"""Teaching and exporting: long jobs that run one at a time, and that the page asks after."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.review.records import Conflict, printable

JobKind = Literal["teach", "export"]
Steps = Callable[[Sequence[int], str, str], Iterator[int]]
"""Goes through photos' ids, reports progress, and ends the job if that is wanted.

The two texts say what is done to each photo, and what is done after the last.
"""


@dataclass(frozen=True)
class Export:
    number: int
    folder: str
    photos: int
    warnings: list[str]


@dataclass(frozen=True)
class Job:
    number: int
    kind: JobKind
    state: Literal["running", "done", "failed", "stopped"] = "running"
    activity: str = "Starting"
    done: int = 0
    total: int = 0
    """Of photos. 0 while the activity has no steps."""
    fault: str | None = None
    export: Export | None = None


class _Stopped(Exception):
    pass


class Jobs:
    def __init__(self) -> None:
        self.latest: Job | None = None
        self._starting, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, kind: JobKind, work: Callable[[Steps], Export | None]) -> Job:
        with self._starting:
            if self.latest and self.latest.state == "running":
                running = "teaching" if self.latest.kind == "teach" else "an export"
                raise Conflict(f"{running} is under way; wait for it")
            self._stop.clear()
            job = self.latest = Job(self.latest.number + 1 if self.latest else 1, kind)
            self._thread = threading.Thread(target=self._run, args=(job, work), name=kind)
            self._thread.start()
        return job

    def stop(self) -> None:
        """It ends before its next photo."""
        self._stop.set()

    def close(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join()

    def _run(self, job: Job, work: Callable[[Steps], Export | None]) -> None:
        def steps(photo_ids: Sequence[int], activity: str, afterwards: str) -> Iterator[int]:
            for done, photo_id in enumerate(photo_ids):
                if self._stop.is_set():
                    raise _Stopped
                self.latest = replace(job, activity=activity, done=done, total=len(photo_ids))
                yield photo_id
            self.latest = replace(job, activity=afterwards)

        try:
            self.latest = replace(job, state="done", export=work(steps))
        except _Stopped:
            self.latest = replace(job, state="stopped")
        except Exception as error:  # The page has to hear of it, whatever it was.
            if not isinstance(error, PhraseboxError | OSError):
                log.exception(f"The {job.kind} job failed: {error!r}")
            self.latest = replace(job, state="failed", fault=printable(error))
