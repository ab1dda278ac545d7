"""DINOv2's small image encoder, for export. Its weights have the names that they have in the published checkpoint."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.networks.pretrained import attend_fused

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_WIDTH, _HEADS, _LAYERS, _PATCH = 384, 6, 12, 14
_TRAINED_SIDE = 37  # In patches.


def _group(**parts: nn.Module | nn.Parameter) -> Any:
    group = nn.Module()
    for name, part in parts.items():
        setattr(group, name, part)
    return group


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(_WIDTH, eps=1e-6) for _ in range(2))
        self.layer_scale1, self.layer_scale2 = (_group(lambda1=nn.Parameter(torch.rand(_WIDTH))) for _ in range(2))
        query, key, value, dense = (nn.Linear(_WIDTH, _WIDTH) for _ in range(4))
        self.attention = _group(attention=_group(query=query, key=key, value=value), output=_group(dense=dense))
        self.mlp = _group(fc1=nn.Linear(_WIDTH, 4 * _WIDTH), fc2=nn.Linear(4 * _WIDTH, _WIDTH))

    def forward(self, states: Tensor) -> Tensor:
        attention, normed = self.attention.attention, self.norm1(states)
        mixed = attend_fused(attention.query(normed), attention.key(normed), attention.value(normed), _HEADS)
        states = states + self.layer_scale1.lambda1 * self.attention.output.dense(mixed)
        return states + self.layer_scale2.lambda1 * self.mlp.fc2(functional.gelu(self.mlp.fc1(self.norm2(states))))


class DinoTower(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embeddings = _group(
            cls_token=nn.Parameter(torch.rand(1, 1, _WIDTH)),
            position_embeddings=nn.Parameter(torch.rand(1, 1 + _TRAINED_SIDE**2, _WIDTH)),
            patch_embeddings=_group(projection=nn.Conv2d(3, _WIDTH, _PATCH, stride=_PATCH)),
        )
        self.encoder = _group(layer=nn.Sequential(*(_Layer() for _ in range(_LAYERS))))
        self.layernorm = nn.LayerNorm(_WIDTH, eps=1e-6)

    def forward(self, pixels: Tensor) -> Tensor:
        """From (height, width, 3) uint8 RGB, with sides that are multiples of 14, to (patches, 384), row by row."""
        photo = (pixels.float() / 255 - torch.tensor(_MEAN)) / torch.tensor(_DEVIATION)
        patches = self.embeddings.patch_embeddings.projection(photo.permute(2, 0, 1)[None])
        positions = self.embeddings.position_embeddings[0]
        grid = positions[1:].T.reshape(1, _WIDTH, _TRAINED_SIDE, _TRAINED_SIDE)
        patches = patches + functional.interpolate(grid, size=patches.shape[2:], mode="bicubic")
        states = torch.cat([self.embeddings.cls_token[0] + positions[:1], patches[0].flatten(1).T])
        return self.layernorm(self.encoder.layer(states)[1:])
