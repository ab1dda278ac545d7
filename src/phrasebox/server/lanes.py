"""Bounded queues for the model's work. Photos and captions have one each, so a caption never waits behind photos."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from starlette.exceptions import HTTPException

Result = TypeVar("Result")


class Lane:
    """Used from the event loop's thread alone, so its count needs no lock."""

    def __init__(self, name: str, workers: int, places: int, max_body_bytes: float) -> None:
        self.name = name
        self.max_body_bytes = max_body_bytes
        self._free = places
        # The same few threads do all the work, which keeps the allocator's per-thread memory from piling up.
        self._workers = ThreadPoolExecutor(workers, thread_name_prefix=name)

    @contextmanager
    def place(self) -> Iterator[None]:
        if not self._free:
            raise HTTPException(503, f"too many {self.name} are waiting; try again shortly", {"Retry-After": "1"})
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1

    async def run(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._workers, job)
