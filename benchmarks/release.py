"""This checkout's speed beside an earlier one's, in one run. Run it on an idle machine.

Usage: python benchmarks/release.py EARLIER_CHECKOUT [--flickr FOLDER]. With Flickr30k's folder, it times `label` too.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from speed import PHOTOS, captions, processor, seconds

from phrasebox.files import cache_folder

TODAY = Path(__file__).resolve().parents[1] / "src"
JOBS = ("A new photo and caption", "A further caption")
RESTARTS = 3
LABELLED = 40


def serve() -> None:
    """Do each job that comes in on a line, and answer with its seconds."""
    import phrasebox

    model = phrasebox.load(threads=os.cpu_count(), device="cpu")
    scene = model.encode(PHOTOS[0])
    print(flush=True)
    for photo, caption in map(json.loads, sys.stdin):
        print(seconds(partial(model.ground, photo or scene, caption)), flush=True)


def timed_jobs(sources: list[Path], link: str) -> dict[tuple[Path, str], list[float]]:
    """The checkouts take turns at each job. A process is started afresh before it would see a caption again."""
    times = defaultdict(list)
    for _ in range(RESTARTS):
        with ExitStack() as stack:
            servers = {source: stack.enter_context(_server(source)) for source in sources}
            for server in servers.values():
                server.stdout.readline()
            photos = itertools.cycle(photo for path in PHOTOS for photo in (path, None))
            for number, (photo, (caption, _)) in enumerate(zip(photos, captions(link), strict=False)):
                for source in sources[:: 1 if number % 4 < 2 else -1]:
                    print(json.dumps([photo, caption]), file=servers[source].stdin, flush=True)
                    taken = float(servers[source].stdout.readline())
                    if number >= len(JOBS):  # The first of each only warms up.
                        times[source, JOBS[photo is None]].append(taken)
    return times


def _variables(source: Path) -> dict[str, str]:
    """Each checkout prepares its own networks: two that give the same numbers would share them, whatever their pace."""
    cache = cache_folder() if source == TODAY else cache_folder() / "earlier-checkout"
    return {"PYTHONPATH": str(source), "PHRASEBOX_CACHE": str(cache)}


def _server(source: Path) -> subprocess.Popen:
    command, environment = [sys.executable, "-c", "import release; release.serve()"], _variables(source)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=Path(__file__).parent, env=os.environ | environment, text=True, **pipes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("--flickr", type=Path)
    arguments = parser.parse_args()
    sources = earlier, today = [arguments.earlier.resolve() / "src", TODAY]
    print(f"{processor()}, {os.cpu_count()} threads\n\n| | Earlier | Today | Today's share of the time |")
    print("|---|---|---|---|")
    for link, remark in (("beside", ""), ("looks at", ", with a verb to check")):
        times = timed_jobs(sources, link)
        for job in JOBS:
            ratios = [new / old for old, new in zip(times[earlier, job], times[today, job], strict=True)]
            low, middle, high = statistics.quantiles(ratios)
            cells = " | ".join(f"{1000 * statistics.median(times[source, job]):.0f} ms" for source in sources)
            print(f"| {job}{remark} | {cells} | {middle:.2f} (quartiles {low:.2f} and {high:.2f}) |", flush=True)
    if arguments.flickr:
        from labelling import labelled

        from phrasebox.datasets.formats import read_dataset

        photos = read_dataset(arguments.flickr, "sharp").by_photo()[:LABELLED]
        old, new = (labelled(photos, **_variables(source))[0] for source in sources)
        print(
            f"| `label`, {len(photos)} photos with five captions each | {old:.1f} s | {new:.1f} s | {new / old:.2f} |"
        )


if __name__ == "__main__":
    main()
