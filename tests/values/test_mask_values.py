"""Run lengths, polygons and brushes, against worked examples, plain arrays and Label Studio's own code."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from label_studio_sdk.converter import brush

from phrasebox import PhraseboxError
from phrasebox.datasets.studio_shapes import from_brush, to_brush
from phrasebox.values.boxes import around_rotated
from phrasebox.values.masks import Mask, mask_ious, united
from phrasebox.values.outlines import bridged, rings_of

pixel_arrays = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14))
rectangles = st.tuples(st.integers(-8, 35), st.integers(-8, 25), st.integers(1, 20), st.integers(1, 20))


def runs_of(pixels):
    runs = [len(list(run)) for _, run in itertools.groupby([False, *pixels.T.ravel()])]
    return {"size": list(pixels.shape), "counts": [runs[0] - 1, *runs[1:]]}


def test_runs_are_spelled_as_in_coco():
    """40 is 8 with "more" (32), then 1. The fourth and fifth runs are 1 - 2 and 4 - 3. 48 is added to each."""
    pixels = np.repeat([False, True, False, True, False], [40, 2, 3, 1, 4]).reshape(5, 10).T
    assert Mask.of(pixels).to_dict() == {"size": [10, 5], "counts": "X123O1"}
    assert Mask.from_dict({"size": [10, 5], "counts": [40, 1, 0, 1, 3, 1, 4, 0]}) == Mask.of(pixels)


@given(pixel_arrays, st.sampled_from([1, 9]))
def test_runs_area_and_extent_are_those_of_the_pixels(small, scale):
    pixels = small.repeat(scale * 10, 0).repeat(scale, 1)
    mask, (ys, xs) = Mask.of(pixels), np.nonzero(pixels)
    assert Mask.from_dict(runs_of(pixels)) == mask == Mask.from_dict(mask.to_dict())
    assert np.array_equal(mask.array(), pixels) and mask.area == pixels.sum()
    assert mask.extent == ((xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) if len(xs) else (0, 0, 0, 0))


@given(pixel_arrays, st.tuples(*[st.integers(0, 2)] * 4))
def test_a_window_is_placed_in_its_photo(window, margins):
    left, top, right, bottom = margins
    pixels = np.pad(window, [(top, bottom), (left, right)])
    mask = Mask.of_window(window, (left, top), pixels.shape[::-1])
    assert mask == Mask.from_dict(runs_of(pixels))
    assert np.array_equal(mask.window((left, top, mask.width - right, mask.height - bottom)), window)


@given(st.lists(rectangles, max_size=3))
def test_polygons_cover_the_pixels_whose_centres_they_hold(boxes_xywh):
    shapes = [[x, y, x + width, y, x + width, y + height, x, y + height] for x, y, width, height in boxes_xywh]
    expected = np.zeros((30, 40), dtype=bool)
    for x, y, width, height in boxes_xywh:
        expected[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = True
    assert np.array_equal(Mask.of_polygons(shapes, (40, 30)).array(), expected)


@given(pixel_arrays.filter(np.any))
def test_one_polygon_holds_every_part_and_no_hole(pixels):
    assert np.array_equal(Mask.of_polygons([bridged(rings_of(pixels)).ravel()], pixels.shape[::-1]).array(), pixels)


@given(arrays(bool, (5, 6, 7)))
def test_unions_and_overlaps_are_those_of_the_pixels(stack):
    masks = list(map(Mask.of, stack))
    assert united(masks) == Mask.of(stack.any(axis=0))
    shared, either = ((join(stack[:2, None], stack[2:])).sum(axis=(2, 3)) for join in (np.logical_and, np.logical_or))
    assert np.allclose(mask_ious(masks[:2], masks[2:]), shared / np.maximum(either, 1))
    areas = np.maximum(stack[:2].sum(axis=(1, 2)), 1)[:, None]
    assert np.allclose(mask_ious(masks[:2], masks[2:], are_crowds=True), shared / areas)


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


@pytest.mark.parametrize(
    ("polygon", "size"), [([0, 0, 9000, 9000] * 200, (9000, 9000)), ([7e8, 0, 7e8, 1, 7e8 + 1, 1], (200_000_000, 1))]
)
def test_a_polygon_that_would_take_gigabytes_to_draw_is_refused(polygon, size):
    with pytest.raises(PhraseboxError, match="outline is longer"):
        Mask.of_polygons([polygon], size)


def test_runs_that_would_overflow_pycocotools_are_refused():
    with pytest.raises(PhraseboxError, match="not supported"):
        Mask.from_dict({"size": [10_000, 10_000], "counts": [20_000_000] * 3 + [40_000_000]})


@pytest.mark.parametrize("degrees", [0, 30, 90, 135, -20, 270])
def test_the_box_around_a_rotated_one_holds_just_its_corners(degrees):
    corners = (np.array([-60 - 10j, 60 - 10j, 60 + 10j, -60 + 10j]) * np.exp(1j * np.radians(degrees))) + (100 + 100j)
    expected = corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()
    assert around_rotated((40, 90, 160, 110), degrees) == pytest.approx(expected, abs=1e-3)
