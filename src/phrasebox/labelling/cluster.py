"""`label --ray`: photos are worked on by a pool of Ray Data actors, and only the driver writes."""

import itertools
import json
import logging
import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from phrasebox.errors import SetupError
from phrasebox.labelling.worker import Answer, Question, Settings, Task, Worker

LOCAL = "local"
_PHOTOS_PER_BLOCK = 4
_PHOTOS_PER_ROUND = 20_000  # Bounds the driver's memory. The actors start again for each round.


def answers_on_ray(tasks: Iterator[Task], settings: Settings, address: str) -> Iterator[list[Answer]]:
    """In no fixed order. Ray starts a dead actor again and repeats its blocks."""
    if address == LOCAL:
        # Ray reads both as it is imported. The second binds its servers to loopback.
        os.environ["RAY_USAGE_STATS_ENABLED"] = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        Worker(settings)  # A fault of the model or of the first download is reported once, and plainly.
    import ray

    threads = settings.threads or 1
    model = (
        str(Path(settings.model).resolve())
        if Path(settings.model).is_dir() and settings.model not in ("graph", "similarity")
        else settings.model
    )
    settings = replace(settings, model=model, phrases=settings.phrases and settings.phrases.resolve(), threads=threads)
    try:
        ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        workers = max(1, int(ray.cluster_resources().get("CPU", 0)) // threads)
        while some := [{"task": json.dumps(asdict(task))} for task in itertools.islice(tasks, _PHOTOS_PER_ROUND)]:
            blocks = -(-len(some) // _PHOTOS_PER_BLOCK)
            answered = ray.data.from_items(some, override_num_blocks=blocks).map_batches(
                _Actor,
                fn_constructor_args=(settings,),
                batch_size=None,
                compute=ray.data.ActorPoolStrategy(
                    min_size=1, max_size=min(workers, blocks), initial_size=min(workers, blocks)
                ),
                num_cpus=threads,
            )
            for batch in answered.iter_batches(batch_size=None, prefetch_batches=0):
                yield from ([Answer(**fields) for fields in json.loads(text)] for text in batch["answers"])
    except (ray.exceptions.RayError, ConnectionError, ValueError) as error:
        raise SetupError(f"Ray at {address}: {str(error).strip().splitlines()[-1]}") from None
    finally:
        ray.shutdown()


class _Actor:
    def __init__(self, settings: Settings) -> None:
        self._worker = Worker(settings)

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        fields = map(json.loads, batch["task"])
        tasks = (Task(own["photo"], [Question(**question) for question in own["questions"]]) for own in fields)
        return {"answers": [json.dumps(list(map(asdict, answers))) for answers in self._worker.answers(tasks)]}
