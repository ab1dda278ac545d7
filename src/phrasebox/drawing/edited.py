"""A photo at its full size, with what was found cut out of it or blurred."""

import math
from collections.abc import Iterable, Iterator

from PIL import Image, ImageChops, ImageFilter

from phrasebox.errors import PhraseboxError
from phrasebox.progress import log
from phrasebox.values.grounding import Grounding, ScoredBox, instances_in
from phrasebox.values.masks import PixelBox
from phrasebox.values.photo import Photo

# A blurred thing keeps this many patches of colour along its shorter side, whatever its size: too few for a face.
_PATCHES = 3
_MARGIN = 0.03
"""As a share of the thing's shorter side. A mask may miss a thing's rim, which a blur has to cover too."""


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
        yield piece


def blur_results(photo: Photo, results: Iterable[Grounding]) -> Image.Image:
    """It warns of a photo with nothing to blur, which would otherwise pass for one that is safe to show."""
    image, instances = photo.decode(), [one for result in results for one in instances_in(result)]
    if not instances:
        log.warning(f"{photo.name}: nothing was found, so nothing is blurred")
    _blur(image, instances)
    return image


def _blur(photo: Image.Image, instances: Iterable[ScoredBox]) -> None:
    """Each one's mask, or its box where the mask is missing or empty."""
    for instance in instances:
        mask = instance.compact_mask if instance.compact_mask and instance.compact_mask.area else None
        left, top, right, bottom = mask.extent if mask else instance.box
        side = max(min(right - left, bottom - top), _PATCHES)
        margin = math.ceil(_MARGIN * side) if mask else 0
        area = _within(photo, left - 2 * margin, top - 2 * margin, right + 2 * margin, bottom + 2 * margin)
        if area[0] < area[2] and area[1] < area[3]:
            piece = photo.crop(area)
            patches = (math.ceil(_PATCHES * piece.width / side), math.ceil(_PATCHES * piece.height / side))
            blurred = piece.resize(patches, Image.Resampling.BOX).resize(piece.size, Image.Resampling.BICUBIC)
            photo.paste(blurred, area, _widened(Image.fromarray(mask.window(area)), margin) if mask else None)


def _within(photo: Image.Image, left: float, top: float, right: float, bottom: float) -> PixelBox:
    return max(int(left), 0), max(int(top), 0), min(math.ceil(right), photo.width), min(math.ceil(bottom), photo.height)


def _widened(mask: Image.Image, margin: int) -> Image.Image:
    """Opaque on all of the mask, and fading out around it."""
    solid = mask.convert("L")
    return ImageChops.lighter(solid, solid.filter(ImageFilter.BoxBlur(2 * margin)).point(lambda value: 4 * value))
