"""From a model's name or folder to a pipeline."""

import hashlib
import json
import math
import os
from functools import cache
from pathlib import Path

from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import ASSETS, read_bytes, read_json, reading
from phrasebox.grounders import aligned, detector, graph
from phrasebox.grounders.graph_inputs import REGION_INPUTS, EncodeWords
from phrasebox.grounders.grounder import Grounder
from phrasebox.grounders.judges import Judges
from phrasebox.grounders.masking import segmenter_opener
from phrasebox.grounders.pipeline import Pipeline
from phrasebox.grounders.rules import NO_RULES, Rules
from phrasebox.grounders.similarity import Similarity
from phrasebox.grounders.taught.finder import ClassFinder
from phrasebox.grounders.taught.folder import TaughtFolder, find_taught
from phrasebox.language.finder import PhraseFinder
from phrasebox.language.parser import FindPhrases
from phrasebox.language.word_states import WordEncoder
from phrasebox.runtime import hub
from phrasebox.runtime.folder import CLASSES_FOLDER, JUDGES_FOLDER, PROPOSALS_FOLDER, SETTINGS_FILE, ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.values.classes import ObjectClass
from phrasebox.vision.dinov2 import Dinov2
from phrasebox.vision.owlvit import SPEEDS, OwlVit
from phrasebox.vision.source import RegionSource

SHIPPED = ASSETS / "models"
DEFAULT_MODEL = "graph"
FORMER_MODEL = "graph-1"
"""The default of version 0.1. Runs and checkpoints that it began can go on with it alone."""
PathLike = str | os.PathLike[str]


def load_pipeline(model: PathLike, speed: str, compute: Compute, phrases: PathLike | None = None) -> Pipeline:
    check_choice("speed", speed, SPEEDS)
    class_finder = open_class_finder(model, speed, compute)
    model = class_finder.base
    words = cache(lambda: WordEncoder(compute))
    finder = cache(lambda: PhraseFinder(Path(phrases or SHIPPED / "phrases"), words(), compute))
    if phrases is not None:
        finder()
    grounder: Grounder
    learned, judges, rules = None, None, Rules()
    if model == Similarity.name:
        grounder = Similarity(OwlVit(speed, compute))
    elif (folder := ModelFolder.open(_model_path(model), graph.KIND, aligned.KIND)).kind == aligned.KIND:
        grounder = aligned.open_grounder(folder, speed, compute)
        judges = open_judges(folder, lambda passages: words().encode(passages), compute)
    else:
        grounder = open_graph_grounder(folder, open_source(folder, speed, compute), words().encode, compute)
        judges = grounder.judges if grounder.source.reads_text else None
        rules = rules_of(folder)
        if classes := open_classes_folder(folder):
            learned = detector.LearnedClasses(class_names(classes), classes.runner(compute.on_cpu()))
    return Pipeline(grounder, finder, learned, judges, rules, segmenter_opener(speed, compute), class_finder)


def open_graph_grounder(
    folder: ModelFolder, source: RegionSource, words: EncodeWords, compute: Compute
) -> graph.GraphGrounder:
    with reading(folder.path / SETTINGS_FILE):
        is_appraised = bool(folder.settings["architecture"].get("appraised"))
    judges, run = open_judges(folder, words, compute), folder.runner(compute.on_cpu(), REGION_INPUTS)
    return graph.GraphGrounder(folder.name, source, words, run, decision_of(folder), judges, is_appraised)


def open_class_finder(model: PathLike, speed: str, compute: Compute) -> ClassFinder:
    """What a model was taught, if anything. It opens no network."""
    is_shipped = model == Similarity.name or _model_path(model).parent == SHIPPED
    finder = ClassFinder(Path(model).name if is_shipped else Path(model), speed, compute, detail=Dinov2(speed, compute))
    return finder.with_folder(taught) if not is_shipped and (taught := find_taught(Path(model))) else finder


def taught_folder(model: PathLike) -> TaughtFolder | None:
    return None if model == Similarity.name else find_taught(_model_path(model))


def taught_classes(model: PathLike) -> list[ObjectClass]:
    """As a list to ask for. It opens no network."""
    taught = taught_folder(model)
    return taught.knowledge.kinds() if taught else []


def open_graph_folder(model: PathLike) -> ModelFolder:
    return ModelFolder.open(_model_path(model), graph.KIND)


def decision_of(folder: ModelFolder) -> graph.Decision:
    with reading(folder.path / SETTINGS_FILE):
        stored = dict(folder.settings["decision"])
        stored.pop("worn_weight", None)  # Older folders have this weight of a rule that did no good.
        counts = stored.pop("familiar", None)
        gate = tuple(map(float, stored.pop("gate", ())))
        taught = tuple(map(str, stored.pop("taught", ())))
        figures = {name: float(value) for name, value in stored.items()}
        if not all(map(math.isfinite, [*figures.values(), *gate])):
            raise PhraseboxError("a figure under 'decision' is not finite")
        familiar = None if counts is None else {noun: int(n) for noun, n in counts.items()}
        return graph.Decision(**figures, gate=gate, familiar=familiar, taught=taught)


def rules_of(folder: ModelFolder) -> Rules:
    """A model of the paper's own design is decoded as in the paper."""
    return Rules() if folder.settings.get("hand_rules", True) else NO_RULES


def open_classes_folder(folder: ModelFolder) -> ModelFolder | None:
    """What a model has learned of a class list, if anything."""
    return ModelFolder.open(folder.path / CLASSES_FOLDER, detector.KIND) if folder.settings.get("classes") else None


def class_names(classes: ModelFolder) -> tuple[str, ...]:
    with reading(classes.path / SETTINGS_FILE):
        return tuple(map(str, classes.settings["names"]))


def fingerprint(model: PathLike) -> str:
    """The same for two models just if they give the same results, wherever they lie."""
    if model == Similarity.name:
        return Similarity.name
    # Each settings file holds the hashes of its folder's weights and graph, but not of an aligned model's other files.
    settings = sorted(
        path
        for pattern in ("", "*/", f"{JUDGES_FOLDER}/*/")
        for path in _model_path(model).glob(pattern + SETTINGS_FILE)
    )
    if not settings:
        raise PhraseboxError(f"{model}: not a model folder: it has no {SETTINGS_FILE}")
    others = [_model_path(model) / name for name in (aligned.TOKENIZER_FILE, aligned.LABELS_FILE)]
    contents = [*map(_without_encoders, settings), *(read_bytes(path) for path in others if path.is_file())]
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def _without_encoders(settings_file: Path) -> bytes:
    """All models that open have the same ones, and runs have stored fingerprints from before they were named."""
    header = read_json(settings_file)
    if isinstance(header, dict) and header.pop(hub.KEY, None) is not None:
        return (json.dumps(header, indent=2) + "\n").encode()
    return read_bytes(settings_file)


def open_finder(words: WordEncoder, compute: Compute) -> FindPhrases:
    return PhraseFinder(SHIPPED / "phrases", words, compute).find


def open_judges(folder: ModelFolder | None, words: EncodeWords, compute: Compute) -> Judges:
    """A model that has none of its own uses the shipped ones."""
    has_judges = folder is not None and (folder.path / JUDGES_FOLDER).is_dir()
    return Judges((folder.path if folder and has_judges else SHIPPED / graph.KIND) / JUDGES_FOLDER, words, compute)


def _model_path(model: object) -> Path:
    if model == graph.KIND:
        return SHIPPED / graph.KIND
    if isinstance(model, str | os.PathLike) and os.path.isdir(model):  # noqa: PTH112 (it never raises)
        return Path(model)
    if model == FORMER_MODEL:
        return SHIPPED / FORMER_MODEL
    raise PhraseboxError(f"unknown model {str(model)!r}: choose graph, similarity, or the folder of a model")


def open_source(folder: ModelFolder, speed: str, compute: Compute) -> RegionSource:
    with reading(folder.path / SETTINGS_FILE):
        name = folder.settings["regions"]["source"]
        check_choice("region source", name, ("owlvit", "resnet"))
    if name == "owlvit":
        return OwlVit(speed, compute)
    from phrasebox.vision.resnet import open_resnet_source

    return open_resnet_source(folder.path / PROPOSALS_FOLDER, compute)
