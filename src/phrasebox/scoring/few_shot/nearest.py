"""Search by example: the cosine similarity of each stored region to its nearest example.

The head that `detect` learns from examples will not do here. It needs pixels, and it has seen only the examples' own
photos as background, so in a whole collection it takes many strange things for its class.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from phrasebox.encoders.owlvit_spec import TEXT_WIDTH
from phrasebox.encoders.regions import Regions, regions_of
from phrasebox.encoders.source import RegionSource
from phrasebox.scoring.few_shot.features import unit
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.scorer import Scorer
from phrasebox.values.boxes import iou
from phrasebox.values.classes import ObjectClass, examples_of
from phrasebox.values.examples import ExampleBox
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


class Exemplars:
    """The embeddings of one class's examples and counter-examples."""

    def __init__(self, category: ObjectClass, source: RegionSource, encode: Encode, min_score: float) -> None:
        self.like, self.unlike = (_embeddings(examples, source, encode) for examples in examples_of(category))
        self.mean, self.min_score = unit(self.like.mean(axis=0)), min_score

    def scorer(self, scene: Scene) -> Scorer:
        return _NearestScorer(self, regions_of(scene))


@dataclass(frozen=True)
class _NearestScorer(Scorer):
    exemplars: Exemplars
    regions: Regions

    def instances(self, entities: Sequence[Entity]) -> list[Instances]:
        """A region that is nearer to a counter-example counts as unlike."""
        embeddings, shown = self.regions.matcher().embeddings.astype(np.float32), self.exemplars
        like, unlike = ((embeddings @ vectors.T).max(axis=1, initial=0) for vectors in (shown.like, shown.unlike))
        found = self.regions.scored(_SAME_CLASS.probabilities(like * (like > unlike)))
        return [soft_nms(found, shown.min_score)] * len(entities)


def _embeddings(examples: Sequence[ExampleBox], source: RegionSource, encode: Encode) -> np.ndarray:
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
