"""SAM 2.1 for box prompts, at any input size: transformers' own layers, on flat lists of tokens.

A cell is 16 × 16 pixels of the input. The tower's three maps are all kept by cell, so that the decoder can be given
just the cells around a box.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from phrasebox.networks.pretrained import HubLayers, _FusedAttention, attend

# The first four blocks attend inside squares of 32 pixels, so their tokens stay in the order of those squares.
_LOCAL_BLOCKS = 4


class SamImageTower(HubLayers):
    """Hiera, and the neck that turns its stages into the mask decoder's inputs."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Encode (16 h, 16 w, 3) uint8 RGB pixels, where h and w are even.

        Returns float16 maps with strides of 16, 8 and 4 pixels: (h, w, 256), (h, w, 4 × 64) and (h, w, 16 × 32).
        """
        backbone, decoder = self.hub.vision_encoder.backbone, self.hub.mask_decoder
        rows, columns = pixels.shape[0] // 32, pixels.shape[1] // 32
        states, side, stages = _windows(self._embed(pixels), 8), 8, []
        for number, block in enumerate(backbone.blocks[:_LOCAL_BLOCKS]):
            states, side = _local_block(block, states, side), side // 2 if block.query_stride else side
            if number in backbone.stage_ends:
                stages.append(states)
        grid = _grid(states, side, rows, columns)
        for number, block in enumerate(backbone.blocks[_LOCAL_BLOCKS:], _LOCAL_BLOCKS):
            grid = _grid_block(block, grid)
            if number in backbone.stage_ends:
                stages.append(grid)

        top, lateral, medium_neck, fine_neck = self.hub.vision_encoder.neck.convs
        above = _pointwise(stages[3], top).repeat_interleave(2, 0).repeat_interleave(2, 1)
        no_prompt = self.hub.no_memory_embedding[0] + self.hub.prompt_encoder.no_mask_embed.weight
        coarse = _pointwise(stages[2], lateral) + above + no_prompt
        medium = _pointwise(stages[1], medium_neck, decoder.conv_s1)
        fine = _pointwise(stages[0], fine_neck, decoder.conv_s0)
        # Each axis of a square is halved two or three times: into cells, and then as the decoder doubles a cell.
        medium = medium.half().reshape(rows, columns, 2, 2, 2, 2, 64).permute(0, 2, 1, 4, 3, 5, 6)
        fine = fine.half().reshape(rows, columns, 2, 2, 2, 2, 2, 2, 32).permute(0, 2, 1, 5, 3, 6, 4, 7, 8)
        return coarse.half(), medium.reshape(2 * rows, 2 * columns, 256), fine.reshape(2 * rows, 2 * columns, 512)

    def _embed(self, pixels: Tensor) -> Tensor:
        backbone = self.hub.vision_encoder.backbone
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None] * 255
        grid = backbone.patch_embed(((pixels.permute(2, 0, 1).float() - mean) / deviation)[None]).squeeze(0)
        height, width = grid.shape[0], grid.shape[1]
        # Stretching the 7 × 7 position embeddings is a product with a matrix for each axis, and is faster as one.
        down, across = (
            functional.interpolate(torch.eye(7)[None, None], (length, 7), mode="bicubic")[0, 0]
            for length in (height, width)
        )
        positions = across @ (down @ backbone.pos_embed[0].permute(1, 2, 0).flatten(1)).reshape(height, 7, -1)
        tiled = backbone.pos_embed_window[0].permute(1, 2, 0)[:, None]
        return ((grid + positions).reshape(-1, 8, width // 8, 8, 96) + tiled).reshape(height, width, 96)


def _local_block(block: Any, states: Tensor, side: int) -> Tensor:
    """On (T, D) tokens in the order of their windows."""
    normed = block.layer_norm1(states)
    if block.query_stride:
        states = _pooled(block.proj(normed), side, block.dim_out)
    return _with_mlp(block, states + _attend_in_windows(block, normed, side))


def _grid_block(block: Any, grid: Tensor) -> Tensor:
    """On an (h, w, D) grid, which is padded to whole windows."""
    height, width, side = grid.shape[0], grid.shape[1], block.window_size
    states = grid.reshape(-1, block.dim)
    normed = block.layer_norm1(states)
    if side:
        rows, columns = (height + side - 1) // side, (width + side - 1) // side
        padding = (0, 0, 0, columns * side - width, 0, rows * side - height)
        windows = _windows(functional.pad(normed.reshape(height, width, block.dim), padding), side)
        mixed = _attend_in_windows(block, windows, side)
        if block.query_stride:
            states = block.proj(normed).reshape(-1, 2, width // 2, 2, block.dim_out)
            states, height, width, side = _largest_of_four(states, block.dim_out), height // 2, width // 2, side // 2
        mixed = _grid(mixed, side, rows, columns)[:height, :width].reshape(-1, block.dim_out)
    else:
        query, key, value = block.attn.qkv(normed)[None].split(block.dim_out, -1)
        mixed = block.attn.proj(_FusedAttention.apply(query, key, value, block.attn.num_attention_heads, None)[0])
    return _with_mlp(block, states + mixed).reshape(height, width, block.dim_out)


def _attend_in_windows(block: Any, normed: Tensor, side: int) -> Tensor:
    width = block.dim_out
    query, key, value = block.attn.qkv(normed).reshape(-1, side * side, 3 * width).split(width, -1)
    if block.query_stride:
        query = _pooled(query, side, width).reshape(-1, side * side // 4, width)
    mixed = _FusedAttention.apply(query, key, value, block.attn.num_attention_heads, None)
    return block.attn.proj(mixed.reshape(-1, width))


def _with_mlp(block: Any, states: Tensor) -> Tensor:
    return states + block.mlp(block.layer_norm2(states))


def _pooled(states: Tensor, side: int, width: int) -> Tensor:
    return _largest_of_four(states.reshape(-1, 2, side // 2, 2, width), width)


def _largest_of_four(squares: Tensor, width: int) -> Tensor:
    """(n, 2, m, 2, D) to (n × m, D)."""
    return squares.amax(1).reshape(-1, 2, width).amax(1)


def _windows(grid: Tensor, side: int) -> Tensor:
    """An (h, w, D) grid as (h × w, D) tokens, window by window."""
    width = int(grid.shape[2])
    return grid.reshape(-1, side, grid.shape[1] // side, side * width).transpose(1, 2).reshape(-1, width)


def _grid(states: Tensor, side: int, rows: Any, columns: Any) -> Tensor:
    """The inverse of `_windows`, for so many rows and columns of windows."""
    return states.reshape(rows, columns, side, -1).transpose(1, 2).reshape(rows * side, columns * side, -1)


def _pointwise(states: Tensor, first: Any, second: Any = None) -> Tensor:
    """One 1 × 1 convolution, or two in a row as a single product."""
    weight, bias = first.weight.flatten(1), first.bias
    if second is not None:
        weight, bias = second.weight.flatten(1) @ weight, second.weight.flatten(1) @ bias + second.bias
    return functional.linear(states, weight, bias)


class SamMaskDecoder(HubLayers):
    """The prompt encoder and the mask decoder, for one box."""

    def forward(self, coarse: Tensor, medium: Tensor, fine: Tensor, centres: Tensor, corners: Tensor) -> Tensor:
        """From (h, w) cells of the tower's maps, their (h, w, 2) centres and the box's (2, 2) corners.

        Places are (x, y) as fractions of the input. Returns the (4 h, 4 w) logits of the first of SAM's four masks,
        which is its answer to a box. The others are for unclear prompts, and measure no better here.
        """
        decoder, prompts = self.hub.mask_decoder, self.hub.prompt_encoder
        asked = _positions(prompts.shared_embedding, corners) + prompts.point_embed.weight[2:]
        outputs = [decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight]
        tokens = torch.cat([*outputs, asked, prompts.not_a_point_embed.weight])
        places = _positions(self.hub.shared_image_embedding, centres.reshape(-1, 2))
        tokens, cells = _two_way(decoder.transformer, tokens, coarse.float().reshape(-1, 256), places)

        cells = _doubled(decoder.upscale_conv1, cells) + medium.float().reshape(-1, 64)
        norm = decoder.upscale_layer_norm
        cells = functional.gelu(functional.layer_norm(cells, (64,), norm.weight, norm.bias, norm.eps))
        cells = functional.gelu(_doubled(decoder.upscale_conv2, cells) + fine.float().reshape(-1, 32))
        logits = decoder.output_hypernetworks_mlps[0](tokens[2:3]) @ cells.T
        height, width = coarse.shape[0], coarse.shape[1]
        return logits.reshape(height, width, 2, 2, 2, 2).permute(0, 2, 4, 1, 3, 5).reshape(4 * height, 4 * width)


def _positions(embedding: Any, places: Tensor) -> Tensor:
    angles = ((2 * places - 1) * (2 * math.pi)) @ embedding.positional_embedding
    return torch.cat([angles.sin(), angles.cos()], -1)


def _two_way(transformer: Any, prompt: Tensor, cells: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    tokens = prompt
    for layer in transformer.layers:
        if layer.skip_first_layer_pe:
            tokens = _attention(layer.self_attn, tokens, tokens, tokens)
        else:
            tokens = tokens + _attention(layer.self_attn, tokens + prompt, tokens + prompt, tokens)
        tokens, placed = layer.layer_norm1(tokens), cells + places
        tokens = layer.layer_norm2(tokens + _attention(layer.cross_attn_token_to_image, tokens + prompt, placed, cells))
        tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
        cells = layer.layer_norm4(cells + _attention(layer.cross_attn_image_to_token, placed, tokens + prompt, tokens))
    tokens = tokens + _attention(transformer.final_attn_token_to_image, tokens + prompt, cells + places, cells)
    return transformer.layer_norm_final_attn(tokens), cells


def _attention(layer: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return layer.o_proj(attend(layer.q_proj(query), layer.k_proj(key), layer.v_proj(value), layer.num_attention_heads))


def _doubled(convolution: Any, states: Tensor) -> Tensor:
    """A transposed convolution whose stride is its size, 2: each of (T, D) tokens becomes four in a row."""
    weight = convolution.weight.permute(0, 2, 3, 1).flatten(1)
    return (states @ weight + convolution.bias.repeat(4)).reshape(-1, convolution.out_channels)
