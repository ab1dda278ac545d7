"""A photo at its full size, with what was found cut out of it or blurred."""

import math
from collections.abc import Iterable, Iterator

from PIL import Image

from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.values.boxes import Box
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox
from phrasebox.values.photo import Photo, with_colours_of

_COVER = (64, 64, 64)
# margin = max(3 px, the photo's shorter side / 350) + 0.03 × the box's shorter side. Box errors grow with both.
_LEAST_PIXELS, _PHOTO_SHARE = 3, 1 / 350
_BOX_SHARE = 0.03


def cut_outs(photo: Image.Image, instances: Iterable[ScoredBox]) -> Iterator[Image.Image]:
    """For each, the RGBA pixels in the box around its mask. An empty mask gives one clear pixel."""
    for instance in instances:
        if (mask := instance.compact_mask) is None:
            raise PhraseboxError("cut-outs need masks: ask for them with masks=True, or --masks")
        piece = Image.new("RGBA", (1, 1))
        if mask.area:
            # Clear pixels keep no colour, or the file would still hold what was cut away.
            extent = mask.extent
            shown = photo.crop(extent).convert("RGBA")
            piece = Image.composite(shown, Image.new("RGBA", shown.size), Image.fromarray(mask.window(extent)))
        yield with_colours_of(photo, piece)


def blur_results(photo: Photo, results: Iterable[Grounding], crowds: Iterable[ScoredBox] = ()) -> Image.Image:
    """It warns of a photo with nothing to blur, which would otherwise pass for one that is safe to show."""
    boxes_xyxy = [box for result in results for phrase in result.phrases for box in _boxes_of(phrase)]
    boxes_xyxy += [crowd.box for crowd in crowds]
    if not boxes_xyxy:
        log.warning(f"{photo.name}: nothing was found, so nothing is blurred")
    return cover(photo.decode(), boxes_xyxy)


def cover(image: Image.Image, boxes_xyxy: Iterable[Box]) -> Image.Image:
    """Paints each box and a margin flat grey. A true blur or a mosaic keeps enough to match a plate against."""
    pixels = max(_LEAST_PIXELS, _PHOTO_SHARE * min(image.size))
    for left, top, right, bottom in boxes_xyxy:
        margin = pixels + _BOX_SHARE * min(right - left, bottom - top)
        corners = (
            math.floor(left - margin),
            math.floor(top - margin),
            math.ceil(right + margin),
            math.ceil(bottom + margin),
        )
        image.paste(_COVER, corners)
    return image


def _boxes_of(phrase: Phrase) -> list[Box]:
    """A caption's one instance may be just a part of the group in its `box`."""
    is_one = phrase.class_id is None and len(phrase.instances) < 2
    return [one.box for one in phrase.instances] + ([phrase.box] if phrase.box and is_one else [])
