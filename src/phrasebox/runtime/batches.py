"""Cutting a sequence into batches. `itertools.batched` would do, but Python 3.11 lacks it."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def batched(items: Sequence[Item], size: int) -> list[list[Item]]:
    """The last may be shorter."""
    return [list(items[first : first + size]) for first in range(0, len(items), size)]
