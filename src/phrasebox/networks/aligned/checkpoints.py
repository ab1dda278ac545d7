"""Start the encoder from a checkpoint of transformers: a BERT, a VisualBERT or an LXMERT."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from phrasebox.errors import PhraseboxError
from phrasebox.networks.aligned.network import AlignedEncoder
from phrasebox.networks.aligned.settings import REGIONS, TEXT, Layout, layer_counts

_ARCHITECTURES = {"bert": None, "visual_bert": "visualbert", "lxmert": "lxmert"}
_USUAL_TOKENIZER = "google-bert/bert-base-uncased"
_COMMON = {
    "embeddings.words": "embeddings.word_embeddings",
    "embeddings.positions": "embeddings.position_embeddings",
    "embeddings.segments": "embeddings.token_type_embeddings",
    "embeddings.norms.text": "embeddings.LayerNorm",
    "word_head.0": "cls.predictions.transform.dense",
    "word_head.2": "cls.predictions.transform.LayerNorm",
    "pooler.0": "pooler.dense",
}
_REGION_INPUT = {
    "visualbert": {"embeddings.features": "embeddings.visual_projection"},
    "lxmert": {
        "embeddings.features": "encoder.visn_fc.visn_fc",
        "embeddings.norms.feature": "encoder.visn_fc.visn_layer_norm",
        "embeddings.boxes": "encoder.visn_fc.box_fc",
        "embeddings.norms.box": "encoder.visn_fc.box_layer_norm",
    },
}


@dataclass(frozen=True)
class HubCheckpoint:
    config: Any
    weights: dict[str, Tensor]
    tokenizer_json: str

    @classmethod
    def open(cls, name: str) -> "HubCheckpoint":
        """By hub name or folder. transformers reads an old pickled checkpoint as tensors only, and runs no code."""
        import transformers

        transformers.logging.set_verbosity_error()
        try:
            config = transformers.AutoConfig.from_pretrained(name)
            if config.model_type not in _ARCHITECTURES or getattr(config, "hidden_act", "gelu") != "gelu":
                raise ValueError(f"it is a {config.model_type} model")
            network, found = transformers.AutoModelForPreTraining.from_pretrained(name, output_loading_info=True)
            tokenizer = transformers.BertTokenizer.from_pretrained(name)
            if len(tokenizer) < config.vocab_size / 2:  # The published VisualBERTs come without their vocabulary.
                tokenizer = transformers.BertTokenizer.from_pretrained(_USUAL_TOKENIZER)
        except Exception as error:  # transformers passes on the errors of several libraries.
            cause = str(error).strip().splitlines()[0]
            raise PhraseboxError(f"{name}: cannot be loaded as a BERT, a VisualBERT or an LXMERT: {cause}") from None
        if len(tokenizer) > config.vocab_size:
            raise PhraseboxError(f"{name}: has no tokenizer that fits its {config.vocab_size:,} word pieces")
        weights = {
            key.removeprefix(f"{network.base_model_prefix}."): tensor.float()
            for key, tensor in network.state_dict().items()
            if key not in found["missing_keys"]
        }
        return cls(config, weights, tokenizer.backend_tokenizer.to_str())

    @property
    def architecture(self) -> str | None:
        """None for a BERT, which was trained on text alone and can start any of the five architectures."""
        return _ARCHITECTURES[self.config.model_type]

    def layout(self, architecture: str, depth: int | None, feature_width: int) -> Layout:
        """`depth` keeps a BERT's lower layers. A VisualBERT or an LXMERT keeps all of its layers."""
        config = self.config
        if self.architecture == "lxmert":
            text, regions, cross = config.l_layers, config.r_layers, config.x_layers
        else:
            kept = config.num_hidden_layers if self.architecture else min(depth or 1000, config.num_hidden_layers)
            text, regions, cross = layer_counts(self.architecture or architecture, kept)
        region_width = getattr(config, "visual_embedding_dim", getattr(config, "visual_feat_dim", feature_width))
        return Layout(
            self.architecture or architecture,
            config.vocab_size,
            config.hidden_size,
            config.num_attention_heads,
            config.intermediate_size,
            config.max_position_embeddings,
            getattr(config, "layer_norm_eps", 1e-12),
            text,
            regions,
            cross,
            region_width,
        )

    def fill(self, network: AlignedEncoder) -> None:
        weights = self.weights
        sources = _COMMON | _REGION_INPUT.get(self.architecture or "", {}) | dict(self._blocks(network.layout))
        state = {
            f"{ours}.{part}": weights[f"{theirs}.{part}"]
            for ours, theirs in sources.items()
            for part in ("weight", "bias")
            if f"{theirs}.{part}" in weights
        }
        if "cls.predictions.transform.dense.weight" in weights:
            state["word_bias"] = weights["cls.predictions.bias"]
        else:  # A sentence encoder has no word head. The identity compares a state directly with word embeddings.
            state["word_head.0.weight"] = torch.eye(network.layout.width)
        if self.architecture == "visualbert":
            segments, positions = (
                weights[f"embeddings.visual_{name}_embeddings.weight"] for name in ("token_type", "position")
            )
            state["embeddings.region_segment"] = segments[1] + positions[0]
        network.load_state_dict(state, strict=False)

    def _blocks(self, layout: Layout) -> Iterator[tuple[str, str]]:
        """From a BERT, every block of a layer starts as a copy of the layer at that depth."""
        apart = max(layout.text_layers, layout.region_layers)
        for depth, steps in enumerate(layout.plan()):
            for number, step in enumerate(steps):
                for stream in list(step.sees)[: 1 if step.shared else 2]:
                    if self.architecture != "lxmert":
                        names = _bert_names(f"encoder.layer.{min(depth, self.config.num_hidden_layers - 1)}")
                    elif depth < apart:
                        names = _bert_names(f"encoder.{'layer' if stream == TEXT else 'r_layers'}.{depth}")
                    else:
                        names = _lxmert_names(f"encoder.x_layers.{depth - apart}", stream, is_cross=step.shared)
                    projections, attention_output, inner, output = names
                    if step.sees[stream]:
                        parts = {name: f"{projections}.{name}" for name in ("query", "key", "value")}
                        output = attention_output
                    else:
                        parts = {"inner": f"{inner}.dense"}
                    parts |= {"output": f"{output}.dense", "norm": f"{output}.LayerNorm"}
                    yield from ((f"layers.{depth}.{number}.{stream}.{ours}", theirs) for ours, theirs in parts.items())


def _bert_names(layer: str) -> list[str]:
    return [f"{layer}.{name}" for name in ("attention.self", "attention.output", "intermediate", "output")]


def _lxmert_names(layer: str, stream: str, is_cross: bool) -> list[str]:
    side = "visn" if stream == REGIONS else "lang"
    attention = (
        ("visual_attention.att", "visual_attention.output")
        if is_cross
        else (f"{side}_self_att.self", f"{side}_self_att.output")
    )
    return [f"{layer}.{name}" for name in (*attention, f"{side}_inter", f"{side}_output")]
