"""`--ray`: photos are worked on by a pool of Ray Data actors, and only the driver writes."""

import itertools
import json
import logging
import math
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from phrasebox.errors import SetupError
from phrasebox.labelling.worker import DoneRow, LabelSettings, PendingPhoto, Worker
from phrasebox.loading import resolved

LOCAL = "local"
_PHOTOS_PER_BLOCK = 4
_PHOTOS_PER_ROUND = 20_000  # Bounds the driver's memory. The actors start again for each round.
Task = TypeVar("Task")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Job(Generic[Task, Answer]):
    start: Callable[[], Callable[[Iterable[Task]], Iterable[Answer]]]
    """Opens the networks in an actor, and gives the function that does the work."""
    task_type: type[Task]
    answer_type: type[Answer]
    threads: int


def answers_on_ray(tasks: Iterator[PendingPhoto], settings: LabelSettings, address: str) -> Iterator[list[DoneRow]]:
    """The actors have another working folder, and take one core each unless told otherwise."""
    model = str(found.resolve()) if isinstance(found := resolved(settings.model), Path) else found
    phrases, threads = settings.phrases and settings.phrases.resolve(), settings.threads or 1
    detector = settings.detector
    detector = str(Path(detector).resolve()) if detector and Path(detector).is_dir() else detector
    settings = replace(settings, model=model, detector=detector, phrases=phrases, threads=threads)
    return on_ray(Job(lambda: Worker(settings).label, PendingPhoto, list[DoneRow], threads), tasks, address)


def on_ray(job: Job[Task, Answer], tasks: Iterator[Task], address: str) -> Iterator[Answer]:
    """The answers, in no fixed order. Ray starts a dead actor again and repeats its blocks."""
    if address == LOCAL:
        job.start()  # The first download happens here, and a fault of the model is reported once, and plainly.
    with _on_loopback() if address == LOCAL else nullcontext():
        import ray

        try:
            ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            logging.getLogger("ray.data").setLevel(logging.ERROR)
            while some := list(itertools.islice(tasks, _PHOTOS_PER_ROUND)):
                yield from _one_round(job, some)
        except (ray.exceptions.RayError, ConnectionError, ValueError) as error:
            raise SetupError(f"Ray at {address}: {str(error).strip().splitlines()[-1]}") from None
        finally:
            ray.shutdown()


@contextmanager
def _on_loopback() -> Iterator[None]:
    """The environment for a Ray of our own, which reads it on import and hands it to its processes.

    Even with usage reporting off, Ray asks the clouds' metadata addresses where it runs. So its HTTP goes to a proxy
    that is a port of ours on which nothing listens.
    """
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        web = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}
        # The second keeps Ray on loopback, on every system.
        switches = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        before = dict(os.environ)
        os.environ.update(switches | web | {name.upper(): value for name, value in web.items()})
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def _one_round(job: Job[Task, Answer], tasks: list[Task]) -> Iterator[Answer]:
    import ray

    blocks = math.ceil(len(tasks) / _PHOTOS_PER_BLOCK)
    workers = max(1, min(blocks, int(ray.cluster_resources().get("CPU", 0)) // job.threads))
    rows = ray.data.from_items([{"task": _as_json(task)} for task in tasks], override_num_blocks=blocks)
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers)
    answered = rows.map_batches(_Actor, fn_constructor_args=(job,), batch_size=None, compute=pool, num_cpus=job.threads)
    for batch in answered.iter_batches(batch_size=None, prefetch_batches=0):
        yield from (msgspec.convert(json.loads(answer), job.answer_type) for answer in batch["answers"])


class _Actor:
    def __init__(self, job: Job[Any, Any]) -> None:
        self._work, self._task_type = job.start(), job.task_type

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        answers = self._work(msgspec.convert(json.loads(task), self._task_type) for task in batch["task"])
        return {"answers": list(map(_as_json, answers))}


def _as_json(value: object) -> str:
    """msgspec's own encoder refuses the lone surrogates of a file name that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value))
