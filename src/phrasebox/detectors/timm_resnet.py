"""DETR's checkpoints name a ResNet of timm. transformers has the same network, under other names, so timm is spared."""

import copy
from typing import Any

from transformers import PreTrainedConfig, ResNetConfig

_BOTTLENECK: dict[str, Any] = {"layer_type": "bottleneck", "hidden_sizes": [256, 512, 1024, 2048]}
_BASIC: dict[str, Any] = {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512]}
_RESNETS: dict[str, dict[str, Any]] = {
    "resnet18": _BASIC | {"depths": [2, 2, 2, 2]},
    "resnet34": _BASIC | {"depths": [3, 4, 6, 3]},
    "resnet50": _BOTTLENECK | {"depths": [3, 4, 6, 3]},
    "resnet101": _BOTTLENECK | {"depths": [3, 4, 23, 3]},
}
_PARTS = {"conv": "convolution", "bn": "normalization"}

KEY_MAPPING = {rf"model\.{old}1\.": f"model.embedder.embedder.{new}." for old, new in _PARTS.items()} | {
    rf"model\.layer{stage + 1}\.(\d+)\.{old}\.": rf"model.encoder.stages.{stage}.layers.\1.{new}."
    for stage in range(4)
    for place, (old_part, part) in enumerate(_PARTS.items())
    for old, new in [
        (rf"downsample\.{place}", f"shortcut.{part}"),
        *((f"{old_part}{layer + 1}", f"layer.{layer}.{part}") for layer in range(3)),
    ]
}


def without_timm(config: PreTrainedConfig) -> PreTrainedConfig | None:
    """With transformers' own ResNet, to which KEY_MAPPING leads. None unless it names a plain one of timm."""
    backbone = getattr(config, "backbone_config", None)
    if backbone is None or backbone.model_type != "timm_backbone":
        return None
    if backbone.backbone not in _RESNETS or getattr(config, "dilation", False):
        return None
    converted = copy.deepcopy(config)
    settings = _RESNETS[backbone.backbone] | {"out_indices": list(backbone.out_indices)}
    converted.backbone_config = ResNetConfig.from_dict(settings)
    return converted
