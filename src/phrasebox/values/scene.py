"""What the vision stage makes of a photo, before any text is seen."""

from dataclasses import dataclass, field, fields

import numpy as np

from phrasebox.values.photo import Photo


@dataclass(frozen=True, eq=False)
class Regions:
    """R regions of a photo, and the feature map under them. The arrays are read-only."""

    boxes_xyxy: np.ndarray
    """(R, 4) float32, as fractions of the photo's width and height."""
    feature_map: np.ndarray
    """(rows, columns, C) float16, stretched over the whole photo."""
    embeddings: np.ndarray
    """(R, E) float16 unit vectors in the detector's text space. E is 0 for a detector that reads no text."""
    logit_shift: np.ndarray
    """(R,) float32."""
    logit_scale: np.ndarray
    """(R,) float32."""

    def __post_init__(self) -> None:
        for array in self.arrays().values():
            array.flags.writeable = False

    def arrays(self) -> dict[str, np.ndarray]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def logits(self, queries: np.ndarray) -> np.ndarray:
        """The detector's own (Q, R) logits for (Q, E) queries."""
        # Not a BLAS product: its threads would go on spinning against ONNX Runtime's.
        return self.logits_of(np.einsum("qe,re->qr", queries, self.embeddings.astype(np.float32)))

    def logits_of(self, cosines: np.ndarray) -> np.ndarray:
        return (cosines + self.logit_shift) * self.logit_scale


@dataclass(frozen=True, eq=False)
class Scene:
    """An encoded photo, from `Model.encode`. Any number of captions can be grounded in it."""

    encoder: str
    """Names the encoder and its settings."""
    _photo: Photo = field(repr=False)
    _regions: Regions = field(repr=False)

    @property
    def width(self) -> int:
        return self._photo.width

    @property
    def height(self) -> int:
        return self._photo.height
