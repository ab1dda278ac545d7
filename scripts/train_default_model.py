"""Train the shipped model: the appraiser, the census, the relation judge, and then the context graph.

Usage: python scripts/train_default_model.py SAMPLES_FOLDER START OUT

The folder holds flickr30k/, refcoco/, refcoco-more/, coco/ and coco-more/. START is the result of
`phrasebox train graph flickr30k refcoco/refcoco --from-scratch`. Run again, the script goes on where it stopped.
"""

import logging
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from default_model.appraiser import train_appraiser
from default_model.census import train_census
from default_model.graph import prepare, train_graph
from default_model.photos import Samples
from default_model.relations import train_relations

from phrasebox.grounders.judges import KINDS, Judges
from phrasebox.grounders.loading import JUDGES_FOLDER
from phrasebox.language.word_states import WordEncoder
from phrasebox.runtime.folder import SETTINGS_FILE
from phrasebox.runtime.session import Compute


def main(folder: Path, start: Path, out: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    samples = Samples(folder, Compute.choose("cpu"))
    judges = Judges(out / JUDGES_FOLDER, WordEncoder(samples.compute).encode, samples.compute)
    appraiser, census, relations = (judges.folder / kind for kind in KINDS)
    stages = {
        appraiser: lambda: train_appraiser(samples, appraiser),
        census: lambda: train_census(samples, judges.appraiser, census),
        relations: lambda: train_relations(samples, relations),
        out: lambda: train_graph(prepare(samples, judges), start, out),
    }
    for result, train in stages.items():
        if not (result / SETTINGS_FILE).exists():
            train()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
