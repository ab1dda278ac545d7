"""The layer that every job starts from: the places in a photo where a thing may be."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from phrasebox.values.boxes import mirrored
from phrasebox.values.instances import Instances
from phrasebox.values.scene import Scene, layers_of


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """A layer without regions."""

    feature_map: np.ndarray
    """(rows, columns, C) float16, stretched over the whole photo."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {"feature_map": self.feature_map}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FeatureMap":
        return cls(arrays["feature_map"])


@dataclass(frozen=True, eq=False)
class TextMatch:
    """What a detector that reads text needs to score each of R regions against any words."""

    embeddings: np.ndarray
    """(R, E) float16 unit vectors in its text space."""
    logit_shift: np.ndarray
    """(R,) float32."""
    logit_scale: np.ndarray
    """(R,) float32."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def logits_of(self, cosines: np.ndarray) -> np.ndarray:
        return (cosines + self.logit_shift) * self.logit_scale


@dataclass(frozen=True, eq=False)
class Regions:
    """R regions of a photo, and the feature map under them. The arrays are read-only.

    What a source does not give is None.
    """

    INPUTS: ClassVar = ("boxes_xyxy", "feature_map", "embeddings", "logit_shift", "logit_scale")
    """The names of `network_inputs`."""

    boxes_xyxy: np.ndarray
    """(R, 4) float32, as fractions of the photo's width and height."""
    feature_map: np.ndarray
    """(rows, columns, C) float16, stretched over the whole photo."""
    cells: np.ndarray | None = None
    """(R,): the cell of the map that describes each region, counted row by row."""
    objectness: np.ndarray | None = None
    """(R,) float32 logits that a region is a thing of any kind."""
    text_match: TextMatch | None = None

    def __post_init__(self) -> None:
        for array in self.arrays().values():
            array.flags.writeable = False

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {name: getattr(self, name) for name in ("boxes_xyxy", "feature_map", "cells", "objectness")}
        given = {name: array for name, array in parts.items() if array is not None}
        return given | (self.text_match.arrays() if self.text_match else {})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Regions":
        text_match = TextMatch(*(arrays[part.name] for part in fields(TextMatch))) if "embeddings" in arrays else None
        return cls(
            arrays["boxes_xyxy"], arrays["feature_map"], arrays.get("cells"), arrays.get("objectness"), text_match
        )

    def __getitem__(self, chosen: slice | np.ndarray) -> "Regions":
        """Some of the regions, over the whole map."""
        arrays = self.arrays()
        return self.from_arrays(
            {name: part if name == "feature_map" else part[chosen] for name, part in arrays.items()}
        )

    def features(self) -> np.ndarray:
        """(R, C): each region's own feature."""
        assert self.cells is not None, "this source describes no region in a cell of its own"
        return self.feature_map.reshape(-1, self.feature_map.shape[2])[self.cells]

    def matcher(self) -> TextMatch:
        assert self.text_match is not None, "this source reads no text"
        return self.text_match

    @cached_property
    def average(self) -> TextMatch:
        """One row: the mean of all the photo's regions, against which a thing stands out. An index stores it."""
        parts = self.matcher().arrays().values()
        return TextMatch(*(part.mean(axis=0, dtype=np.float32, keepdims=True) for part in parts))

    def logits(self, text_vectors: np.ndarray) -> np.ndarray:
        """The detector's (Q, R) logits for (Q, E) vectors of its text space."""
        matcher = self.matcher()
        # Not a BLAS product: its threads would go on spinning against ONNX Runtime's.
        return matcher.logits_of(np.einsum("qe,re->qr", text_vectors, matcher.embeddings.astype(np.float32)))

    def network_inputs(self) -> dict[str, np.ndarray]:
        """Where each region has a cell of the map, the networks take them in the order of the cells."""
        regions = self[np.argsort(self.cells)] if self.cells is not None and (np.diff(self.cells) < 0).any() else self
        text_match = regions.text_match
        if text_match is None:
            assert regions.objectness is not None
            # With no text space, a region's logit for every phrase is its objectness.
            no_embeddings = np.zeros((len(regions.objectness), 0), np.float16)
            text_match = TextMatch(no_embeddings, regions.objectness, np.ones_like(regions.objectness))
        return {"boxes_xyxy": regions.boxes_xyxy, "feature_map": regions.feature_map, **text_match.arrays()}

    def scored(self, scores: np.ndarray) -> Instances:
        """Every region as an instance, with these (R,) scores."""
        return Instances(self.boxes_xyxy, scores, np.arange(len(scores)))

    def mirrored(self) -> "Regions":
        """As they would lie in the photo's mirror image. Their features stay, which spares a second encoding."""
        columns = self.feature_map.shape[1]
        cells = None if self.cells is None else self.cells + columns - 1 - 2 * (self.cells % columns)
        return replace(self, boxes_xyxy=mirrored(self.boxes_xyxy), feature_map=self.feature_map[:, ::-1], cells=cells)


def regions_of(scene: Scene) -> Regions:
    regions = layers_of(scene).known[scene.encoder]
    assert isinstance(regions, Regions)
    return regions
