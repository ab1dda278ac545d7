"""Masks for a result's instances, and for a caller's own boxes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from phrasebox.errors import PhraseboxError
from phrasebox.runtime.memo import once
from phrasebox.runtime.session import Compute
from phrasebox.values.boxes import Box, as_box
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox, box_around, instances_in, with_instances
from phrasebox.values.masks import Mask, stacked
from phrasebox.values.photo import PhotoSource, open_photo
from phrasebox.values.scene import Layers, Scene, layers_of

if TYPE_CHECKING:
    from phrasebox.encoders.sam import Sam

OpenSegmenter = Callable[[], "Sam"]


def segmenter_opener(speed: str, compute: Compute) -> OpenSegmenter:
    """Nothing of SAM's is imported, downloaded or opened before the first mask."""

    @once
    def open_segmenter() -> "Sam":
        from phrasebox.encoders.sam import Sam

        return Sam(speed, compute)

    return open_segmenter


def segment(source: PhotoSource | Scene, boxes: ArrayLike, segmenter: OpenSegmenter) -> np.ndarray:
    """(n, height, width) bool."""
    layers = _layers(source)
    size = layers.pixels().width, layers.pixels().height
    return stacked(_masks(layers, checked_prompts(boxes, *size), segmenter), size)


def with_masks(source: PhotoSource | Scene, result: Grounding, segmenter: OpenSegmenter) -> Grounding:
    """An instance that has a mask keeps it. One whose box holds no pixel gets an empty one."""
    layers = _layers(source)
    photo = layers.pixels()
    if (photo.width, photo.height) != (result.width, result.height):
        raise PhraseboxError(f"{photo.name}: is not of the size {result.width}×{result.height} that the result is for")
    boxes = list(dict.fromkeys(one.box for one in instances_in(result) if not one.compact_mask))
    masks = dict(zip(boxes, _masks(layers, boxes, segmenter), strict=True))

    def masked(one: ScoredBox) -> ScoredBox:
        return one if one.compact_mask else replace(one, compact_mask=masks[one.box])

    return replace(with_instances(result, masked), _photo=photo)


def tightened(result: Grounding, keeps_box: Sequence[bool]) -> Grounding:
    """With each box drawn in to its mask, but for the phrases that keep theirs. An empty mask changes nothing."""

    def tight(one: ScoredBox) -> ScoredBox:
        if not (one.compact_mask and one.compact_mask.area):
            return one
        return replace(one, box=as_box(np.clip(one.compact_mask.extent, one.box[:2] * 2, one.box[2:] * 2)))

    def tight_phrase(phrase: Phrase) -> Phrase:
        instances = tuple(map(tight, phrase.instances))
        return replace(phrase, instances=instances, box=box_around(instances))

    pairs = zip(result.phrases, keeps_box, strict=True)
    return replace(result, phrases=tuple(phrase if keeps else tight_phrase(phrase) for phrase, keeps in pairs))


def _masks(layers: Layers, boxes: list[Box], segmenter: OpenSegmenter) -> list[Mask]:
    return list(segmenter().masks(layers, boxes)) if boxes else []


def _layers(source: PhotoSource | Scene) -> Layers:
    """Masks need no regions, so a plain photo is not encoded for them."""
    return layers_of(source) if isinstance(source, Scene) else Layers(open_photo(source), {})


def checked_prompts(boxes: ArrayLike, width: int, height: int) -> list[Box]:
    """A box may reach over the photo's edge, as many detectors' do, but some of it has to lie on the photo."""
    try:
        boxes_xyxy = np.asarray(boxes, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        boxes_xyxy = np.array(np.nan)
    if boxes_xyxy.shape != (0,) and (boxes_xyxy.shape[1:] != (4,) or not np.isfinite(boxes_xyxy).all()):
        raise PhraseboxError(f"boxes are a list of [left, top, right, bottom] in pixels, not {boxes!r:.80}")
    for left, top, right, bottom in boxes_xyxy:
        named = f"the box [{left:g}, {top:g}, {right:g}, {bottom:g}]"
        if right <= left or bottom <= top:
            raise PhraseboxError(f"{named} has no area: a box is [left, top, right, bottom]")
        if left >= width or top >= height or right <= 0 or bottom <= 0:
            raise PhraseboxError(f"{named} is outside the photo, which is {width}×{height}")
    return list(map(as_box, boxes_xyxy))
