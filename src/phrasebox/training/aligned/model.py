"""An aligned encoder with all that feeds it, opened from a checkpoint or a model folder, and written to one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from safetensors.numpy import save
from torch import Tensor

from phrasebox.datasets.bottom_up import BottomUpFile
from phrasebox.encoders.labelled import LabelledRegions, stack_regions
from phrasebox.encoders.owlvit import OwlVit
from phrasebox.encoders.store import SceneStore, StoredSource
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_text, reading, write_bytes
from phrasebox.grounding.aligned import KIND
from phrasebox.language.pieces import PieceReader
from phrasebox.networks.aligned.checkpoints import HubCheckpoint
from phrasebox.networks.aligned.network import LABEL_PIECES, AlignedEncoder
from phrasebox.networks.aligned.settings import Layout
from phrasebox.runtime.folder import LABELS_FILE, SETTINGS_FILE, TOKENIZER_FILE, ModelFolder
from phrasebox.runtime.hub import REGIONS
from phrasebox.runtime.session import Compute
from phrasebox.training.aligned.regions import RegionSupply, common_nouns, lazy_finder
from phrasebox.training.checkpoint import finish, keep_default_parts, load_weights, on_first_process
from phrasebox.training.loop import as_tensors

MICRO_BATCH = 32
"""The captions that the encoder reads at once. A larger batch accumulates its gradient."""


@dataclass(frozen=True)
class Inputs:
    """The options that say where regions come from."""

    compute: Compute
    speed: str = "balanced"
    features: Path | None = None
    labels: Path | None = None
    """The names of a TSV file's label numbers, one on each line."""

    def source(self) -> StoredSource:
        return StoredSource(OwlVit(self.speed, self.compute), SceneStore())

    def supply(self, labels: Callable[[], Sequence[str]], count: int) -> RegionSupply:
        if self.features is None:
            return RegionSupply(self.source(), labels(), count)
        file = BottomUpFile(self.features)
        # Visual Genome's list gives several names for some labels, with commas between.
        names = [line.partition(",")[0] for line in read_text(self.labels).strip().split("\n")] if self.labels else []
        return RegionSupply(file, names if file.has_labels else [], count)


@dataclass(frozen=True)
class Start:
    """How to make an encoder of a hub checkpoint. It is ignored for a model folder, which stores these."""

    architecture: str = "visualbert"
    depth: int | None = None
    region_count: int = 36
    label_words: bool = False


@dataclass(frozen=True)
class Aligned:
    name: str
    network: AlignedEncoder
    reader: PieceReader
    supply: RegionSupply
    has_seen_regions: bool = True

    def tensors(self, text: Mapping[str, np.ndarray], photos: Sequence[LabelledRegions]) -> dict[str, Tensor]:
        return as_tensors({**text, **stack_regions(photos)}, self.network)

    def write(self, out: Path, layer: int, mix: float | None, card: str) -> None:
        supply = self.supply
        with on_first_process() as is_first:
            if is_first:
                write_bytes(out / TOKENIZER_FILE, self.reader.tokenizer_json.encode())
                write_bytes(out / LABELS_FILE, save({"queries": supply.label_queries}))
        settings = {
            "regions": {"source": "owlvit" if supply.source else "tsv", "count": supply.count},
            "layout": asdict(self.network.layout),
            "layer": layer,
            "mix": mix,
            "labels": supply.labels,
        }
        graph, encoders = self.network.export(layer), [REGIONS] if supply.source else []
        keep_default_parts(out)
        finish(out, self.network, kind=KIND, settings=settings, encoders=encoders, graph=graph, card=card)


def open_aligned(name: str, inputs: Inputs, start: Start, nouns: Callable[[], Sequence[str]]) -> Aligned:
    """`name` is a folder from `train aligned`, or a checkpoint's hub name or folder."""
    if (Path(name) / SETTINGS_FILE).is_file():
        folder = ModelFolder.open(Path(name), KIND)
        tokenizer_json = read_text(folder.path / TOKENIZER_FILE)
        with reading(folder.path / SETTINGS_FILE):
            settings: Mapping[str, Any] = folder.settings
            network, labels = AlignedEncoder(Layout(**settings["layout"])), list(settings["labels"])
            count, is_from_file = int(settings["regions"]["count"]), settings["regions"]["source"] == "tsv"
        if is_from_file != bool(inputs.features):
            raise PhraseboxError(
                f"{name}: was trained {'with' if is_from_file else 'without'} --features, and is used so"
            )
        load_weights(network, folder)
        model = Aligned(folder.name, network, PieceReader(tokenizer_json), inputs.supply(lambda: labels, count))
        if model.supply.labels and list(model.supply.labels) != labels:
            raise PhraseboxError(f"{inputs.labels}: {name} was trained with other labels")
    else:
        checkpoint = HubCheckpoint.open(name)
        supply, reader = inputs.supply(nouns, start.region_count), PieceReader(checkpoint.tokenizer_json)
        layout = checkpoint.layout(start.architecture, start.depth, supply.feature_width)
        label_words = start.label_words and bool(supply.labels) and not checkpoint.architecture
        network = AlignedEncoder(replace(layout, label_count=len(supply.labels), label_words=label_words))
        checkpoint.fill(network)
        for row, label in zip(network.label_pieces, supply.labels, strict=True):
            pieces = reader.pieces(label)[:LABEL_PIECES]
            row[: len(pieces)] = torch.tensor(pieces)
        model = Aligned(name, network, reader, supply, has_seen_regions=bool(checkpoint.architecture))
    if network.layout.feature_width != model.supply.feature_width:
        raise PhraseboxError(
            f"{name}: reads region features of width {network.layout.feature_width:,}, and these have "
            f"{model.supply.feature_width:,}; give its own in a TSV file with --features"
        )
    network.eval()
    return model


def open_to_measure(name: str, inputs: Inputs, captions: Sequence[str]) -> Aligned:
    """On the training device, and seeded, since the parts that a hub checkpoint lacks start at random."""
    torch.manual_seed(0)
    model = open_aligned(name, inputs, Start(), lambda: common_nouns(captions, lazy_finder(inputs.compute)))
    model.network.to(PartialState().device)
    return model
