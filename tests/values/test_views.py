"""The geometry of views, and the fusion of what they find."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from phrasebox.encoders.views import closer_tiles, crop_around, crops_around, fine_tiles, image_of, whole_and_strips
from phrasebox.values.instances import Instances
from phrasebox.values.views import MIRROR, WHOLE, View, fuse

LEFT, RIGHT = View((0, 0, 60, 100)), View((40, 0, 100, 100))
SIDES = st.integers(1, 30_000)


@pytest.mark.parametrize(
    "view", [WHOLE, MIRROR, RIGHT, View((0, -25, 100, 125)), View((20, 10, 70, 60), is_mirrored=True)]
)
def test_a_box_in_a_views_pixels_leads_back_to_its_place_in_the_photo(view):
    photo = Image.new("RGB", (200, 100))
    photo.paste("white", (100, 20, 120, 50))
    image = image_of(view, photo)
    in_view = np.array([image.point(lambda level: level > 191).getbbox()]) / (image.size * 2)
    np.testing.assert_allclose(view.to_photo(in_view), [[0.5, 0.2, 0.6, 0.5]], atol=0.004)
    np.testing.assert_allclose(view.from_photo(view.to_photo(in_view)), in_view, atol=1e-6)


@given(SIDES, SIDES)
def test_tiles_cover_any_photo_and_are_closer_than_it(width, height):
    for tiles in (fine_tiles(width, height), closer_tiles(width, height), whole_and_strips(width, height)[1:]):
        covered = np.zeros((100, 100), bool)
        for left, top, right, bottom in (tile.window_percent for tile in tiles):
            covered[max(top, 0) : bottom, max(left, 0) : right] = True
        assert len(tiles) <= 25 and WHOLE not in tiles and (covered.all() or not tiles)
    assert len(fine_tiles(width, height)) >= 2


@pytest.mark.parametrize(("size", "count"), [((640, 480), 0), ((1920, 1080), 0), ((1500, 500), 7), ((480, 2560), 11)])
def test_only_a_long_photo_has_strips_and_they_have_a_usual_shape(size, count):
    strips = whole_and_strips(*size)[1:]
    assert len(strips) == count
    assert all(max(shape := strip.sides * size) / min(shape) < 1.5 for strip in strips)


@given(SIDES, SIDES)
def test_every_view_of_any_photo_has_pixels(width, height):
    image = Image.new("RGB", (width, min(height, 3)))
    assert all(min(image_of(view, image).size) for view in (*whole_and_strips(*image.size), *fine_tiles(*image.size)))


def test_crops_go_to_the_small_things():
    things = Instances.of([[0.1, 0.1, 0.15, 0.15], [0.8, 0.7, 0.85, 0.75], [0.3, 0.3, 0.55, 0.55]], [0.2, 0.6, 1])
    held = [crop.holds(things.boxes_xyxy).tolist() for crop in crops_around(things, 3)]
    assert held == [[False, True, False], [True, False, False]]
    assert crop_around(things.boxes_xyxy[1], 400, 300, margin=2, least=0.3).holds(things.boxes_xyxy)[1]


def test_views_that_agree_give_the_mean_and_one_that_misses_a_thing_counts_as_zero():
    box = np.array([[0.1, 0.3, 0.3, 0.5]])
    shifted = MIRROR.from_photo(box + 0.01)
    both = fuse([WHOLE, MIRROR], [Instances.of(box, [0.9]), Instances.of(shifted, [0.3])])
    np.testing.assert_allclose([*both.scores, *both.boxes_xyxy[0]], [0.6, *box[0] + 0.0025], atol=1e-5)
    assert fuse([WHOLE, MIRROR], [Instances.of(box, [0.9]), Instances.of([])]).scores == pytest.approx([0.45])


def test_a_tile_says_nothing_of_a_thing_that_it_cuts():
    car, pieces = [0.2, 0.2, 0.9, 0.8], [[[0.33, 0.2, 1, 0.8]], [[0, 0.2, 0.83, 0.8]]]
    fused = fuse([WHOLE, LEFT, RIGHT], [Instances.of(car, [0.8]), *(Instances.of(one, [0.99]) for one in pieces)])
    np.testing.assert_allclose([*fused.scores, *fused.boxes_xyxy.ravel()], [0.8, *car])


@pytest.mark.parametrize(("left", "score"), [(0.415, 0.1212), (0.44, 0.2688), (0.48, 0.4237), (0.55, 0.4237)])
def test_a_tile_counts_for_less_the_nearer_a_box_comes_to_its_cut(left, score):
    """For this size the whole weighs 0.716 and the tile 0.526: of that 3/16, half, and from 0.08 off the cut, all."""
    box = np.array([[left, 0.1, left + 0.4, 0.89]])
    fused = fuse([WHOLE, RIGHT], [Instances.of([]), Instances.of(RIGHT.from_photo(box), [1])])
    assert fused.scores == pytest.approx([score], abs=1e-3)


def test_two_views_that_box_a_thing_differently_give_one_instance():
    tight, loose = [0.2, 0.2, 0.5, 0.5], [0.2, 0.2, 0.7, 0.5]
    fused = fuse([WHOLE, MIRROR], [Instances.of(tight, [0.9]), Instances.of(MIRROR.from_photo(np.array(loose)), [0.8])])
    assert fused.scores == pytest.approx([0.45, 0.4 * (1 - 0.6)])


def test_the_closer_view_decides_on_a_tiny_thing():
    tile, box = View((0, 0, 25, 25)), np.array([[0.1, 0.1, 0.11, 0.11]])
    fused = fuse([WHOLE, tile], [Instances.of([]), Instances.of(tile.from_photo(box), [1])])
    assert fused.scores == pytest.approx([0.8], abs=0.01)
