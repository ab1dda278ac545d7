"""The backbone network (section 4.1): features of objects, of pairs of objects, of phrases and of relations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from phrasebox.language.word_states import WORD_WIDTH
from phrasebox.networks.context_graph.geometry import bin_centres, enclosing, roi_average
from phrasebox.networks.context_graph.settings import Architecture
from phrasebox.networks.layers import BiGru, mlp


def per_photo(values: Tensor, counts: Sequence[int]) -> Sequence[Tensor]:
    """Split rows by photo. One photo's count is never read, so that an exported graph takes any."""
    return [values] if len(counts) == 1 else values.split(list(counts))


def pool(maps: Sequence[Tensor], boxes_xyxy: Tensor, counts: Sequence[int], resolution: int) -> Tensor:
    parts = zip(maps, per_photo(boxes_xyxy, counts), strict=True)
    return torch.cat([roi_average(feature_map, boxes, resolution) for feature_map, boxes in parts])


class ObjectEncoder(nn.Module):
    """Eq. 1. The first layer of F_vf is linear, so it is applied to the map once, before any box is pooled."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.resolution = architecture.roi_resolution
        self.project = nn.Linear(architecture.map_width, architecture.width)
        self.spatial = mlp(2 * self.resolution, architecture.spatial_width, architecture.width)
        self.fuse = nn.Sequential(nn.ReLU(), nn.Linear(architecture.width, architecture.width))
        self.norm = nn.LayerNorm(architecture.width)

    def forward(self, maps: Sequence[Tensor], boxes_xyxy: Tensor, counts: Sequence[int], extra: Tensor) -> Tensor:
        """`maps` are projected already. `extra` is added to each box's (N, M, D) hidden layer."""
        # Supplement 1.1. In a crop of the coordinate map all rows of x are equal, and all columns of y.
        centred = 2 * boxes_xyxy - 1
        crop = [bin_centres(centred[..., axis], centred[..., axis + 2], self.resolution) for axis in (0, 1)]
        hidden = pool(maps, boxes_xyxy, counts, self.resolution) + self.spatial(torch.cat(crop, dim=-1)) + extra
        return self.norm(hidden + self.fuse(hidden))


class PairEncoder(nn.Module):
    """The visual relation feature of section 4.3: the union box's appearance, fused with the pair's geometry."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.resolution, self.mask_resolution = architecture.roi_resolution, architecture.mask_resolution
        width, spatial_width = architecture.edge_width, architecture.spatial_width
        self.project = nn.Linear(architecture.width, width)
        # Supplement 1.2. The layer over the two-channel mask is the sum of one over each channel.
        self.subject_mask = nn.Linear(self.mask_resolution**2, spatial_width)
        self.object_mask = nn.Linear(self.mask_resolution**2, spatial_width, bias=False)
        self.geometry = nn.Linear(spatial_width, width)

    def forward(
        self, maps: Sequence[Tensor], subjects: Tensor, objects: Tensor, counts: Sequence[int], extra: Tensor | float
    ) -> Tensor:
        """The (E, K, 4) boxes at both ends of each edge to (E, K, K, W). `extra` is added to the masks' embedding."""
        unions = enclosing(subjects[:, :, None], objects[:, None])
        appearance = pool([self.project(part) for part in maps], unions.flatten(1, 2), counts, self.resolution)
        layout = self.subject_mask(self._masks(subjects))[:, :, None] + self.object_mask(self._masks(objects))[:, None]
        geometry = self.geometry((layout + extra).relu())
        return geometry + appearance.reshape_as(geometry)

    def _masks(self, boxes_xyxy: Tensor) -> Tensor:
        """Each box's binary mask, resized by area."""
        cells = torch.arange(self.mask_resolution).to(boxes_xyxy)
        left, top, right, bottom = (boxes_xyxy[..., None] * self.mask_resolution - cells).clamp(0, 1).unbind(2)
        return ((bottom - top)[..., None] * (right - left)[..., None, :]).flatten(2)


class SpanEncoder(nn.Module):
    """Eq. 2 and 3: a BiGRU over the words, averaged over each span."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(WORD_WIDTH, width)
        self.context = BiGru(width, width)

    def forward(self, words: Tensor, lengths: Tensor, spans: Tensor | None = None) -> Tensor:
        """`spans` (N, 3) holds each one's row of `words`, start and stop; by default each row. Returns (N, width)."""
        if spans is None:
            spans = torch.stack([torch.arange(lengths.shape[0]).to(lengths), torch.zeros_like(lengths), lengths], dim=1)
        embedded = self.embed(words)
        states = embedded + self.context(embedded, lengths)  # Eq. 2
        positions = torch.arange(words.shape[1]).to(spans)
        inside = ((positions >= spans[:, 1:2]) & (positions < spans[:, 2:3])).to(states)
        return (inside[:, None] @ states.index_select(0, spans[:, 0])).squeeze(1) / inside.sum(1, keepdim=True)  # Eq. 3
