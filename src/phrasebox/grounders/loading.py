"""From a model's name or folder to a pipeline."""

import math
import os
from functools import cache
from pathlib import Path

from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import ASSETS, reading
from phrasebox.grounders import graph
from phrasebox.grounders.grounder import Grounder
from phrasebox.grounders.pipeline import Pipeline
from phrasebox.grounders.similarity import Similarity
from phrasebox.language.finder import PhraseFinder
from phrasebox.language.parser import FindPhrases
from phrasebox.language.word_states import WordEncoder
from phrasebox.runtime.folder import SETTINGS_FILE, ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.vision.owlvit import SPEEDS, OwlVit
from phrasebox.vision.source import RegionSource

SHIPPED = ASSETS / "models"
DEFAULT_MODEL = "graph"
PROPOSALS_FOLDER = "proposals"
PathLike = str | os.PathLike[str]


def load_pipeline(model: PathLike, speed: str, compute: Compute, phrases: PathLike | None = None) -> Pipeline:
    check_choice("speed", speed, SPEEDS)
    words = cache(lambda: WordEncoder(compute))
    finder = cache(lambda: open_finder(words(), compute, phrases))
    if phrases is not None:
        finder()
    grounder: Grounder
    if model == Similarity.name:
        grounder = Similarity(OwlVit(speed, compute))
    else:
        folder = ModelFolder.open(_model_path(model), graph.KIND)
        with reading(folder.path / SETTINGS_FILE):
            figures = {name: float(value) for name, value in folder.settings["decision"].items()}
            if not all(map(math.isfinite, figures.values())):
                raise PhraseboxError("a figure under 'decision' is not finite")
            decision, regions = graph.Decision(**figures), dict(folder.settings["regions"])
        source = _source(folder.path, regions, speed, compute)
        grounder = graph.GraphGrounder(folder.name, source, words().encode, folder.runner(compute.on_cpu()), decision)
    return Pipeline(grounder, finder)


def open_finder(words: WordEncoder, compute: Compute, folder: PathLike | None = None) -> FindPhrases:
    return PhraseFinder(Path(folder or SHIPPED / "phrases"), words, compute).find


def _model_path(model: object) -> Path:
    if model == graph.KIND:
        return SHIPPED / graph.KIND
    if not isinstance(model, str | os.PathLike) or not os.path.isdir(model):  # noqa: PTH112 (it never raises)
        raise PhraseboxError(f"unknown model {str(model)!r}: choose graph, similarity, or the folder of a model")
    return Path(model)


def _source(folder: Path, regions: dict[str, object], speed: str, compute: Compute) -> RegionSource:
    with reading(folder / SETTINGS_FILE):
        check_choice("region source", regions["source"], ("owlvit", "resnet"))
    if regions["source"] == "owlvit":
        return OwlVit(speed, compute)
    from phrasebox.vision.resnet import open_resnet_source

    return open_resnet_source(folder / PROPOSALS_FOLDER, compute)
