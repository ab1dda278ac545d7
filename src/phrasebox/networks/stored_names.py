"""The names that layers have in released weights and checkpoints, where today's differ."""

from collections.abc import Mapping

from torch import Tensor, nn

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
            if layer := max((name for name in table if f"{key}.".startswith(f"{name}.")), key=len, default=""):
                state[table[layer] + key.removeprefix(layer)] = state.pop(key)

    network.register_load_state_dict_pre_hook(rename)
