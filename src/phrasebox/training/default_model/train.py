"""The five stages in order. Each writes a model folder, and a stage whose folder is finished is skipped."""

from pathlib import Path

from phrasebox.loading import decision_of, open_graph_folder
from phrasebox.runtime.folder import HEADS_FOLDER, SETTINGS_FILE, ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.scoring.heads import KINDS, Heads
from phrasebox.training.checkpoint import claimed
from phrasebox.training.default_model.graph import graph_task, starting_network, train_graph
from phrasebox.training.default_model.nms import train_learned_nms
from phrasebox.training.default_model.relations import train_relation_head
from phrasebox.training.default_model.rescoring import train_rescoring_head
from phrasebox.training.default_model.samples import Samples
from phrasebox.training.default_model.verification import train_verification_head


def train_default_model(folder: Path, start: str, out: Path, share: float = 1) -> None:
    earlier = open_graph_folder(start)
    network = starting_network(earlier)  # First, so that a wrong start fails at once.
    samples = Samples(folder, Compute.choose("cpu"), share)
    with claimed(out):
        heads = Heads(out / HEADS_FOLDER, samples.words.encode, samples.compute)
        rescoring, nms, relations, verification = (heads.folder / kind for kind in KINDS)
        head = earlier.path / HEADS_FOLDER / rescoring.name  # Only an earlier default model has one.
        if not (rescoring / SETTINGS_FILE).exists():
            train_rescoring_head(samples, rescoring, ModelFolder.open(head, head.name) if head.exists() else None)
        if not (nms / SETTINGS_FILE).exists():
            train_learned_nms(samples, heads.rescoring, nms)
        if not (relations / SETTINGS_FILE).exists():
            train_relation_head(samples, relations)
        if not (verification / SETTINGS_FILE).exists():
            train_verification_head(samples, heads, verification)
        gate = decision_of(earlier).gate if head.exists() else ()
        train_graph(network, graph_task(samples, heads), out, gate)
