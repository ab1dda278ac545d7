"""Teaching, checking labels and exporting: long jobs that run one at a time, and that the page asks after."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.review.records import Conflict, printable

JobKind = Literal["teach", "check", "export"]
_NAMES: dict[JobKind, str] = {"teach": "teaching", "check": "a check of the labels", "export": "an export"}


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
    can_stop: bool = True
    """False once it has changed something, or has been told to stop."""
    fault: str | None = None
    export: Export | None = None


class _Stopped(Exception):
    pass


class Steps:
    """How a job reports its progress, and hears that it is to stop. One that is stopped has changed nothing."""

    def __init__(self, job: Job) -> None:
        self.job, self._lock, self._is_stopped = job, threading.Lock(), False

    def through(self, photo_ids: Sequence[int], activity: str, afterwards: str) -> Iterator[int]:
        """The two texts say what is done to each photo, and what is done after the last."""
        for done, photo_id in enumerate(photo_ids):
            self.check(activity=activity, done=done, total=len(photo_ids))
            yield photo_id
        self.check(activity=afterwards, done=0, total=0)

    def check(self, **progress: Any) -> None:
        """Ends the job if that is wanted."""
        with self._lock:
            if self._is_stopped:
                raise _Stopped
            self.job = replace(self.job, **progress)

    def commit(self) -> None:
        """The job has changed something, so it now runs to its end."""
        with self._lock:
            self.job, self._is_stopped = replace(self.job, can_stop=False), False

    def stop(self) -> None:
        with self._lock:
            if self.job.can_stop and self.job.state == "running":
                self._is_stopped = True
                self.job = replace(self.job, activity="Stopping", done=0, total=0, can_stop=False)

    def run(self, work: Callable[["Steps"], Export | None]) -> None:
        ending: dict[str, Any]
        try:
            ending = {"state": "done", "export": work(self)}
        except _Stopped:
            ending = {"state": "stopped"}
        except Exception as error:  # The page has to hear of it, whatever it was.
            if not isinstance(error, PhraseboxError | OSError):
                log.exception(f"The {self.job.kind} job failed: {error!r}")
            ending = {"state": "failed", "fault": printable(error)}
        with self._lock:
            self.job = replace(self.job, can_stop=False, **ending)


class Jobs:
    def __init__(self) -> None:
        self._starting = threading.Lock()
        self._steps: Steps | None = None
        self._thread: threading.Thread | None = None

    @property
    def latest(self) -> Job | None:
        return self._steps.job if self._steps else None

    def start(self, kind: JobKind, work: Callable[[Steps], Export | None]) -> Job:
        with self._starting:
            if (latest := self.latest) and latest.state == "running":
                raise Conflict(f"{_NAMES[latest.kind]} is under way; wait for it")
            job = Job(latest.number + 1 if latest else 1, kind)
            self._steps = Steps(job)
            self._thread = threading.Thread(target=self._steps.run, args=(work,), name=kind)
            self._thread.start()
        return job

    def stop(self) -> None:
        if self._steps:
            self._steps.stop()

    def close(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join()
