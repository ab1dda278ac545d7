"""Search by example: how like each stored region is to the regions of the example boxes.

The head that `detect` learns from examples will not do here. It needs pixels, and it has seen only the examples' own
photos as background, so in a whole collection it takes many strange things for its class.
"""

from collections.abc import Sequence

import numpy as np

from phrasebox.grounders.distinct import distinct_instances
from phrasebox.grounders.grounder import sigmoid
from phrasebox.grounders.taught.pooling import unit
from phrasebox.model import Model, pipeline_of
from phrasebox.search.blocks import Block
from phrasebox.search.entries import StoredRegions
from phrasebox.search.targets import CLASS_SHORTLIST, Outlook, size_of
from phrasebox.values.boxes import as_box, enclosing, iou
from phrasebox.values.classes import ObjectClass, examples_of
from phrasebox.values.examples import ExampleBox
from phrasebox.values.grounding import Grounding, Phrase, as_scored_boxes
from phrasebox.values.scene import regions_of
from phrasebox.vision.text_tower import TEXT_WIDTH

# From a cosine to the odds that a photo has such a thing, on COCO's classes. F1 is then best near the usual threshold.
_STEEPNESS, _EVEN_COSINE = 12, 0.66
_FITTING = 0.8  # Of the best IoU with an example's box: the regions that may stand for it.


class ExampleTarget:
    shortlist = CLASS_SHORTLIST

    def __init__(self, kind: ObjectClass, model: Model) -> None:
        self._kind, self._pipeline = kind, pipeline_of(model)
        self._like, self._unlike = (_embeddings(examples, model) for examples in examples_of(kind))
        self.threshold = self._pipeline.class_finder.threshold(kind, None)

    def outlook(self, block: Block) -> Outlook:
        return Outlook(block.best_products(unit(self._like.mean(axis=0))), np.full(len(block.ids), np.inf))

    def logit(self, entry: np.ndarray, bar: float) -> float:
        return float(self._logits(StoredRegions.of(entry)).max())

    def grounding(self, entry: np.ndarray, score: float) -> Grounding:
        """Every hit shows its best instance, even under the threshold."""
        regions, name = StoredRegions.of(entry), self._kind.name
        things = distinct_instances(regions.scored(sigmoid(self._logits(regions))), self._pipeline.rules)
        things = things[things.scores >= min(self.threshold, things.scores.max())].scaled(*size_of(entry))
        box, instances = as_box(enclosing(things.boxes_xyxy)), as_scored_boxes(things)
        phrase = Phrase(name, (0, len(name)), "other", score, score, box, instances, class_id=self._kind.id)
        return Grounding(self._pipeline.name, *size_of(entry), name, 0, (phrase,), ())

    def _logits(self, regions: StoredRegions) -> np.ndarray:
        """(R,). A region that is nearer to a counter-example counts as unlike."""
        embeddings = regions.matcher().embeddings.astype(np.float32)
        like, unlike = ((embeddings @ vectors.T).max(axis=1, initial=0) for vectors in (self._like, self._unlike))
        return _STEEPNESS * (like * (like > unlike) - _EVEN_COSINE)


def _embeddings(examples: Sequence[ExampleBox], model: Model) -> np.ndarray:
    """(len(examples), 512). Of the regions that fit a box, the one that is most like a thing stands for it."""
    vectors, scenes = [], {}
    for example in examples:
        if example.photo.digest not in scenes:
            scenes[example.photo.digest] = model.encode(example.source)
        scene = scenes[example.photo.digest]
        regions, overlaps = regions_of(scene), iou(np.array(example.box_xyxy), scene.region_boxes)
        thing_logits = pipeline_of(model).decoder.evidence(regions).noun_logits.max(axis=0)
        best = np.where(overlaps >= _FITTING * overlaps.max(), thing_logits, -np.inf).argmax()
        vectors.append(regions.matcher().embeddings[best])
    return np.reshape(vectors, (-1, TEXT_WIDTH)).astype(np.float32)
