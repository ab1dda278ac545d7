"""The frozen encoders, laid out for speed: transformers' own layers, run on one unpadded sequence at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Mix = Callable[[Tensor, Tensor, Tensor, int], Tensor]
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_WIDTH, _HEADS, _LAYERS, _PATCH = 384, 6, 12, 14
_TRAINED_SIDE = 37  # In patches.


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Multi-head attention over one sequence. The inputs and the result are (T, D)."""
    width = int(query.shape[1])
    query, key, value = (part.reshape(-1, heads, width // heads).transpose(0, 1) for part in (query, key, value))
    logits = (query * (width // heads) ** -0.5) @ key.transpose(1, 2)
    return (logits.softmax(-1) @ value).transpose(0, 1).reshape(-1, width)


def _attend_in_batch(query: Tensor, key: Tensor, value: Tensor, heads: int, lengths: Tensor | None) -> Tensor:
    """The inputs and the result are (B, T, D). `lengths` (B,) counts each sequence's real keys."""
    is_real = None if lengths is None else torch.arange(key.shape[1]) < lengths[:, None, None, None]
    query, key, value = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    return functional.scaled_dot_product_attention(query, key, value, is_real).transpose(1, 2).flatten(2)


class _FusedAttention(torch.autograd.Function):
    """`_attend_in_batch` as one step of ONNX Runtime's, which never stores the weights. It has no gradient."""

    @staticmethod
    def forward(_context: Any, *inputs: Any) -> Tensor:
        return _attend_in_batch(*inputs)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int, lengths: Any) -> Any:
        inputs = [query, key, value]
        if lengths is not None:
            no_bias = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
            inputs += [no_bias, lengths]
        return graph.op("com.microsoft::MultiHeadAttention", *inputs, num_heads_i=heads).setType(query.type())


class _FusedGelu(torch.autograd.Function):
    """GELU's tanh approximation as one step of ONNX Runtime's, where the exporter would write nine."""

    @staticmethod
    def forward(_context: Any, states: Tensor) -> Tensor:
        return functional.gelu(states, approximate="tanh")

    @staticmethod
    def symbolic(graph: Any, states: Any) -> Any:
        return graph.op("com.microsoft::FastGelu", states).setType(states.type())


def _attention(query: Tensor, key: Tensor, value: Tensor, heads: int, lengths: Tensor | None = None) -> Tensor:
    return (_FusedAttention.apply if torch.jit.is_tracing() else _attend_in_batch)(query, key, value, heads, lengths)


def attend_fused(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    return _attention(query[None], key[None], value[None], heads).squeeze(0)


def _attend_along(paths: Tensor, lengths: Tensor, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Each token attends to the tokens in its row of `paths`, so other queries cannot change its rounding."""
    return _attention(query[:, None], key[paths], value[paths], heads, lengths).squeeze(1)


def _attend_by_text(
    rows: Tensor, lengths: Tensor, places: Tensor, query: Tensor, key: Tensor, value: Tensor, heads: int
) -> Tensor:
    """Each token attends to those of its own text, which are a row of `rows`."""
    return _attention(query[rows], key[rows], value[rows], heads, lengths).flatten(0, 1)[places]


def clip_layers(layers: nn.ModuleList, states: Tensor, mix: Mix) -> Tensor:
    layer: Any
    for layer in layers:
        attention = layer.self_attn
        normed = layer.layer_norm1(states)
        query, key, value = attention.q_proj(normed), attention.k_proj(normed), attention.v_proj(normed)
        states = states + attention.out_proj(mix(query, key, value, attention.num_heads))
        mlp = layer.mlp
        is_fused = torch.jit.is_tracing() and mlp.config.hidden_act == "gelu_pytorch_tanh"
        states = states + mlp.fc2(
            (_FusedGelu.apply if is_fused else mlp.activation_fn)(mlp.fc1(layer.layer_norm2(states)))
        )
    return states


class HubLayers(nn.Module):
    """A forward pass of our own over the layers of `hub`, a model of transformers."""

    def __init__(self, hub: Any) -> None:
        super().__init__()
        self.hub = hub


class OwlImageTower(HubLayers):
    """OWL-ViT's image encoder with its box and class heads, for any of the cells of its 24 × 24 canvas."""

    def forward(self, patches: Tensor, cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Encode (R, 3, 32, 32) uint8 RGB patches, which lie in the (R,) cells, counted row by row.

        Returns features (R, 768), boxes_cxcywh (R, 4) as fractions of the canvas, unit embeddings (R, 512), and
        each region's logit shift (R,) and scale (R,).
        """
        vision, head = self.hub.owlvit.vision_model, self.hub.class_head
        states = clip_layers(vision.encoder.layers, vision.pre_layernorm(self._embed(patches, cells)), attend_fused)
        states = vision.post_layernorm(states)
        features = self.hub.layer_norm(states[1:] * states[:1])
        box_bias = self.hub.compute_box_bias(self.hub.num_patches_height, self.hub.num_patches_width)
        boxes_cxcywh = (self.hub.box_head(features) + box_bias[cells]).sigmoid()
        embeddings = functional.normalize(head.dense0(features), dim=-1)
        scale = functional.elu(head.logit_scale(features)) + 1
        return features, boxes_cxcywh, embeddings, head.logit_shift(features).squeeze(1), scale.squeeze(1)

    def _embed(self, patches: Tensor, cells: Tensor) -> Tensor:
        embeddings = self.hub.owlvit.vision_model.embeddings
        pixels = embeddings.patch_size**2
        mean = torch.tensor([0.48145466, 0.4578275, 0.40821073]).repeat_interleave(pixels) * 255
        deviation = torch.tensor([0.26862954, 0.26130258, 0.27577711]).repeat_interleave(pixels) * 255
        # A convolution whose stride is its size is a matrix product, and runs faster as one.
        weight, positions = embeddings.patch_embedding.weight.flatten(1), embeddings.position_embedding.weight
        tokens = functional.linear((patches.flatten(1).float() - mean) / deviation, weight) + positions[cells + 1]
        return torch.cat([embeddings.class_embedding + positions[:1], tokens])


class OwlTextTower(HubLayers):
    """OWL-ViT's text encoder over many queries packed into one sequence."""

    def forward(self, tokens: Tensor, positions: Tensor, paths: Tensor, ends: Tensor) -> Tensor:
        """`paths` (T, L) lists the tokens of each token's query up to itself, then padding.

        Returns the (Q, 512) unit embeddings at `ends`, the last token of each query.
        """
        text = self.hub.owlvit.text_model
        states = text.embeddings.token_embedding(tokens) + text.embeddings.position_embedding(positions)
        states = clip_layers(text.encoder.layers, states, partial(_attend_along, paths, (positions + 1).int()))
        states = text.final_layer_norm(states[ends])
        return functional.normalize(self.hub.owlvit.text_projection(states), dim=-1)


class SiglipImageTower(HubLayers):
    """Up to the pooling head's attention, which `SiglipPooling` finishes for any part of the photo."""

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """From (196, 3, 16, 16) uint8 RGB patches, row by row, to attention logits (196, 12) and values (196, 768)."""
        vision = self.hub.vision_model
        embed, attention = vision.embeddings.patch_embedding, vision.head.attention
        states = functional.linear(patches.flatten(1).float() / 127.5 - 1, embed.weight.flatten(1), embed.bias)
        states = states + vision.embeddings.position_embedding.weight
        states = vision.post_layernorm(clip_layers(vision.encoder.layers, states, attend_fused))
        projections = zip(attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3), strict=True)
        query, keys, values = (
            functional.linear(given, *projection)
            for given, projection in zip((vision.head.probe[0], states, states), projections, strict=True)
        )
        logits = (query * keys).reshape(-1, attention.num_heads, attention.head_dim).sum(2) * attention.head_dim**-0.5
        return logits, values


class SiglipPooling(HubLayers):
    def forward(self, logits: Tensor, values: Tensor, coverage: Tensor) -> Tensor:
        """(B, 768) unit embeddings. Each attends to the patches in proportion to its row of `coverage` (B, 196)."""
        head = self.hub.vision_model.head
        heads, width = head.attention.num_heads, head.attention.head_dim
        weights = coverage * logits.T.softmax(1)[:, None]
        pooled = weights @ values.reshape(-1, heads, width).transpose(0, 1) / weights.sum(2, keepdim=True)
        pooled = head.attention.out_proj(pooled.transpose(0, 1).flatten(1))
        return functional.normalize(pooled + head.mlp(head.layernorm(pooled)), dim=-1)


class SiglipTextTower(HubLayers):
    """Without its table of words, which is too large to hold in memory for the few rows that a text needs."""

    def forward(self, words: Tensor, positions: Tensor, rows: Tensor, lengths: Tensor, places: Tensor) -> Tensor:
        """The (B, 768) unit embeddings of B texts, packed into one sequence of (T, 768) rows of that table.

        `rows` (B, L) lists each text's tokens, of which the first `lengths` (B,) are real, and then its last one again.
        `places` (T,) is where each token is in `rows`, counted row by row.
        """
        text = self.hub.text_model
        states = words + text.embeddings.position_embedding(positions)
        states = clip_layers(text.encoder.layers, states, partial(_attend_by_text, rows, lengths.int(), places))
        return functional.normalize(text.head(text.final_layer_norm(states[rows[:, -1]])), dim=-1)


class WordTower(HubLayers):
    """The lower layers of a BERT. In a sentence encoder they keep more syntax than the top layer, and cost less."""

    def __init__(self, hub: Any, layers: int) -> None:
        super().__init__(hub)
        self.layers = layers

    def forward(self, tokens: Tensor) -> Tensor:
        """(T,) word pieces to (T, D) states."""
        embeddings = self.hub.embeddings
        states = embeddings.word_embeddings(tokens) + embeddings.position_embeddings(torch.arange(tokens.shape[0]))
        states = embeddings.LayerNorm(states + embeddings.token_type_embeddings.weight[0])
        for layer in self.hub.encoder.layer[: self.layers]:
            attention = layer.attention.self
            mixed = attend(
                attention.query(states), attention.key(states), attention.value(states), attention.num_attention_heads
            )
            states = layer.attention.output(mixed, states)
            states = layer.output(layer.intermediate(states), states)
        return states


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
    """DINOv2's small image encoder. Its weights have the names that they have in the published checkpoint."""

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
