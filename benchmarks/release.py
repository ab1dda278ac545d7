"""This checkout's speed beside an earlier one's, in one run. Run it on an idle machine.

Usage: python benchmarks/release.py EARLIER_CHECKOUT COCO_FOLDER [--threads N] [--rounds N]
"""

import argparse
import compileall
import itertools
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from speed import PHOTOS, captions, ground_command, processor, run, seconds

from phrasebox.files import cache_folder

TODAY = Path(__file__).resolve().parents[1] / "src"
DETECTED, COMMANDS = 8, 4  # In each round.
Job = tuple[str, str | None, str | list[str]]
"""Its row of the table; a photo, or None for the one that is encoded already; and a caption, or classes."""
Times = dict[str, dict[Path, list[float]]]
"""Seconds, by row and by checkout."""


def serve(threads: int) -> None:
    """Do each job that comes in on a line, and answer with its seconds. Classes are put to a newly encoded photo."""
    import phrasebox

    model = phrasebox.load(threads=threads, device="cpu")
    scene = model.encode(PHOTOS[0])
    print(flush=True)
    for photo, text in map(json.loads, sys.stdin):
        if isinstance(text, str):
            print(seconds(partial(model.ground, photo or scene, text)), flush=True)
        else:
            print(seconds(partial(model.detect, model.encode(photo), text)), flush=True)


def grounding(link: str, remark: str = "") -> Iterator[Job]:
    photos = itertools.cycle(photo for path in PHOTOS for photo in (path, None))
    for photo, (caption, _) in zip(photos, captions(link), strict=False):
        yield f"{'A new photo and caption' if photo else 'A further caption'}{remark}", photo, caption


def time_jobs(sources: list[Path], jobs: Iterable[Job], threads: int, times: Times) -> None:
    """In a new process for each checkout, which has seen no caption. They take turns, and at going first."""
    with ExitStack() as stack:
        servers = {source: stack.enter_context(_server(source, threads)) for source in sources}
        for server in servers.values():
            server.stdout.readline()
        warm = set()
        for row, *job in jobs:
            for source in _in_turn(times[row], sources):
                print(json.dumps(job), file=servers[source].stdin, flush=True)
                taken = float(servers[source].stdout.readline())
                times[row][source] += [taken] if row in warm else []
            warm.add(row)


def time_commands(sources: list[Path], threads: int, times: dict[Path, list[float]]) -> None:
    for number, (caption, _) in enumerate(itertools.islice(captions(), COMMANDS + 1)):
        for source in _in_turn(times, sources):
            taken, _ = run(ground_command(caption, threads), **_variables(source))
            times[source] += [taken] if number else []


def _in_turn(times: dict[Path, list[float]], sources: list[Path]) -> list[Path]:
    return sources[::-1] if len(times[TODAY]) % 2 else sources


def _variables(source: Path) -> dict[str, str]:
    """Each checkout prepares its own networks: two that give the same numbers would share them, whatever their pace."""
    cache = cache_folder() if source == TODAY else cache_folder() / "earlier-checkout"
    return {"PYTHONPATH": str(source), "PHRASEBOX_CACHE": str(cache)}


def _server(source: Path, threads: int) -> subprocess.Popen:
    command, environment = [sys.executable, "-c", f"import release; release.serve({threads})"], _variables(source)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=Path(__file__).parent, env=os.environ | environment, text=True, **pipes)


def main() -> None:
    from phrasebox.datasets.formats import read_dataset

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    sources, threads = [arguments.earlier.resolve() / "src", TODAY], arguments.threads
    for source in sources:
        compileall.compile_dir(source, quiet=1)  # pip compiles what it installs, but not a checkout.
    dataset = read_dataset(arguments.coco, "val")
    names = [category.name for category in dataset.classes]
    photos = itertools.cycle(str(example.photo.resolve()) for example, *_ in dataset.by_photo())

    times: Times = defaultdict(lambda: defaultdict(list))
    for _ in range(arguments.rounds):
        detecting = [(f"{len(names)} classes on an encoded photo", next(photos), names) for _ in range(DETECTED + 1)]
        for jobs in (grounding("beside"), grounding("looks at", ", with a word that needs SigLIP 2"), detecting):
            time_jobs(sources, jobs, threads, times)
        time_commands(sources, threads, times["The whole command, cache warm"])

    print(f"{processor()}, {threads} threads\n\n| | Earlier | Today | Speed-up |\n|---|---|---|---|")
    for row, by_source in times.items():
        earlier, today = (by_source[source] for source in sources)
        low, middle, high = statistics.quantiles(old / new for old, new in zip(earlier, today, strict=True))
        cells = " | ".join(f"{1000 * statistics.median(taken):.1f} ms" for taken in (earlier, today))
        print(f"| {row} | {cells} | {middle:.2f}× (quartiles {low:.2f} and {high:.2f}) |")


if __name__ == "__main__":
    main()
