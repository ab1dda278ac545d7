"""Search by example: the cosine similarity of each stored region to its nearest example.

The head that matches examples in `detect` will not do here, since it needs pixels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.encoders.owlvit_spec import TEXT_WIDTH
from phrasebox.encoders.regions import Regions, regions_of
from phrasebox.encoders.source import RegionSource
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.scorer import MIN_SCORE, Scorer
from phrasebox.values.boxes import iou
from phrasebox.values.classes import ExampleBox
from phrasebox.values.instances import Instances
from phrasebox.values.nms import soft_nms
from phrasebox.values.photo import Photo
from phrasebox.values.probability import Platt
from phrasebox.values.query import Entity
from phrasebox.values.scene import Scene

# From a cosine, on COCO's classes. It gives a half at 0.66, and F1 is then best near the usual threshold.
_SAME_CLASS = Platt(12, -7.92)
_FITTING = 0.8  # Of the best IoU with an example's box: the regions that may stand for it.
Encode = Callable[[Photo | Scene], Scene]


@dataclass(frozen=True)
class NearestExampleScorer(Scorer):
    like: np.ndarray
    """(N, E): the examples' embeddings, from `embeddings_of`."""
    unlike: np.ndarray
    """The counter-examples'. A region that is nearer to one of them counts as unlike."""
    min_score: float
    scene: Scene

    def instances(self, entities: Sequence[Entity]) -> list[Instances]:
        return [nearest_instances(regions_of(self.scene), self.like, self.unlike, self.min_score)] * len(entities)


def nearest_instances(
    regions: Regions, like: np.ndarray, unlike: np.ndarray, min_score: float = MIN_SCORE
) -> Instances:
    embeddings = regions.matcher().embeddings.astype(np.float32)
    like, unlike = ((embeddings @ vectors.T).max(axis=1, initial=0) for vectors in (like, unlike))
    return soft_nms(regions.scored(_SAME_CLASS.probabilities(like * (like > unlike))), min_score)


def embeddings_of(examples: Sequence[ExampleBox], source: RegionSource, encode: Encode) -> np.ndarray:
    """(len(examples), E). Of the regions that fit a box, the one that is most like a thing stands for it."""
    sources = {example.photo.digest: example.source for example in examples}
    scenes, vectors = {digest: encode(photo) for digest, photo in sources.items()}, []
    for example in examples:
        scene = scenes[example.photo.digest]
        regions, overlaps = regions_of(scene), iou(np.array(example.box_xyxy), scene.region_boxes)
        objectness = ZeroShotScorer(source, regions).logits("object")
        best = np.where(overlaps >= _FITTING * overlaps.max(), objectness, -np.inf).argmax()
        vectors.append(regions.matcher().embeddings[best])
    return np.reshape(vectors, (-1, TEXT_WIDTH)).astype(np.float32)
