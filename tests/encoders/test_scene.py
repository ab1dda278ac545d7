"""Scenes, their layers, and the store of them on disk."""

import gc
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from phrasebox import Grounding, PhraseboxError
from phrasebox.encoders.regions import Regions, regions_of
from phrasebox.encoders.store import SceneStore
from phrasebox.values.photo import open_photo
from phrasebox.values.scene import layers_of, scene_of, scene_without_pixels
from tests.support.helpers import EXAMPLES


class CountingSource:
    restore = staticmethod(Regions.from_arrays)

    def __init__(self, name="counting"):
        self.name, self.calls = name, 0

    def encode(self, photo):
        self.calls += 1
        level = np.full(1, photo.decode().getpixel((0, 0))[0], np.float32)
        return Regions(np.zeros((1, 4), np.float32), np.ones((10, 10, 50), np.float16), objectness=level)


def grey(level):
    return open_photo(Image.new("RGB", (2, 2), (level,) * 3))


def test_the_store_is_keyed_by_content_and_source_and_outlives_its_process(tmp_path):
    source, other = CountingSource(), CountingSource("other")
    for level in (1, 2, 1, 2):
        regions = SceneStore(tmp_path).layer(source, grey(level))
        assert regions.objectness[0] == level
    SceneStore(tmp_path).layer(other, grey(1))
    assert (source.calls, other.calls) == (2, 1)
    assert not regions.feature_map.flags.owndata
    assert not regions.feature_map.flags.writeable


def test_threads_read_the_store_at_once_wherever_python_switches_between_them(tmp_path):
    source, store = CountingSource(), SceneStore(tmp_path)
    photos = [grey(level) for level in range(4)]
    for photo in photos:
        store.layer(source, photo)

    def level_of(photo, depth):  # Callers' stacks differ in depth.
        return level_of(photo, depth - 1) if depth else store.layer(source, photo).objectness[0]

    def switch_threads(phase, info):  # As a finaliser may, in the middle of any allocation.
        time.sleep(1e-6)

    thresholds = gc.get_threshold()
    gc.callbacks.append(switch_threads)
    gc.set_threshold(10, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            levels = list(pool.map(level_of, photos * 10, range(40)))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(switch_threads)
    assert (levels, source.calls) == ([0, 1, 2, 3] * 10, 4)


def test_a_damaged_scene_is_encoded_again(tmp_path):
    source, store = CountingSource(), SceneStore(tmp_path)
    store.layer(source, grey(7))
    os.truncate(next(tmp_path.rglob("*.npy")), 500)
    assert store.layer(source, grey(7)).objectness[0] == 7
    assert source.calls == 2


def test_the_store_stays_under_its_cap_and_keeps_what_is_in_use(tmp_path):
    source, store = CountingSource(), SceneStore(tmp_path, max_bytes=50_000)
    for level in range(1, 20):
        store.layer(source, grey(level))
        for path in tmp_path.rglob("*.npy"):  # File times are coarse, so age the files by hand.
            os.utime(path, (0, path.stat().st_mtime - 10))
        store.layer(source, grey(0))
        assert sum(path.stat().st_size for path in tmp_path.rglob("*.npy")) <= 50_000
    assert source.calls == 20


def test_a_scene_that_cannot_be_deleted_does_not_stop_eviction(tmp_path, monkeypatch):
    source, store, unlink = CountingSource(), SceneStore(tmp_path, max_bytes=50_000), os.unlink
    store.layer(source, grey(0))
    os.utime(in_use := next(tmp_path.rglob("*.npy")), (0, 0))

    def as_on_windows(path):
        if path == in_use:
            raise PermissionError(13, "The process cannot access the file")
        unlink(path)

    monkeypatch.setattr(os, "unlink", as_on_windows)
    for level in range(1, 20):
        store.layer(source, grey(level))
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.npy")) <= 50_000 and in_use.exists()


def test_a_layer_is_computed_once_when_first_needed_and_has_a_cache_entry_of_its_own(tmp_path):
    first, second, store = CountingSource("first"), CountingSource("second"), SceneStore(tmp_path)
    scene = scene_of(grey(5), first.name, store.layer(first, grey(5)), store.layer)
    size_before = scene.nbytes
    assert second.calls == 0
    with ThreadPoolExecutor(4) as pool:
        layers = list(pool.map(layers_of(scene).get, [second] * 8))
    assert (second.calls, len(set(map(id, layers))), scene.nbytes) == (1, 1, 2 * size_before)
    assert sorted(path.parent.name.split("-")[0] for path in tmp_path.rglob("*.npy")) == ["first", "second"]


def test_a_scene_from_stored_regions_gives_the_same_results_and_has_no_pixels(model, coffee, tmp_path):
    np.savez(tmp_path / "regions.npz", **regions_of(coffee).arrays())
    with np.load(tmp_path / "regions.npz") as arrays:
        bare = scene_without_pixels(600, 400, coffee.encoder, Regions.from_arrays(dict(arrays)))
    assert model.ground(bare, "a spoon on a saucer") == model.ground(coffee, "a spoon on a saucer")
    assert model.detect(bare, ["cup"]) == model.detect(coffee, ["cup"])
    for job in (lambda: model.detect(bare, ["cup"], tile=True), lambda: bare.thumbnail(64)):
        with pytest.raises(PhraseboxError, match="pixels"):
            job()


def test_the_order_of_a_scenes_regions_changes_nothing(model, coffee):
    regions = regions_of(coffee)
    shuffled = regions[np.random.default_rng(0).permutation(len(regions.boxes_xyxy))]
    scene = scene_without_pixels(600, 400, coffee.encoder, shuffled)
    assert model.ground(scene, "a spoon on a saucer") == model.ground(coffee, "a spoon on a saucer")


def test_mirrored_regions_keep_their_features(coffee):
    regions = regions_of(coffee)
    mirrored = regions.mirrored()
    np.testing.assert_array_equal(mirrored.features(), regions.features())
    np.testing.assert_allclose(mirrored.boxes_xyxy[:, 0], 1 - regions.boxes_xyxy[:, 2])


def test_a_scene_can_be_sent_to_another_process(model, coffee):
    assert model.ground(pickle.loads(pickle.dumps(coffee)), "a cup") == model.ground(coffee, "a cup")


def test_encode_many_gives_each_scene_or_error_in_turn(model, coffee):
    scene, error = model.encode_many([EXAMPLES / "coffee.jpg", "missing.jpg"])
    np.testing.assert_array_equal(scene.region_boxes, coffee.region_boxes)
    assert "missing.jpg" in str(error)


def test_a_result_goes_to_a_dictionary_and_back(model, coffee):
    for result in (model.ground(coffee, "two spoons near a horse", top_k=3), model.detect(coffee, ["cup", "horse"])):
        assert Grounding.from_dict(result.to_dict()) == result
