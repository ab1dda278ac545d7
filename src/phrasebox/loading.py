"""From a model's name or folder to a `Model`."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from phrasebox.detectors.checkpoint import Checkpoint
from phrasebox.detectors.interface import CheckedDetector, Detector
from phrasebox.encoders.ocr import TextReader
from phrasebox.encoders.owlvit import OwlVit, RegionTower
from phrasebox.encoders.regions import Regions, regions_of
from phrasebox.encoders.siglip import ImageTower, SentenceTower
from phrasebox.encoders.source import FURTHER_SPEED, SPEEDS, RegionSource
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import ASSETS, read_bytes, read_json, reading
from phrasebox.grounding import aligned, context_graph
from phrasebox.grounding.context_graph import Decision, GraphGrounder
from phrasebox.grounding.similarity import Similarity
from phrasebox.language.finder import PhraseFinder
from phrasebox.language.parser import FindPhrases
from phrasebox.language.word_states import EncodeWords, WordEncoder
from phrasebox.masking import segmenter_opener
from phrasebox.model import Model
from phrasebox.runtime import hub
from phrasebox.runtime.folder import (
    HEADS_FOLDER,
    LABELS_FILE,
    PHRASES_FOLDER,
    PROPOSALS_FOLDER,
    SETTINGS_FILE,
    TOKENIZER_FILE,
    ModelFolder,
)
from phrasebox.runtime.memo import once
from phrasebox.runtime.session import Compute
from phrasebox.scoring.class_head import ClassHead
from phrasebox.scoring.detector import OutsideDetector
from phrasebox.scoring.few_shot.folder import TaughtFolder, find_taught
from phrasebox.scoring.few_shot.scorer import FewShot
from phrasebox.scoring.heads import Heads, HeadsScorer
from phrasebox.scoring.verification import Embeddings, Siglip
from phrasebox.scoring.views import Viewer
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.upgrade import RETIRED_MODEL, STORED_FINGERPRINTS, upgraded_decision, warn_of_retired_model
from phrasebox.values.classes import ObjectClass
from phrasebox.values.scene import Scene, layers_of

SHIPPED = ASSETS / "models"
GRAPH, GRAPH_OPEN = "graph", "graph-open"
_VARIABLE = "PHRASEBOX_MODEL"
DEFAULT_MODEL = f"${_VARIABLE}"
"""It stands for `default_model()`, which is read at each call."""
PathLike = str | os.PathLike[str]
_OpenFinder = Callable[[], PhraseFinder]


def load(
    model: PathLike = DEFAULT_MODEL,
    *,
    speed: str = "balanced",
    device: str = "auto",
    threads: int | None = None,
    phrases: PathLike | None = None,
    detector: PathLike | Detector | None = None,
) -> Model:
    """Open a model. The first call on a machine downloads and prepares the pre-trained encoders.

    Args:
        model: "graph", "graph-open", "similarity", or a folder from `phrasebox teach` or `phrasebox train`. By default
            it is what the environment variable PHRASEBOX_MODEL names, or else "graph".
        speed: "accurate", "balanced" or "fast".
        device: "auto" (a GPU if ONNX Runtime has one), "cpu", "cuda" or "directml".
        threads: CPU threads for each call. By default, one for each physical core.
        phrases: A folder from `phrasebox train phrases`, in place of the model's phrase finder.
        detector: Finds the classes that it knows, in place of OWL-ViT. It is a detector of transformers, by its name
            on the hub or its folder, or any object with `detect(image, prompts)`, which returns boxes in pixels,
            their scores, and the index of each one's prompt.
    """
    check_choice("speed", speed, SPEEDS)
    compute = Compute.choose(device, threads)
    checked = None if detector is None else CheckedDetector(_open_detector(detector, compute))
    opened = open_model(model, speed, compute, phrases)
    if checked and not opened.encoder.reads_text:
        raise PhraseboxError("this model's regions come from a ResNet, which reads no text, so it takes no detector")
    if folder := opened.few_shot.folder:
        folder.warn_of_other_settings(speed, checked.name if checked else None)
    return replace(opened, detector=OutsideDetector(checked, opened.encoder)) if checked else opened


def default_model() -> str:
    model = os.environ.get(_VARIABLE) or GRAPH
    with reading(_VARIABLE):
        _found(model)
    return model


def _open_detector(given: PathLike | Detector, compute: Compute) -> Detector:
    if not isinstance(given, str | os.PathLike):
        return given
    checkpoint = Checkpoint.find(given)
    from phrasebox.detectors.pretrained import open_pretrained

    return open_pretrained(checkpoint, compute)


def open_model(model: PathLike, speed: str, compute: Compute, phrases: PathLike | None = None) -> Model:
    few_shot = FewShot(resolved(model), speed, compute)
    if taught := taught_folder(model):
        few_shot = few_shot.with_folder(replace(taught, base=resolved(taught.base)))
    words = once(lambda: WordEncoder(compute))
    finder = once(lambda: PhraseFinder(Path(phrases or _finder_path(few_shot.base)), words(), compute))
    if phrases is not None:
        finder()
    if few_shot.base == Similarity.name:
        source = OwlVit(speed, compute)
        opened = Model(
            name=Similarity.name,
            encoder=source,
            scorer=lambda scene: ZeroShotScorer(source, regions_of(scene)),
            finder=finder,
            grounder=Similarity(),
        )
    else:
        folder = ModelFolder.open(_model_path(few_shot.base), context_graph.KIND, aligned.KIND)
        opened = _trained(folder, speed, compute, finder, words)
    if speed == "accurate" and not opened.class_head.names:  # A stored class head was fitted to the first view alone.
        opened.viewer = Viewer(RegionTower(FURTHER_SPEED, compute), is_accurate=True)
    name = taught.name if taught else opened.name
    return replace(
        opened, name=name, few_shot=few_shot, segmenter=segmenter_opener(speed, compute), reader=TextReader(compute)
    )


def _trained(
    folder: ModelFolder, speed: str, compute: Compute, finder: _OpenFinder, words: Callable[[], WordEncoder]
) -> Model:
    source, is_accurate = open_source(folder, speed, compute), speed == "accurate"
    heads = open_heads(folder, lambda texts: words().encode(texts), compute)
    sentences = SentenceTower(compute, in_fp32=is_accurate, short_padding=True)
    siglip = None if speed == "fast" else Siglip(ImageTower(compute, is_accurate), sentences)
    scorer = partial(_scorer_of, source=source, heads=heads, siglip=siglip)
    model = Model(name=folder.name, encoder=source, scorer=scorer, finder=finder)
    model.verifies_nouns = is_accurate
    model.familiar_nouns = lambda: heads.rescoring.nouns
    if folder.kind == aligned.KIND:
        model.grounder = aligned.AlignedGrounder.open(folder, source, compute)
    else:
        model.grounder = grounder = open_graph_grounder(folder, source, words().encode, compute)
        model.looks_closely = is_accurate and not grounder.is_final
        model.threshold, model.class_head = grounder.decision.threshold, ClassHead.of(folder, compute)
    return model


def _scorer_of(scene: Scene, source: RegionSource, heads: Heads, siglip: Siglip | None) -> ZeroShotScorer:
    layers = layers_of(scene)  # Those of an index's photo have no pixels.
    embeddings = Embeddings(siglip, layers) if siglip and layers.photo else None
    return scorer_over(source, heads, embeddings)(regions_of(scene))


def scorer_over(
    source: RegionSource, heads: Heads, embeddings: Embeddings | None = None
) -> Callable[[Regions], ZeroShotScorer]:
    """A ResNet's regions have no embeddings for the heads to read."""
    if not source.reads_text:
        return partial(ZeroShotScorer, source)
    return partial(HeadsScorer, heads, source, embeddings=embeddings)


def open_graph_grounder(
    folder: ModelFolder, source: RegionSource, words: EncodeWords, compute: Compute
) -> GraphGrounder:
    run = folder.runner(compute.on_cpu(), Regions.INPUTS)
    return GraphGrounder(run, words, decision_of(folder), is_final=_is_papers_design(folder) or not source.reads_text)


def decision_of(folder: ModelFolder) -> Decision:
    with reading(folder.path / SETTINGS_FILE):
        decision = msgspec.convert(upgraded_decision(folder.settings["decision"]), Decision)
        figures = [*decision.gate, *(value for value in vars(decision).values() if isinstance(value, float))]
        if not all(map(math.isfinite, figures)):
            raise PhraseboxError("a figure under 'decision' is not finite")
    return replace(decision, gate=()) if _is_papers_design(folder) else decision


def _is_papers_design(folder: ModelFolder) -> bool:
    return not folder.settings.get("hand_rules", True)


def open_source(folder: ModelFolder, speed: str, compute: Compute) -> RegionSource:
    with reading(folder.path / SETTINGS_FILE):
        name = folder.settings["regions"]["source"]
        if name == "tsv":
            raise PhraseboxError("the model reads features from a TSV file, not photos: use `probe` or `transfer`")
        check_choice("region source", name, ("owlvit", "resnet") if folder.kind == context_graph.KIND else ("owlvit",))
    if name == "owlvit":
        return OwlVit(speed, compute)
    from phrasebox.encoders.resnet import open_resnet_source

    return open_resnet_source(folder.path / PROPOSALS_FOLDER, compute)


def open_heads(folder: ModelFolder | None, words: EncodeWords, compute: Compute) -> Heads:
    """Those of `folder`, or without one the default model's. Any that a model lacks are those of `graph`."""
    path = folder.path if folder else parts_folder()
    return Heads(path / HEADS_FOLDER, words, compute, SHIPPED / GRAPH / HEADS_FOLDER)


def open_finder(words: WordEncoder, compute: Compute, model: PathLike = DEFAULT_MODEL) -> FindPhrases:
    return PhraseFinder(_finder_path(model), words, compute).find


def _finder_path(model: PathLike) -> Path:
    """A model without one of its own has that of `graph`."""
    own = parts_folder(model) / PHRASES_FOLDER
    return own if (own / SETTINGS_FILE).is_file() else SHIPPED / PHRASES_FOLDER


def parts_folder(model: PathLike = DEFAULT_MODEL) -> Path:
    """The folder that holds a model's heads and phrase finder. `similarity` has none, and reads with `graph-open`'s."""
    base = taught.base if (taught := taught_folder(model)) else resolved(model)
    return _model_path(GRAPH_OPEN if base == Similarity.name else base)


def open_graph_folder(model: PathLike) -> ModelFolder:
    return ModelFolder.open(_model_path(model), context_graph.KIND)


def taught_folder(model: PathLike) -> TaughtFolder | None:
    return find_taught(path) if isinstance(path := resolved(model), Path) else None


def taught_classes(model: PathLike) -> list[ObjectClass]:
    """As a list to ask for. It opens no network."""
    return folder.taught.categories() if (folder := taught_folder(model)) else []


def resolved(model: object) -> str | Path:
    """A shipped model's name, or a folder's path."""
    return _found(default_model() if model == DEFAULT_MODEL else model)


def _found(model: object) -> str | Path:
    if model in (GRAPH, GRAPH_OPEN, Similarity.name):
        return str(model)
    if isinstance(model, str | os.PathLike) and os.path.isdir(model):  # noqa: PTH112 (it never raises)
        return Path(model)
    if model == RETIRED_MODEL:
        warn_of_retired_model()
        return GRAPH
    raise PhraseboxError(
        f"unknown model {str(model)!r}: choose graph, graph-open, similarity, or the folder of a model"
    )


def _model_path(model: object) -> Path:
    return found if isinstance(found := resolved(model), Path) else SHIPPED / found


def fingerprint(model: PathLike) -> str:
    """The same for two models just if they give the same results, wherever they lie."""
    if model == Similarity.name:
        return Similarity.name
    path = _model_path(model)
    # Each settings file holds the hashes of its folder's weights and graph, but not of an aligned model's other files.
    settings = sorted(file for folder in ("", "*/", f"{HEADS_FOLDER}/*/") for file in path.glob(folder + SETTINGS_FILE))
    if not settings:
        raise PhraseboxError(f"{model}: not a model folder: it has no {SETTINGS_FILE}")
    others = [path / name for name in (TOKENIZER_FILE, LABELS_FILE)]
    contents = [*map(_without_encoders, settings), *(read_bytes(file) for file in others if file.is_file())]
    digest = hashlib.sha256(b"".join(contents)).hexdigest()[:16]
    return STORED_FINGERPRINTS.get(digest, digest)


def _without_encoders(settings_file: Path) -> bytes:
    """All models that open have the same ones, and runs have stored fingerprints from before they were named."""
    header = read_json(settings_file)
    if isinstance(header, dict) and header.pop(hub.KEY, None) is not None:
        return (json.dumps(header, indent=2) + "\n").encode()
    return read_bytes(settings_file)
