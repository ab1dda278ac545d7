"""Three embedded stores on the same real region vectors: python benchmarks/search_stores.py INDEX

Needs `pip install lancedb usearch`. Each is asked for the regions that fit a noun best, on one thread, and is scored by
how many of the 20 truly best photos are among its first 40.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from phrasebox.encoders.owlvit import OwlVit
from phrasebox.encoders.owlvit_spec import PHRASE_PRESENT
from phrasebox.language import lexicon
from phrasebox.runtime.session import Compute
from phrasebox.scoring.stored import CODED_REGIONS, coded_vectors
from phrasebox.search.blocks import build_shard, open_shard
from phrasebox.search.store import Store, open_store
from phrasebox.values.probability import log_odds

_FLOOR = -5.0
_REGIONS_ASKED = 400
Search = Callable[[np.ndarray], np.ndarray]
"""From a (512,) vector to each photo's best logit."""


class Regions:
    def __init__(self, store: Store) -> None:
        self.store, self.ids = store, store.ids(0)
        entries = store.entries(self.ids)
        self.vectors = coded_vectors(entries)
        self.scales = entries["logit_scale"][:, :CODED_REGIONS].astype(np.float32).ravel()

    def best_logits(self, regions: np.ndarray, products: np.ndarray) -> np.ndarray:
        best = np.full(len(self.ids), -np.inf)
        np.maximum.at(best, regions.astype(int) // CODED_REGIONS, products * self.scales[regions])
        return best


def padded(vector: np.ndarray) -> np.ndarray:
    return np.concatenate([vector, [1, 0]], dtype=np.float32)


def with_faiss(regions: Regions, folder: Path) -> Search:
    content = build_shard(regions.store, regions.ids)
    (folder / "shard").write_bytes(content)
    shard = open_shard(content)
    slope, intercept = PHRASE_PRESENT
    return lambda vector: (log_odds(shard.regions.presence(vector[None])[0]) - intercept) / slope


def with_usearch(regions: Regions, folder: Path) -> Search:
    from usearch.index import Index

    # Its 8-bit form makes unit vectors, so it only finds the regions, and their products are worked out after.
    index = Index(ndim=512, metric="cos", dtype="i8", expansion_add=64, expansion_search=_REGIONS_ASKED)
    index.add(np.arange(len(regions.vectors)), np.ascontiguousarray(regions.vectors[:, :512]), threads=1)
    index.save(folder / "graph")

    def search(vector: np.ndarray) -> np.ndarray:
        found = index.search(vector, _REGIONS_ASKED, threads=1).keys
        return regions.best_logits(found, regions.vectors[found] @ padded(vector))

    return search


def with_lancedb(regions: Regions, folder: Path) -> Search:
    import lancedb
    import pyarrow

    vectors = pyarrow.FixedSizeListArray.from_arrays(regions.vectors.astype(np.float16).ravel(), 514)
    table = lancedb.connect(folder).create_table(
        "regions", pyarrow.table({"id": range(len(vectors)), "vector": vectors})
    )
    table.create_index("dot", num_partitions=16, num_sub_vectors=257, num_bits=8, max_iterations=8, sample_rate=16)

    def search(vector: np.ndarray) -> np.ndarray:
        found = table.search(padded(vector)).distance_type("dot").nprobes(16).select(["id", "_distance"])
        rows = found.limit(_REGIONS_ASKED).to_arrow()
        return regions.best_logits(rows["id"].to_numpy(), 1 - rows["_distance"].to_numpy())

    return search


def main() -> None:
    nouns = OwlVit("balanced", Compute(threads=1)).embed([f"a {noun}" for noun in sorted(lexicon.EVERYDAY)])
    with open_store(Path(sys.argv[1])) as store:
        regions = Regions(store)
        every, count = np.arange(len(regions.vectors)), len(regions.ids)
        truths = [np.argsort(-regions.best_logits(every, regions.vectors @ padded(noun)))[:20] for noun in nouns]
        print(f"{count} photos. For each: bytes, processor time to build, and to search")
        for opener in (with_faiss, with_usearch, with_lancedb):
            with tempfile.TemporaryDirectory() as folder:
                started = time.process_time()
                search, built = opener(regions, Path(folder)), time.process_time()
                found, searched = [np.argsort(-search(noun))[:40] for noun in nouns], time.process_time()
                size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
            recall = np.mean([np.isin(truth, some) for truth, some in zip(truths, found, strict=True)])
            print(
                f"{opener.__name__:14} {size / count:7,.0f} B {1e3 * (built - started) / count:6.1f} ms "
                f"{1e6 * (searched - built) / len(nouns) / count:6.1f} µs  recall {100 * recall:.0f}%",
                flush=True,
            )


if __name__ == "__main__":
    main()
