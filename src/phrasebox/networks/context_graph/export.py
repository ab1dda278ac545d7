"""The network for one photo, as the graph that a model folder holds."""

import torch
from torch import Tensor

from phrasebox.grounding.graph_inputs import HINT_WIDTH
from phrasebox.language.word_states import WORD_WIDTH
from phrasebox.networks.context_graph.additions.heads import CONFIDENCE
from phrasebox.networks.context_graph.network import ContextGraph
from phrasebox.networks.context_graph.proposals import PhotoTensors
from phrasebox.networks.export import Shape, export_network


def export_context_graph(network: ContextGraph) -> bytes:
    """The inputs are those of `grounding.graph_inputs`, and every count in them is free."""
    architecture = network.architecture
    inputs: dict[str, Shape] = {
        "boxes_xyxy": ("R", 4),
        "feature_map": ("H", "W", architecture.map_width),
        "embeddings": ("R", architecture.query_width),
        "logit_shift": ("R",),
        "logit_scale": ("R",),
        "words": ("P", "T", WORD_WIDTH),
        "lengths": ("P",),
        "phrase_places": ("N", 3),
        "queries": ("N", 2, architecture.query_width),
        "hints": ("N", HINT_WIDTH),
        "edges": ("E", 2),
        "predicate_words": ("E", "U", WORD_WIDTH),
        "predicate_lengths": ("E",),
        "predicate_hints": ("E", HINT_WIDTH),
    }
    inputs |= {"appraisals": ("N", "R"), "appraised_presence": ("N",)} if architecture.appraised else {}
    dtypes = dict.fromkeys(("lengths", "phrase_places", "edges", "predicate_lengths"), torch.int64)
    dtypes |= dict.fromkeys(("feature_map", "embeddings"), torch.float16)
    names = ("boxes", "node_logits", CONFIDENCE, "proposal_boxes", "proposal_logits", "instance_logits")
    outputs = dict.fromkeys(names, "N")
    outputs |= {"edge_logits": "E"} if architecture.pruning and architecture.object_graph else {}
    outputs |= {"presence_logits": "N"} if "presence" in network.additions else {}

    def one_photo(given: dict[str, Tensor]) -> list[Tensor]:
        photo = PhotoTensors(*(given[name].float() for name in PhotoTensors._fields))
        found = network([photo], given, [0], [0], False, [given["appraisals"]] if architecture.appraised else [])
        return [found[name] for name in outputs]

    return export_network(network, inputs, outputs, dtypes, one_photo)
