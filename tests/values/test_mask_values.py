"""Run lengths, polygons and brushes, against pycocotools, Label Studio's own code and plain arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from label_studio_sdk.converter import brush
from pycocotools import mask as coco_mask

from phrasebox import PhraseboxError
from phrasebox.datasets.brushes import from_brush, to_brush
from phrasebox.values.boxes import around_rotated
from phrasebox.values.masks import Mask, shared_areas, united
from phrasebox.values.outlines import bridged, rings_of

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")
pixel_arrays = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14))
polygons = st.lists(st.tuples(st.floats(-8, 48), st.floats(-8, 38)), min_size=3, max_size=9).map(np.ravel)


def coco_encoded(pixels):
    encoded = coco_mask.encode(np.asfortranarray(pixels, dtype=np.uint8))
    return encoded | {"counts": encoded["counts"].decode()}


def coco_drawn(shapes, width, height):
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects([list(one) for one in shapes], height, width))) > 0


@given(pixel_arrays, st.sampled_from([1, 90]))
def test_runs_are_those_of_pycocotools(small, scale):
    pixels = small.repeat(scale, 0).repeat(scale, 1)
    mask, theirs = Mask.of(pixels), coco_encoded(pixels)
    assert mask.to_dict() == theirs and Mask.from_dict(theirs) == mask
    assert np.array_equal(mask.array(), pixels) and mask.area == pixels.sum()
    left, top, width, height = coco_mask.toBbox(theirs)
    assert mask.extent == (left, top, left + width, top + height)


@given(pixel_arrays, st.tuples(*[st.integers(0, 2)] * 4))
def test_a_window_is_placed_in_its_photo(window, margins):
    left, top, right, bottom = margins
    pixels = np.pad(window, [(top, bottom), (left, right)])
    mask = Mask.of_window(window, (left, top), pixels.shape[::-1])
    assert mask.to_dict() == coco_encoded(pixels)
    assert np.array_equal(mask.window((left, top, mask.width - right, mask.height - bottom)), window)


@given(st.lists(polygons, min_size=1, max_size=3))
def test_polygons_cover_the_pixels_that_pycocotools_gives_them(shapes):
    assert np.array_equal(Mask.of_polygons(shapes, (40, 30)).array(), coco_drawn(shapes, 40, 30))


@given(pixel_arrays.filter(np.any))
def test_one_polygon_holds_every_part_and_no_hole(pixels):
    assert np.array_equal(coco_drawn([bridged(rings_of(pixels)).ravel()], *pixels.shape[::-1]), pixels)


@given(arrays(bool, (5, 6, 7)))
def test_unions_and_overlaps_are_those_of_the_pixels(stack):
    masks = list(map(Mask.of, stack))
    assert united(masks) == Mask.of(stack.any(axis=0))
    assert np.array_equal(shared_areas(masks[:2], masks[2:]), (stack[:2, None] & stack[2:]).sum(axis=(2, 3)))


@given(pixel_arrays)
def test_brushes_are_those_of_label_studio(pixels):
    height, width = pixels.shape
    assert np.array_equal(brush.decode_rle(to_brush(Mask.of(pixels))).reshape(height, width, 4)[..., 3], 255 * pixels)
    assert from_brush(brush.mask2rle(255 * pixels.astype(np.uint8)), (width, height)) == Mask.of(pixels)


def test_a_brush_may_have_long_runs_a_colour_and_a_soft_edge():
    canvas = np.zeros((300, 200, 4), dtype=np.uint8)
    canvas[100:290] = 250, 10, 200, 90
    canvas[101:289, :150, 3] = 255
    mask = from_brush(brush.encode_rle(canvas.ravel()), (200, 300))
    assert (mask.extent, mask.area) == ((0, 101, 150, 289), 150 * 188)
    assert np.array_equal(brush.decode_rle(to_brush(mask)).reshape(300, 200, 4)[..., 3] > 0, canvas[..., 3] == 255)


@pytest.mark.parametrize("counts", ["", "5", "o", "é", " 6", "o" * 40 + "0", [7], [8, -2], [2**62] * 4 + [6]])
def test_runs_that_do_not_fill_the_photo_are_refused(counts):
    with pytest.raises(PhraseboxError, match="a mask's"):
        Mask.from_dict({"size": [2, 3], "counts": counts})


@pytest.mark.parametrize("polygon", [[0, 0, 5, 5, 9], [0, 0, 5, 5, 1e12, 0], [0, 0, 5, 5, np.nan, 0]])
def test_what_is_no_polygon_is_refused(polygon):
    with pytest.raises(PhraseboxError, match="a polygon is"):
        Mask.of_polygons([polygon], (10, 10))


@pytest.mark.parametrize("degrees", [0, 30, 90, 135, -20, 270])
def test_the_box_around_a_rotated_one_holds_just_its_corners(degrees):
    corners = (np.array([-60 - 10j, 60 - 10j, 60 + 10j, -60 + 10j]) * np.exp(1j * np.radians(degrees))) + (100 + 100j)
    expected = corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()
    assert around_rotated((40, 90, 160, 110), degrees) == pytest.approx(expected, abs=1e-3)
