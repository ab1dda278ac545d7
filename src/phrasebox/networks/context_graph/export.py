"""The network for one photo, as the graph that a model folder holds."""

import torch
from torch import Tensor

from phrasebox.grounding.graph_inputs import HINT_WIDTH
from phrasebox.language.word_states import WORD_WIDTH
from phrasebox.networks.context_graph.additions.heads import CONFIDENCE
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.networks.context_graph.proposals import PhotoTensors
from phrasebox.networks.export import export_function

_OUTPUTS = (
    *("boxes", "node_logits", CONFIDENCE, "proposal_boxes", "proposal_logits", "instance_logits"),
    *("edge_logits", "presence_logits", "detector_logits"),  # Not every architecture has these.
)


def export_context_graph(network: ContextGraph) -> bytes:
    """The inputs are those of `grounding.graph_inputs`, and every count in them is free."""
    architecture = network.architecture
    # Each size differs from the others, so that the tracer cannot confuse two axes.
    sizes = {"R": 11 * 12, "H": 11, "W": 12, "P": 2, "T": 5, "N": 3, "E": 4, "U": 6}
    layout: dict[str, tuple[torch.dtype, tuple[str | int, ...]]] = {
        "boxes_xyxy": (torch.float32, ("R", 4)),
        "feature_map": (torch.float16, ("H", "W", architecture.map_width)),
        "embeddings": (torch.float16, ("R", architecture.query_width)),
        "logit_shift": (torch.float32, ("R",)),
        "logit_scale": (torch.float32, ("R",)),
        "words": (torch.float32, ("P", "T", WORD_WIDTH)),
        "lengths": (torch.int64, ("P",)),
        "phrase_places": (torch.int64, ("N", 3)),
        "queries": (torch.float32, ("N", 2, architecture.query_width)),
        "hints": (torch.float32, ("N", HINT_WIDTH)),
        "edges": (torch.int64, ("E", 2)),
        "predicate_words": (torch.float32, ("E", "U", WORD_WIDTH)),
        "predicate_lengths": (torch.int64, ("E",)),
        "predicate_hints": (torch.float32, ("E", HINT_WIDTH)),
    }
    if architecture.appraised:
        layout |= {"appraisals": (torch.float32, ("N", "R")), "appraised_presence": (torch.float32, ("N",))}
    example = {
        name: torch.ones([sizes[axis] if isinstance(axis, str) else axis for axis in shape], dtype=dtype)
        for name, (dtype, shape) in layout.items()
    }
    axes = {
        name: {position: axis for position, axis in enumerate(shape) if isinstance(axis, str)}
        for name, (_, shape) in layout.items()
    }
    axes |= {name: {0: "E" if name == "edge_logits" else "N"} for name in _OUTPUTS}

    def one_photo(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        photo = PhotoTensors(*(inputs[name].float() for name in PhotoTensors._fields))
        outputs = network([photo], inputs, [0], [0], False, [inputs["appraisals"]] if architecture.appraised else [])
        return {name: outputs[name] for name in _OUTPUTS if name in outputs}

    return export_function(network.eval(), one_photo, example, axes)
