"""A query on a large index, which is simulated: python benchmarks/search_scale.py WORK build|time|recall

Each simulated photo is a copy of a real entry from the indexes that benchmarks/search.py left in WORK, with noise on
its vectors and boxes, a tenth of its regions gone, and one time in two mirrored. Each step resumes if it was stopped.
"""

import argparse
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

import phrasebox
from phrasebox.files import write_json
from phrasebox.scoring.stored import EMBEDDING_STEP, REGIONS
from phrasebox.search.indexing import add_shards
from phrasebox.search.store import SHARD_PHOTOS, open_store
from phrasebox.values.boxes import mirrored

QUERIES = (
    *("a dog", "a red bus", "an animal", "a person and a bicycle", "a cup and a laptop", "a horse but no people"),
    *("a table without a chair", "two dogs", "three people", "a person to the left of a car", "a man riding a horse"),
    *("A girl in a pink shirt is jumping on the grass", "Ein Hund läuft durch den Schnee"),
    "Two men in hats sit on a bench near a tree while a woman walks her dog",
)
# The length of the noise on a unit vector. A copy's embedding then has a cosine of 0.86 with its source.
_IMAGE_NOISE, _REGION_NOISE, _BOX_NOISE = 0.6, 0.15, 0.01
_LOST_SHARE = 0.1


def perturbed(entries: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`noise` (N, 512) is drawn from in whole rows, which is far quicker than drawing every number."""
    copies = entries.copy()
    embeddings = copies["image_embedding"] + rng.normal(0, _IMAGE_NOISE / 768**0.5, copies["image_embedding"].shape)
    copies["image_embedding"] = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    copies["embeddings"] = (copies["embeddings"] + noise[rng.integers(len(noise), size=(len(copies), REGIONS))]).clip(
        -127, 127
    )
    shifts = np.tile(rng.normal(0, _BOX_NOISE, (len(copies), REGIONS, 2)), 2)
    boxes_xyxy = (copies["boxes_xyxy"] + shifts).clip(0, 1)
    copies["boxes_xyxy"] = np.where(rng.random((len(copies), 1, 1)) < 0.5, mirrored(boxes_xyxy), boxes_xyxy)
    is_lost = rng.random((len(copies), REGIONS)) < _LOST_SHARE
    for name in ("boxes_xyxy", "logit_shift", "logit_scale", "embeddings"):  # The least likely region takes the place.
        copies[name][is_lost] = copies[name][:, -1][np.nonzero(is_lost)[0]]
    return copies


def real_entries(work: Path) -> tuple[np.ndarray, dict]:
    parts = []
    for name in ("coco-more", "flickr"):
        with open_store(work / name) as store:
            parts += [store.entries(store.ids(shard)) for shard in store.shard_numbers()]
            settings = store.settings()
    return np.concatenate(parts), settings


def build(work: Path, out: Path, count: int) -> None:
    real, settings = real_entries(work)
    noise = np.random.default_rng(0).normal(0, _REGION_NOISE / 512**0.5 / EMBEDDING_STEP, (20_000, 512))
    noise = noise.round().astype(np.int16)
    out.mkdir(exist_ok=True)
    with open_store(out, to_write=True) as store:
        for first in range(store.count(), count, SHARD_PHOTOS):
            rng = np.random.default_rng(first)
            copies = perturbed(real[rng.integers(len(real), size=min(SHARD_PHOTOS, count - first))], noise, rng)
            with store.database:
                store.set_settings(settings)
                for number, entry in enumerate(copies, start=first):
                    store.keep(store.set_file(f"{number}.jpg", 0, 0), entry.tobytes(), "simulated")
        add_shards(store, len(store.shard_numbers()))
    print(f"{sum(file.stat().st_size for file in out.iterdir()) / count:,.0f} bytes for a photo")


def timed(out: Path) -> None:
    started = time.perf_counter()
    index = phrasebox.open_index(out)
    index.search("a man holding a cat")
    print(f"{time.perf_counter() - started:.1f} s to open and search once")
    for text in QUERIES:
        started = time.perf_counter()
        index.search(text)
        print(f"{time.perf_counter() - started:5.2f} s  {text}")
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    print(f"{kilobytes * 1024 / 1e9:.2f} GB at most")


def recall(out: Path) -> None:
    index, file = phrasebox.open_index(out), out.with_suffix(".json")
    exhaustive, shares = json.loads(file.read_text()) if file.exists() else {}, []
    for text in QUERIES:
        if text not in exhaustive:
            exhaustive[text] = [hit.image for hit in index.search(text, exhaustive=True)]
            write_json(file, exhaustive)
        if exhaustive[text]:
            shares.append(np.isin(exhaustive[text], [hit.image for hit in index.search(text)]).mean())
            print(f"{100 * shares[-1]:5.0f}% of {len(exhaustive[text])}  {text}", flush=True)
    print(f"{100 * np.mean(shares):5.1f}% of the exhaustive top 20")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("step", choices=("build", "time", "recall"))
    parser.add_argument("--photos", type=int, default=100_000)
    options = parser.parse_args()
    out = options.work / f"simulated-{options.photos}"
    if options.step == "build":
        build(options.work, out, options.photos)
    else:
        (timed if options.step == "time" else recall)(out)


if __name__ == "__main__":
    main()
