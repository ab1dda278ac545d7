"""`--ray`: photos are worked on by a pool of Ray Data actors, and only the driver writes."""

import itertools
import json
import logging
import math
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from phrasebox.errors import SetupError
from phrasebox.labelling.worker import DoneRow, LabelSettings, PendingPhoto, PendingRow, Worker
from phrasebox.loading import resolved

LOCAL = "local"
_PHOTOS_PER_BLOCK = 4
_PHOTOS_PER_ROUND = 20_000  # Bounds the driver's memory. The actors start again for each round.


def answers_on_ray(tasks: Iterator[PendingPhoto], settings: LabelSettings, address: str) -> Iterator[list[DoneRow]]:
    if address == LOCAL:
        Worker(settings)  # The first download happens here, and a fault of the model is reported once, and plainly.
    settings = _for_workers(settings)
    answers = on_ray(_Actor, settings, (json.dumps(asdict(task)) for task in tasks), address, settings.threads or 1)
    return ([DoneRow(**fields) for fields in json.loads(text)] for text in answers)


def on_ray(actor: type, settings: object, tasks: Iterator[str], address: str, threads: int) -> Iterator[str]:
    """The answers, in no fixed order. Ray starts a dead actor again and repeats its blocks.

    `actor(settings)` turns a batch {"task": texts} into {"answers": texts}.
    """
    with _on_loopback() if address == LOCAL else nullcontext():
        import ray

        try:
            ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            logging.getLogger("ray.data").setLevel(logging.ERROR)
            while some := list(itertools.islice(tasks, _PHOTOS_PER_ROUND)):
                yield from _one_round(actor, settings, some, threads)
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


def _for_workers(settings: LabelSettings) -> LabelSettings:
    """They have another working folder, and take one core each unless told otherwise."""
    model = str(found.resolve()) if isinstance(found := resolved(settings.model), Path) else found
    phrases = settings.phrases and settings.phrases.resolve()
    return replace(settings, model=model, phrases=phrases, threads=settings.threads or 1)


def _one_round(actor: type, settings: object, tasks: list[str], threads: int) -> Iterator[str]:
    import ray

    blocks = math.ceil(len(tasks) / _PHOTOS_PER_BLOCK)
    workers = max(1, min(blocks, int(ray.cluster_resources().get("CPU", 0)) // threads))
    rows = ray.data.from_items([{"task": task} for task in tasks], override_num_blocks=blocks)
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers)
    answered = rows.map_batches(actor, fn_constructor_args=(settings,), batch_size=None, compute=pool, num_cpus=threads)
    for batch in answered.iter_batches(batch_size=None, prefetch_batches=0):
        yield from batch["answers"]


class _Actor:
    def __init__(self, settings: LabelSettings) -> None:
        self._worker = Worker(settings)

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        fields = map(json.loads, batch["task"])
        tasks = (PendingPhoto(photo["photo"], [PendingRow(**row) for row in photo["rows"]]) for photo in fields)
        return {"answers": [json.dumps(list(map(asdict, answers))) for answers in self._worker.label(tasks)]}
