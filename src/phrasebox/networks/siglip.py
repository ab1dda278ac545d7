"""SigLIP 2's two towers, laid out as the other frozen encoders are."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from phrasebox.networks.pretrained import attend, attend_fused, clip_layers


class SiglipImageTower(nn.Module):
    def __init__(self, hub: Any) -> None:
        super().__init__()
        self.hub = hub

    def forward(self, patches: Tensor) -> Tensor:
        """The (1, 768) unit embedding of a photo's (196, 3, 16, 16) uint8 RGB patches, counted row by row."""
        vision = self.hub.vision_model
        embed, head = vision.embeddings.patch_embedding, vision.head
        states = functional.linear(patches.flatten(1).float() / 127.5 - 1, embed.weight.flatten(1), embed.bias)
        states = states + vision.embeddings.position_embedding.weight
        states = vision.post_layernorm(clip_layers(vision.encoder.layers, states, attend_fused))
        projections = zip(head.attention.in_proj_weight.chunk(3), head.attention.in_proj_bias.chunk(3), strict=True)
        query, key, value = (
            functional.linear(given, *projection)
            for given, projection in zip((head.probe[0], states, states), projections, strict=True)
        )
        pooled = head.attention.out_proj(attend(query, key, value, head.attention.num_heads))
        return functional.normalize(pooled + head.mlp(head.layernorm(pooled)), dim=-1)


class SiglipTextTower(nn.Module):
    """Without its table of words, which is too large to hold in memory for the few rows that a text needs."""

    def __init__(self, hub: Any) -> None:
        super().__init__()
        self.hub = hub

    def forward(self, words: Tensor) -> Tensor:
        """The (1, 768) unit embedding of a text's (64, 768) rows of that table, padding included."""
        text = self.hub.text_model
        states = clip_layers(text.encoder.layers, words + text.embeddings.position_embedding.weight, attend_fused)
        return functional.normalize(text.head(text.final_layer_norm(states[-1:])), dim=-1)
