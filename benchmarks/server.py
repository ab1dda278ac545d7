"""The server on loopback: its overhead on a caption, a caption behind uploads, and 32 clients at once.

Usage: python benchmarks/server.py [--seconds N]. It reads memory from /proc, so it needs Linux.
"""

import argparse
import itertools
import re
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
from speed import PHOTOS, captions, processor, seconds

import phrasebox

CLIENTS = 32
CACHE_MB = 64  # Small enough to fill early in the run, so that growth after that would be a leak.


def connect(address: str) -> httpx.Client:
    return httpx.Client(base_url=address, timeout=60, trust_env=False)


def upload(client: httpx.Client, photo: str) -> httpx.Response:
    return client.post("v1/scenes", files={"image": Path(photo).read_bytes()})


def ask(client: httpx.Client, scene: str, caption: str) -> httpx.Response:
    return client.post(f"v1/scenes/{scene}/ground", json={"caption": caption, "threshold": 0})


def latency(address: str, model: phrasebox.Model) -> None:
    client, scene = connect(address), model.encode(PHOTOS[2])
    uploaded = upload(client, PHOTOS[2]).json()["id"]
    texts = [caption for caption, _ in captions()]
    pairs = [
        (seconds(partial(model.ground, scene, text)), seconds(partial(ask, client, uploaded, text))) for text in texts
    ]
    library, http = (1000 * statistics.median(times[1:]) for times in zip(*pairs, strict=True))
    print(f"A new caption: {library:.1f} ms in the library, {http:.1f} ms over HTTP")

    stop, waits = threading.Event(), []

    def keep_uploading() -> None:
        with connect(address) as uploader:
            while not stop.is_set():
                waits.append(seconds(partial(upload, uploader, PHOTOS[0])))

    with ThreadPoolExecutor(6) as pool:
        for _ in range(6):
            pool.submit(keep_uploading)
        time.sleep(1)
        busy = [1000 * seconds(partial(ask, client, uploaded, re.sub(r"\b(a|two) ", "the ", text))) for text in texts]
        time.sleep(2)
        stop.set()
    print(f"Behind 6 uploads: median {statistics.median(busy):.0f} ms, slowest {max(busy):.0f} ms", end="; ")
    print(f"an upload took {1000 * statistics.median(waits):.0f} ms")


def crowd(address: str, model: phrasebox.Model, duration: float, server_id: int) -> None:
    """Each client has its own caption, and checks each reply against the library's result for its photo."""
    scenes = [model.encode(photo) for photo in PHOTOS]
    texts = [f"{caption}{' today' * (number % 2)}" for number in range(2) for caption, _ in captions()]
    expected = [model.ground(scenes[n % 3], text, threshold=0).to_dict() for n, text in enumerate(texts)]
    deadline = time.monotonic() + duration

    def replies(number: int) -> Iterator[str]:
        with connect(address) as client:
            scene = None
            for turn in itertools.count(1):
                if time.monotonic() > deadline:
                    return
                asking = scene and turn % 40
                reply = ask(client, scene, texts[number]) if asking else upload(client, PHOTOS[number % 3])
                yield (
                    "wrong"
                    if reply.status_code == 200 and not same(reply.json(), expected[number])
                    else str(reply.status_code)
                )
                if reply.status_code in (201, 404):
                    scene = reply.json().get("id")
                time.sleep(float(reply.headers.get("Retry-After", 0)))

    with ThreadPoolExecutor(CLIENTS) as pool:
        counts = pool.map(lambda number: Counter(replies(number)), range(CLIENTS))
        memory = []
        for _ in range(6):
            time.sleep(duration / 6)
            memory.append(int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{server_id}/status").read_text())[0]) // 1000)
        print(f"{CLIENTS} clients for {duration:g} s: replies {dict(sum(counts, Counter()))}; memory in MB {memory}")


def same(found: dict, expected: dict) -> bool:
    """To within the rounding of a box, which the order of sums may tip."""
    if any(found[key] != expected[key] for key in ("caption", "width", "height", "relations")):
        return False
    pairs = zip(found["phrases"], expected["phrases"], strict=True)
    return all(abs(a - b) < 0.11 for one, other in pairs for a, b in zip(one["box"], other["box"], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    duration = parser.parse_args().seconds
    print(processor())
    command = [sys.executable, "-m", "phrasebox", "serve", "--port", "0", "--cache-mb", str(CACHE_MB)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "Serving" in line).split()[3]
            model = phrasebox.load()
            latency(address, model)
            crowd(address, model, duration, server.pid)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
