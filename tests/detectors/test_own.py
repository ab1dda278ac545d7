"""A user's own detector. This one finds flat patches of colour, which OWL-ViT would never call cats and dogs."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import phrasebox
from phrasebox import Grounding, ObjectClass, PhraseboxError
from phrasebox.detectors.interface import CheckedDetector
from tests.support.helpers import CUP, example, overlap, saved, served

COLOURS = {"cat": (255, 0, 255), "dog": (0, 255, 255), "helmet": (0, 255, 0), "no-helmet": (0, 0, 255)}
CATS = [(10, 300, 70, 380), (250, 330, 320, 390), (500, 290, 580, 370)]
DOG, HELMET, BARE = (470, 20, 590, 140), (510, 280, 560, 300), (20, 20, 60, 60)


class Patches:
    classes = tuple(COLOURS)

    def __init__(self):
        self.calls = 0

    def detect(self, image, prompts):
        self.calls += 1
        rows = [
            (across.start, down.start, across.stop, down.stop, 0.875, index)
            for index, prompt in enumerate(prompts)
            for down, across in ndimage.find_objects(
                ndimage.label((np.array(image) == COLOURS.get(prompt, -1)).all(axis=2))[0]
            )
        ]
        rows = np.reshape(rows, (-1, 6))
        return rows[:, :4], rows[:, 4], rows[:, 5].astype(int)


@pytest.fixture(scope="module")
def photo():
    photo = example("coffee")
    for name, box in [*(("cat", cat) for cat in CATS), ("dog", DOG), ("helmet", HELMET), ("no-helmet", BARE)]:
        photo.paste(COLOURS[name], box)
    return photo


@pytest.fixture(scope="module")
def own(model):
    return phrasebox.load(detector=Patches())


@pytest.fixture(scope="module")
def scene(own, photo):
    return own.encode(photo)


def boxes_of(phrase):
    return sorted(one.box for one in phrase.instances)


def test_it_gets_its_classes_and_the_others_stay_as_they_were(own, model, scene):
    result = own.detect(scene, ["cats", "cup", "no_helmet", ObjectClass("beast", synonyms=["dog", "cup"])], threshold=0)
    cats, cup, bare, beast = result.phrases
    assert (boxes_of(cats), boxes_of(bare), cats.presence) == (CATS, [BARE], 0.875)
    assert cup.instances == model.detect(scene, ["cup"], threshold=0).phrases[0].instances
    assert DOG in boxes_of(beast) and max(overlap(box, CUP) for box in boxes_of(beast)) > 0.7
    assert Grounding.from_dict(result.to_dict()).detector == "Patches"
    assert "detector" not in model.detect(scene, ["cup"]).to_dict()


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("the cat on the left", CATS[:1]),
        ("the second cat from the right", CATS[1:2]),
        ("the rightmost cat", CATS[2:]),
        ("three cats", CATS),
        ("every cat", CATS),
        ("the cats without a helmet", CATS[:2]),
        ("the cat below the dog", CATS[2:]),
        ("a dog", [DOG]),
    ],
)
def test_places_counts_and_negation_work_on_its_boxes(own, scene, caption, expected):
    assert boxes_of(own.ground(scene, caption).phrases[0]) == expected


def test_what_it_does_not_find_is_absent_though_owl_vit_sees_it(own):
    scene = own.encode(example("cat"))
    assert own.ground(scene, "a cat").phrases[0].box is None
    assert own.ground(scene, "two cats").phrases[0].box is None
    assert own.detect(scene, ["cat"]).phrases[0].instances == ()


def test_fixed_classes_are_detected_once_for_a_scene_and_free_prompts_once_for_a_call(model, photo):
    fixed, free = Patches(), Patches()
    free.classes = None
    for detector, calls in ((fixed, 1), (free, 2)):
        loaded = phrasebox.load("similarity", detector=detector)
        scene = loaded.encode(photo)
        assert loaded.ground(scene, "a dog above a cat").phrases[0].box == DOG
        assert boxes_of(loaded.detect(scene, ["dog", "cat"]).phrases[1]) == CATS
        assert detector.calls == calls


def test_tiles_masks_and_blurring_work_on_top(own, scene):
    np.testing.assert_allclose(boxes_of(own.detect(scene, ["cat"], tile=True).phrases[0]), CATS, atol=1.5)
    (dog,) = own.detect(scene, ["dog"], masks=True).phrases
    assert dog.mask[30:130, 480:580].all() and dog.mask.sum() < 1.1 * 120**2
    for result in (own.detect(scene, ["cat"], high_recall=True), own.ground(scene, "cats", high_recall=True)):
        assert all(max(overlap(box, cat) for box in boxes_of(result.phrases[0])) > 0.9 for cat in CATS)


def test_the_server_gives_the_same_result(own, scene, photo):
    with served(own) as client:
        reply = client.post("/v1/ground", files={"image": saved(photo, "PNG")}, data={"caption": "the cat on the left"})
    assert reply.json() == own.ground(scene, "the cat on the left").to_dict()


def test_a_hit_of_a_search_has_its_boxes(own, photo, cli, tmp_path):
    (tmp_path / "photos").mkdir()
    photo.save(tmp_path / "photos/a.png")
    assert cli("index", tmp_path / "photos", "--out", tmp_path / "index").returncode == 0
    (hit,) = phrasebox.open_index(tmp_path / "index", model=own).search("a dog", threshold=0)
    assert (hit.grounding.phrases[0].box, hit.grounding.detector) == (DOG, "Patches")


def test_a_taught_model_names_the_detector_that_it_was_taught_with(own, photo, tmp_path, caplog):
    data = [
        (one, {"cat": CATS}) for one in (photo, photo.point(lambda level: level if level in (0, 255) else level // 2))
    ]
    (report,) = phrasebox.teach(data, out=tmp_path / "taught", model=own).classes
    assert (report.name_ap, report.goes_by_name) == (1, True)
    phrasebox.load(tmp_path / "taught")
    assert "was taught with the detector Patches" in caplog.text


BOX = [[1, 2, 30, 40]]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "three arrays"),
        ((BOX, [0.5]), "three arrays"),
        ((BOX, [0.5], ["cat"]), "three arrays"),
        (([[1, 2, 3]], [0.5], [0]), r"\(N, 4\)"),
        ((BOX, [0.5, 0.4], [0]), r"\(N, 4\)"),
        (([[30, 2, 10, 40]], [0.5], [0]), "not a box"),
        (([[1, 2, float("nan"), 40]], [0.5], [0]), "not a box"),
        (([[100, 200, 300, 400]], [0.5], [0]), "outside the photo"),
        (([[0.1, 0.1, 0.5, 0.5]], [0.5], [0]), "in pixels"),
        ((BOX, [7.5], [0]), "not a score"),
        ((BOX, [float("nan")], [0]), "not a score"),
        ((BOX, [0.5], [1]), "not the index"),
        ((BOX, [0.5], [-1]), "not the index"),
    ],
)
def test_a_bad_answer_is_refused(answer, cause):
    detector = Patches()
    detector.detect = lambda image, prompts: answer
    with pytest.raises(PhraseboxError, match=f"the detector Patches: .*{cause}"):
        CheckedDetector(detector)(Image.new("RGB", (64, 48)), ["cat"])


def test_no_boxes_is_an_answer_and_a_box_that_stands_out_is_clipped():
    detector, image = Patches(), Image.new("RGB", (64, 48))
    for answer, expected in ((([], [], []), []), (([[-5, 12, 32, 60]], [1], [0]), [[0, 0.25, 0.5, 1]])):
        detector.detect = lambda image, prompts, answer=answer: answer
        assert CheckedDetector(detector)(image, ["cat"])[0].boxes_xyxy.tolist() == expected


@pytest.mark.parametrize("thing", [3, Patches, print])
def test_what_is_no_detector_is_refused(thing):
    with pytest.raises(PhraseboxError, match="an object with a method detect"):
        phrasebox.load(detector=thing)
