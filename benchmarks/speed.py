"""phrasebox beside the two peers, in one run. Run it on an idle machine.

Usage: python benchmarks/speed.py [--threads N] [--rounds N]
"""

import argparse
import compileall
import io
import itertools
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from phrasebox.files import ASSETS

Key = tuple[str, str]
"""A contender and a job."""
PHOTOS = [str(path) for path in sorted((ASSETS / "examples").glob("*.jpg"))]
PEOPLE = "girl boy woman man chef farmer nurse sailor tourist child teacher dancer painter pilot student baker".split()
COLOURS = "red blue green yellow black white orange purple grey brown pink".split()
GARMENTS = "hat coat scarf apron jacket shirt vest dress cap belt robe tie suit gown boot sock".split()
THINGS = "goats cups dogs books kites pears chairs bottles horses lamps boxes ducks spoons cats bags plates".split()
PEER_TITLES = {"transformers": "OWL-ViT in transformers", "onnx": "OWL-ViT exported to ONNX Runtime"}


def captions(link: str = "beside") -> Iterator[tuple[str, list[str]]]:
    """Captions of three phrases. No phrase or noun recurs, so the cache of queries cannot help.

    With a verb as their `link`, they need SigLIP 2.
    """
    phrases = zip(PEOPLE, itertools.cycle(COLOURS), GARMENTS, THINGS)
    listed = [[f"a {who}", f"a {colour} {garment}", f"two {things}"] for who, colour, garment, things in phrases]
    return ((f"{three[0]} in {three[1]} {link} {three[2]}", three) for three in listed)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def median_seconds(rounds: Iterable[Mapping[Key, Callable[[], object]]]) -> dict[Key, float]:
    """Each round times every job, so a change in the machine's pace is shared. The first round only warms up."""
    times: dict[Key, list[float]] = {}
    for jobs in rounds:
        for key, job in jobs.items():
            time.sleep(0.1)  # The threads of the contender before stop spinning.
            times.setdefault(key, []).append(seconds(job))
    return {key: statistics.median(values[1:]) for key, values in times.items()}


def phone_photos() -> dict[str, bytes]:
    """One photo as a phone writes it, with a sensor's noise to make the file as large, and its 640-pixel copy."""
    import numpy as np
    from PIL import Image

    pixels = np.asarray(Image.open(PHOTOS[2]).resize((4032, 3024)))
    noise = np.random.default_rng(0).normal(0, 5, (3024, 4032, 1)).astype(np.float32)
    large, files = Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)), {}
    for name, image in (("12 megapixels", large), ("640 pixels", large.resize((640, 480)))):
        image.save(buffer := io.BytesIO(), "JPEG", quality=92)
        files[name] = buffer.getvalue()
    return files


def speed_ups(taken: float, median: Mapping[str, float]) -> str:
    """Over each peer, whose times are in `median`."""
    return f"({', '.join(f'{median[peer] / taken:.1f}×' for peer in PEER_TITLES)})"


def loaded(threads: int, rounds: int) -> None:
    from peer import PEERS, ground

    import phrasebox

    peers, phone = {name: open_peer(threads) for name, open_peer in PEERS.items()}, phone_photos()
    settings = [("similarity", "balanced"), *(("graph", speed) for speed in ("accurate", "balanced", "fast"))]
    models = {
        f"{name}, {speed}": phrasebox.load(name, speed=speed, threads=threads, device="cpu") for name, speed in settings
    }
    scenes = {name: model.encode(PHOTOS[0]) for name, model in models.items()}
    texts, planned = captions(), []
    for photo in itertools.islice(itertools.cycle(PHOTOS), rounds + 1):
        (first, phrases), (second, _) = next(texts), next(texts)
        jobs = {(name, "new"): partial(ground, peer, photo, phrases) for name, peer in peers.items()}
        for name, model in models.items():
            jobs[name, "new"] = partial(model.ground, photo, first)
            jobs[name, "further"] = partial(model.ground, scenes[name], second)
            jobs |= {(name, size): partial(model.ground, content, first) for size, content in phone.items()}
        planned.append(jobs)

    median = median_seconds(planned)
    large = f"12 megapixels, {len(phone['12 megapixels']) / 1e6:.1f} MB, against 640 pixels"
    print(f"| Model loaded | New photo and caption | A further caption | {large} |\n|---|---|---|---|")
    of_peers = {peer: median[peer, "new"] for peer in peers}
    for peer, taken in of_peers.items():
        print(f"| {PEER_TITLES[peer]} | {taken * 1000:.0f} ms | the same | |")
    for name in models:
        cells = [
            f"{median[name, job] * 1000:.0f} ms {speed_ups(median[name, job], of_peers)}" for job in ("new", "further")
        ]
        print(f"| {name} | {' | '.join(cells)} | {median[name, '12 megapixels'] / median[name, '640 pixels']:.2f}× |")


def ground_command(caption: str, threads: int) -> list[str]:
    options = ["--threads", str(threads), "--device", "cpu"]
    return [sys.executable, "-m", "phrasebox", "ground", PHOTOS[2], caption, *options]


def peer_command(peer: str, phrases: list[str], threads: int) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name("peer.py")), peer, str(threads), PHOTOS[2], *phrases]


def whole_commands(threads: int, rounds: int) -> None:
    caption, phrases = next(captions())
    commands = {peer: peer_command(peer, phrases, threads) for peer in PEER_TITLES}
    commands["graph"] = ground_command(caption, threads)
    commands["similarity"] = [*commands["graph"], "--model", "similarity"]
    runs = [{name: run(command) for name, command in commands.items()} for _ in range(rounds + 1)][1:]
    median = {name: statistics.median(each[name][0] for each in runs) for name in commands}
    print("| Whole command, cache warm | Time | Peak memory |\n|---|---|---|")
    for name, taken in median.items():
        gain, peak = "" if name in PEER_TITLES else f" {speed_ups(taken, median)}", max(each[name][1] for each in runs)
        print(f"| {PEER_TITLES.get(name, name)} | {taken:.2f} s{gain} | {peak:.0f} MB |")


def run(command: list[str], **variables: str) -> tuple[float, float]:
    """Seconds and peak resident megabytes. A peer is kept off the network, which would only add to its time."""
    start = time.perf_counter()
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | variables
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def processor() -> str:
    if not Path("/proc/cpuinfo").exists():
        return platform.processor()
    facts = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", facts)
    return f"{name[1] if name else platform.machine()}, {'with' if 'vnni' in facts else 'without'} VNNI"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=7, choices=range(1, 8), help="The captions last for 7.")
    arguments = parser.parse_args()
    threads = arguments.threads
    print(f"{processor()}, {threads} threads. In brackets, the speed-up over each peer in turn.\n")
    subprocess.run([sys.executable, "-m", "phrasebox", "download", "--device", "cpu"], check=True)
    for peer in PEER_TITLES:  # A first run downloads or exports.
        subprocess.run(peer_command(peer, ["a"], threads), stdout=subprocess.DEVNULL, check=True)
    # pip compiles what it installs, such as the peers, but not a checkout.
    compileall.compile_dir(ASSETS.parent, quiet=1)
    # First, while this process is small: a child's peak memory starts from its parent's.
    whole_commands(threads, min(3, arguments.rounds))
    print()
    loaded(threads, arguments.rounds)


if __name__ == "__main__":
    main()
