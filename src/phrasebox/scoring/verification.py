"""Checks words against boxes with SigLIP 2, which sees the states, materials and actions that the detector does not."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from phrasebox.encoders.siglip import CAPTION_FITS, ImageTower, SentenceTower
from phrasebox.runtime.folder import Run
from phrasebox.scoring.prompts import words_of
from phrasebox.values.boxes import area
from phrasebox.values.probability import sigmoid
from phrasebox.values.query import Description
from phrasebox.values.scene import Layers

KIND = "verification"
"""The head's name in a model folder."""
_WHOLE_PHOTO_XYXY = np.array([[0.0, 0.0, 1.0, 1.0]])
_NO_BASELINE = "photo"


class Question(IntEnum):
    """The head's outputs."""

    DESCRIPTION = 0
    """Given that a box shows a plate, is that a broken plate?"""
    NOUN = 1
    """Given that the detector takes it for a plate, is it one?"""


@dataclass(frozen=True)
class Siglip:
    images: ImageTower
    sentences: SentenceTower


class Embeddings:
    """Of one scene. The photo is encoded when the first is needed, and each box is pooled once."""

    def __init__(self, siglip: Siglip, layers: Layers) -> None:
        self._siglip, self._layers = siglip, layers
        self._pooled: dict[tuple[float, ...], np.ndarray] = {}

    def head_inputs(self, text: str, baseline: str, boxes_xyxy: np.ndarray) -> dict[str, np.ndarray]:
        texts = self._of_texts([text, baseline or _NO_BASELINE])
        pooled = self.of_boxes(np.vstack([_WHOLE_PHOTO_XYXY, boxes_xyxy]))
        areas = area(boxes_xyxy.clip(0, 1)).astype(np.float32)
        return {"text": texts[:1], "baseline": texts[1:], "boxes": pooled[1:], "photo": pooled[:1], "areas": areas}

    def caption_probability(self, text: str) -> float:
        (photo,), (caption,) = self.of_boxes(_WHOLE_PHOTO_XYXY), self._of_texts([text])
        return float(CAPTION_FITS.probabilities((photo * caption).sum()))

    def _of_texts(self, texts: list[str]) -> np.ndarray:
        """Without an article, a caption and the description of its subject are often one text, embedded once."""
        return self._siglip.sentences.encode([" ".join(words_of(text)) for text in texts])

    def of_boxes(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """(B, 768) unit vectors."""
        keys = list(map(tuple, boxes_xyxy.tolist()))
        if new := [key for key in dict.fromkeys(keys) if key not in self._pooled]:
            patches = self._layers.get(self._siglip.images)
            self._pooled.update(zip(new, self._siglip.images.embed_boxes(patches, np.array(new)), strict=True))
        return np.stack([self._pooled[key] for key in keys])


def probabilities(run: Run, embeddings: Embeddings, description: Description, boxes_xyxy: np.ndarray) -> np.ndarray:
    """(B,): that each box is as the description has it, or is not where it is negated."""
    logits = run(**embeddings.head_inputs(description.text, description.baseline, boxes_xyxy))["logits"]
    logits = logits[:, Question.DESCRIPTION if description.baseline else Question.NOUN]
    return sigmoid(logits if description.wanted else -logits)
