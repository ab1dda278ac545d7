"""The six stages in order. Each writes a model folder, and a stage whose folder is finished is skipped."""

from pathlib import Path

from phrasebox.language.finder import PhraseFinder
from phrasebox.loading import decision_of, open_graph_folder
from phrasebox.runtime.folder import HEADS_FOLDER, PHRASES_FOLDER, SETTINGS_FILE, ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.scoring.heads import KINDS, Heads
from phrasebox.training.checkpoint import CHECKPOINT_FILE, claimed
from phrasebox.training.default_model.graph import CARD, graph_task, starting_network, train_graph
from phrasebox.training.default_model.nms import train_learned_nms
from phrasebox.training.default_model.relations import train_relation_head
from phrasebox.training.default_model.rescoring import train_rescoring_head
from phrasebox.training.default_model.samples import Samples
from phrasebox.training.default_model.verification import train_verification_head
from phrasebox.training.phrase_finder.train import train_phrases


def train_default_model(folder: Path, out: Path, captions: str, start: str | None = None, share: float = 1) -> None:
    """Without a `start`, no shipped weights are read."""
    earlier = open_graph_folder(start) if start else None
    network = starting_network(earlier)  # First, so that a wrong start fails at once.
    head = None
    if earlier and earlier.settings["architecture"].get("appraised"):  # An earlier default model.
        head = ModelFolder.open(earlier.path / HEADS_FOLDER / KINDS[0], KINDS[0])
    samples = Samples(folder, Compute.choose("cpu"), share, captions)
    with claimed(out, [f"{PHRASES_FOLDER}/{name}" for name in (CHECKPOINT_FILE, SETTINGS_FILE)]):
        heads, phrases = Heads(out / HEADS_FOLDER, samples.words.encode, samples.compute), out / PHRASES_FOLDER
        rescoring, nms, relations, verification = (heads.folder / kind for kind in KINDS)
        if not (phrases / SETTINGS_FILE).exists():
            count = samples.scaled(45_000)
            train_phrases(
                *samples.marked_captions(), phrases, captions=count, epochs=4, seed=0, compute=samples.compute
            )
        find = PhraseFinder(phrases, samples.words, samples.compute).find
        if not (rescoring / SETTINGS_FILE).exists():
            train_rescoring_head(samples, find, rescoring, head)
        if not (nms / SETTINGS_FILE).exists():
            train_learned_nms(samples, heads.rescoring, nms)
        if not (relations / SETTINGS_FILE).exists():
            train_relation_head(samples, relations)
        if not (verification / SETTINGS_FILE).exists():
            train_verification_head(samples, heads, find, verification)
        card = CARD.format(captions=captions, start=f"`{earlier.name}`" if earlier else "random weights")
        gate = decision_of(earlier).gate if earlier and head else ()
        train_graph(network, graph_task(samples, heads, find, is_from_scratch=not earlier), out, card, gate)
