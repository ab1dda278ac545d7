"""Progress bars, and reports of what a job leaves out. All go to stderr, so that stdout holds only data."""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from phrasebox.errors import PhraseboxError, on_item_fault

log = logging.getLogger("phrasebox")
warn_once = cache(log.warning)


def progress(items: Iterable[Any] | None, what: str, *, unit: str, total: int | None = None, initial: int = 0) -> Any:
    """A tqdm bar that stays hidden for quick jobs, and updates seldom when it writes to a file."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, what, total, initial=initial, unit=unit, delay=1, mininterval=interval, maxinterval=60)


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


class Skipped:
    """The items of a long job that are left out for a fault of their own, to be reported once at its end."""

    def __init__(self, what: str) -> None:
        self.count = 0
        self._what, self._first = what, ""

    def on_fault(self, place: str = "") -> AbstractContextManager[None]:
        """Leave the block at a PhraseboxError, and count it. `place` names the item where the error does not."""
        return on_item_fault(lambda error: self._add(f"{place}: {error}" if place else error))

    def _add(self, fault: object) -> None:
        self.count += 1
        self._first = self._first or f". The first: {fault}"

    def report(self, *, is_any_left: bool, otherwise: str) -> None:
        """Warn of what was skipped, or fail with the message `otherwise` if that was everything."""
        if not is_any_left:
            raise PhraseboxError(otherwise + self._first)
        if self.count:
            log.warning(f"Skipped {self.count:,} {self._what}{self._first}")


class LeftOut:
    """What a reader, a writer or a long job passes over: counts by reason with the first cases, for one warning."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.cases: dict[str, list[str]] = defaultdict(list)

    def add(self, what: str, case: object = "", count: int = 1, *, most_named: int = 1) -> None:
        """`what` is a plural with its reason, such as "photos without an XML file". `case` names one of them."""
        if count:
            self.counts[what] += count
            if str(case) and len(self.cases[what]) < most_named:
                self.cases[what].append(str(case))

    def add_fields(self, records: str, fields: Mapping[str, Any], read: Collection[str]) -> None:
        """Count each field of one record that is not among those `read`. A null, empty, false or 0 one says nothing."""
        for name, value in fields.items():
            if value and name not in read:
                self.add(f"the field {name!r} of {records}")

    def on_fault(self, what: str, place: object = "") -> AbstractContextManager[None]:
        """Leave the block at a PhraseboxError, and count it. `place` names the item where the error does not."""
        return on_item_fault(lambda error: self.add(what, f"{place}: {error}" if place else error))

    def update(self, other: "LeftOut") -> None:
        self.counts.update(other.counts)
        self.cases |= {what: cases for what, cases in other.cases.items() if not self.cases.get(what)}

    def warn(self, source: object) -> None:
        if self.counts:
            log.warning(f"{source}: left out: {self}")

    def __str__(self) -> str:
        named = {what: f", such as {', '.join(cases)}" for what, cases in self.cases.items() if cases}
        return "; ".join(f"{what} ({count:,}{named.get(what, '')})" for what, count in self.counts.items())
