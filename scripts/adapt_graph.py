"""Adapt a graph model to the regions that the vision stage gives now, and calibrate it again.

Unlike fine-tuning, it goes over photos that the model has seen, so its counts of nouns stay as they are.
Usage: python scripts/adapt_graph.py MODEL OUT FLICKR_FOLDER REFCOCO_FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

from phrasebox.datasets.formats import read_dataset
from phrasebox.files import read_text
from phrasebox.grounders.loading import decision_of, open_graph_folder
from phrasebox.runtime.folder import CARD_FILE
from phrasebox.runtime.session import Compute
from phrasebox.training.fine_tuning import RECIPE, open_network
from phrasebox.training.graph import Job, prepare_task, training_photos, write_graph_model
from phrasebox.training.graph_task import calibrate

PHOTOS, EPOCHS = 1100, 2


def main(model: Path, out: Path, *datasets: Path) -> None:
    start, val = open_graph_folder(model), read_dataset(datasets[0], "val")
    recipe = replace(RECIPE, epochs=EPOCHS, schedule=replace(RECIPE.schedule, validations=1))
    parts = [training_photos(read_dataset(path, "train"), val, PHOTOS) for path in datasets]
    task = prepare_task(parts, val.by_photo(), Job(out, recipe, Compute.choose(), start=start))
    network, before = open_network(start), decision_of(start)
    task.train_network(network, out, 0, {})
    decision = calibrate(*task.answers(network, task.val), before.worn_weight)
    write_graph_model(out, network, replace(decision, familiar=before.familiar), read_text(start.path / CARD_FILE))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
