"""The names that layers have in released weights and checkpoints, where today's differ."""

from collections.abc import Iterable, Iterator, Mapping

from torch import Tensor, nn

# In the order of the released parameters, which the layers that are not listed precede.
CONTEXT_GRAPH = {
    "rivals": "additions.candidate_attention.layers",
    "object_graph.pairs": "object_graph.pairs",
    "object_graph.pairs.cues": "additions.guided_messages.geometry",
    "object_graph.pairs.geometry": "object_graph.pairs.geometry",
    "object_graph.messages": "object_graph.messages",
    "object_graph.guide": "additions.guided_messages.relations",
    "edge_similarity": "edge_similarity",
    "hints": "additions.hints.phrases",
    "predicate_hints": "additions.hints.relations",
    "cues": "additions.proposal_features.embed",
    "carry": "additions.pruning_features.embed",
    "cue_weights": "additions.proposal_features.weights",
    "queries": "additions.detector.queries",
    "own_token": "additions.detector.cells",
    "presence": "additions.presence",
    "presence.judge": "additions.presence.out",
    "appraisals": "additions.rescoring.embed",
}
RESCORING_HEAD = {
    "has_lesson": "is_trained",
    "presence_line": "presence_platt",
    "look": "region",
    "lessons": "per_noun",
    "rivalry": "competition",
    "cues": "features",
    "wording": "prompt",
    "judge": "out",
}
LEARNED_NMS = {"judge": "out"}


def accept_stored_names(network: nn.Module, table: Mapping[str, str]) -> None:
    """Let `network.load_state_dict` take the stored names as well as today's."""

    def rename(_: nn.Module, state: dict[str, Tensor], *__: object) -> None:
        for key in list(state):
            if layer := _layer_of(key, table):
                state[table[layer] + key.removeprefix(layer)] = state.pop(key)

    network.register_load_state_dict_pre_hook(rename)


def in_stored_order(named: Iterable[tuple[str, nn.Parameter]], table: Mapping[str, str]) -> Iterator[nn.Parameter]:
    layers = ["", *table.values()]
    return (parameter for _, parameter in sorted(named, key=lambda pair: layers.index(_layer_of(pair[0], layers))))


def _layer_of(key: str, layers: Iterable[str]) -> str:
    """The innermost of the layers that holds this entry of a state dict, or ""."""
    return max((layer for layer in layers if f"{key}.".startswith(f"{layer}.")), key=len, default="")
