import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import phrasebox
from phrasebox import ObjectClass, PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.labels import Labels, Record
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.files import shareable_path
from phrasebox.labelling.selection import least_certain, usefulness
from phrasebox.scoring.few_shot.folder import open_taught
from phrasebox.teaching.job import carry_over, claimed, teach_labelled
from phrasebox.teaching.labelled import from_dataset, read_labelled
from phrasebox.teaching.memory import earlier_photos
from tests.support.drawn_parts import BLOCK, CROSS, DISC, SIZE, drawn, finds_exactly, write_coco
from tests.support.helpers import CUP, EXAMPLES, overlap

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_coco(tmp_path_factory.mktemp("parts"), range(5))


@pytest.fixture(scope="module")
def lesson(similarity, data):
    return phrasebox.teach(data, out=data.parent / "parts-model", model=similarity)


@pytest.fixture(scope="module")
def folder(lesson, data):
    return data.parent / "parts-model"


@pytest.fixture(scope="module")
def unseen(similarity):
    photo, boxes = drawn(99)
    return similarity.encode(photo), boxes


def knows(model, unseen):
    """The classes that it finds exactly, at its own thresholds."""
    scene, boxes = unseen
    return [phrase.text for phrase in model.detect(scene).phrases if finds_exactly(phrase, boxes[phrase.text])]


def test_the_folder_knows_its_classes_and_finds_them_in_a_new_photo(lesson, folder, unseen):
    loaded = phrasebox.load(folder)
    assert [(category.name, category.id) for category in loaded.classes] == [(DISC, 10), (CROSS, 11), (BLOCK, 12)]
    assert knows(loaded, unseen) == [DISC, CROSS, BLOCK]
    assert loaded.detect(unseen[0]).to_dict() == lesson.model.detect(unseen[0]).to_dict()
    assert loaded.name == "parts-model"
    assert "nothing that was trained on research-only data" in (folder / "README.md").read_text(encoding="utf-8")


def test_the_report_counts_the_data_and_says_where_it_is_too_little(lesson):
    assert [(one.photos, one.boxes, one.too_few) for one in lesson.classes] == [
        (5, 15, False),
        (5, 10, False),
        (5, 5, True),
    ]
    assert all(min(one.ap50, one.precision, one.recall) > 0.8 for one in lesson.classes)
    assert lesson.classes[0].name_ap < lesson.classes[0].ap
    assert lesson.classes[2].name_ap is None


def test_cross_validation_shows_that_random_labels_cannot_be_learned(similarity, data, tmp_path):
    """Every disc is boxed, as one class on some photos and as another on the rest."""
    pairs = [(data.parent / f"{seed}.png", {"ab"[seed % 2]: drawn(seed)[1][DISC]}) for seed in range(5)]
    reports = phrasebox.teach(pairs, out=tmp_path, model=similarity).classes
    assert np.mean([one.ap50 for one in reports]) < 0.7


def test_taught_classes_take_thresholds_and_mix_with_other_names(lesson, unseen):
    scene, boxes = unseen
    giraffe, disc = lesson.model.detect(scene, ["giraffe", DISC.upper()]).phrases
    assert not giraffe.instances and finds_exactly(disc, boxes[DISC])
    assert not any(phrase.instances for phrase in lesson.model.detect(scene, threshold=1).phrases)


def test_evaluate_counts_what_detect_finds_at_the_taught_thresholds(cli, lesson, folder, data, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    header = json.loads((copy / "model.json").read_text())
    header["settings"]["classes"][0]["threshold"] = 1.0
    (copy / "model.json").write_text(json.dumps(header))
    summary = json.loads(cli("evaluate", data, "--model", copy, "--json").stdout)
    crosses = sum(len(lesson.model.detect(photo, [CROSS]).phrases[0].instances) for photo in data.parent.glob("*.png"))
    assert [summary["at_threshold"][name]["found"] for name in (DISC, CROSS)] == [0, crosses]
    assert (summary["threshold"], summary["at_threshold"][DISC]["threshold"]) == (None, 1)


def test_tiles_find_parts_that_are_small_in_a_large_photo(lesson):
    photo, boxes = drawn(98)
    large = Image.new("RGB", (900, 500), (190, 190, 190))
    large.paste(photo, (400, 100))
    disc = lesson.model.detect(large, [DISC], tile=True).phrases[0]
    assert finds_exactly(disc, np.add(boxes[DISC], (400, 100) * 2), 0.5)


def test_teaching_again_keeps_classes_and_photos_and_takes_no_unlabelled_thing_for_background(
    similarity, unseen, tmp_path
):
    out = tmp_path / "model"
    phrasebox.teach(write_coco(tmp_path / "first", (0, 1, 2), [DISC, CROSS]), out=out, model=similarity)
    again = phrasebox.teach(write_coco(tmp_path / "second", (3, 4), [BLOCK, DISC]), out=out, model=out)
    assert [(one.name, one.photos) for one in again.classes] == [(DISC, 5), (BLOCK, 2)]
    assert [(category.name, category.id) for category in again.model.classes] == [(DISC, 10), (CROSS, 11), (BLOCK, 12)]
    assert knows(again.model, unseen) == [DISC, CROSS, BLOCK]
    assert len(list(out.iterdir())) == 4


def test_photos_that_were_away_for_a_lesson_count_again_once_they_are_back(similarity, tmp_path, caplog):
    out, first = tmp_path / "model", tmp_path / "first"
    model = phrasebox.teach(write_coco(first, (0, 1), [DISC]), out=out, model=similarity).model
    first.rename(tmp_path / "away")
    model = phrasebox.teach(write_coco(tmp_path / "other", (2, 3), [CROSS]), out=out, model=model).model
    (tmp_path / "away").rename(first)
    with (first / "0.png").open("r+b") as file:  # Tagging changes the file, and no pixel.
        (tags := PngInfo()).add_text("Rating", "5")
        drawn(0)[0].save(file, "PNG", pnginfo=tags)
    (disc,) = phrasebox.teach(write_coco(tmp_path / "more", (4,), [DISC]), out=out, model=model).classes
    assert (disc.photos, disc.boxes) == (3, 9) and "gone or changed" not in caplog.text


def found_by(folder):
    return {photo.source for photo in earlier_photos(open_taught(folder)).present}


def test_a_folder_tells_no_path_of_its_machine_and_finds_its_photos_there(folder, data, tmp_path, monkeypatch):
    assert not any(str(data.parents[1]).encode() in path.read_bytes() for path in folder.iterdir())
    assert found_by(shutil.copytree(folder, tmp_path / "alone")) == set(data.parent.glob("*.png"))
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path / "another machine"))
    both = shutil.copytree(data.parent, tmp_path / "both")
    assert found_by(both / folder.name) == set(both.glob("*.png"))


def test_a_folder_that_is_carried_into_another_model_has_paths_from_there(folder, data, tmp_path, monkeypatch):
    carry_over(open_taught(folder), tmp_path / "tuned/taught")
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path / "empty"))
    assert found_by(tmp_path / "tuned/taught") == set(data.parent.glob("*.png"))


def test_a_photo_teaches_nothing_of_a_class_that_nobody_looked_for_in_it(data):
    first, *rest = (dataset := read_dataset(data, "train")).examples
    unchecked, checked, *_ = from_dataset(replace(dataset, examples=(replace(first, unchecked={10}), *rest))).photos
    assert (unchecked.names, unchecked.count(DISC), checked.names) == ({CROSS, BLOCK}, 0, {DISC, CROSS, BLOCK})


def test_no_relative_path_spells_out_an_absolute_one(monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: Path("/homes/ann"))
    for photo, folder, stored in [
        ("/homes/ann/work/photos/1.jpg", "/homes/ann/work/model", "../photos/1.jpg"),
        ("/homes/ann/work/photos/1.jpg", "/shared/model", "1.jpg"),
        ("/homes/ann/1.jpg", "/homes/bob/model", "1.jpg"),
    ]:
        assert (shareable_path(Path(photo), Path(folder)) or Path(photo).name) == stored


def test_a_released_folder_finds_its_photos_by_their_absolute_paths(tmp_path):
    folder = shutil.copytree(RELEASED / "taught-1", tmp_path / "model")
    drawn(0)[0].save(photo := tmp_path / "0.png")
    memory, header = (json.loads(next(folder.glob(name)).read_text()) for name in ("photos-*", "model.json"))
    memory["photos"][0] |= {"path": str(photo), "sha256": hashlib.sha256(photo.read_bytes()).hexdigest()}
    header["sha256"]["photos"] = hashlib.sha256(json.dumps(memory).encode()).hexdigest()
    (folder / f"photos-{header['sha256']['photos'][:12]}.json").write_text(json.dumps(memory))
    (folder / "model.json").write_text(json.dumps(header))
    assert found_by(folder) == {photo}


def test_a_model_is_replaced_only_on_demand_and_by_one_at_a_time(cli, similarity, folder, data, tmp_path):
    out = shutil.copytree(folder, tmp_path / "model")
    earlier, before = phrasebox.load(out), {path: path.read_bytes() for path in out.iterdir()}
    refused = cli("teach", data, "--out", out)
    assert refused.returncode == 2 and "--overwrite" in refused.stderr
    with claimed(out, out, overwrite=False):
        assert "another phrasebox" in cli("teach", data, "--out", out, "--model", out).stderr
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    few = write_coco(tmp_path / "few", (0, 1), [CROSS])
    assert cli("teach", few, "--out", out, "--model", "similarity", "--overwrite").returncode == 0
    assert [known.category.name for known in open_taught(out).taught.classes] == [CROSS]
    with pytest.raises(PhraseboxError, match="would be lost"):  # It was loaded before the last lesson.
        phrasebox.teach(data, out=out, model=earlier)


def test_a_lesson_that_is_stopped_writes_nothing(similarity, data, tmp_path):
    def stop():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        teach_labelled(read_labelled(data, "train", None), tmp_path, similarity, checkpoint=stop)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("encoder", ["google/owlvit-base-patch32", "facebook/dinov2-small"])
def test_a_folder_that_was_fitted_on_another_encoder_is_refused(folder, tmp_path, encoder):
    settings = shutil.copytree(folder, tmp_path / "copy") / "model.json"
    settings.write_text(settings.read_text().replace(encoder, "someone/else"))
    with pytest.raises(PhraseboxError, match="another encoder, someone/else"):
        phrasebox.load(settings.parent)


def test_a_model_that_started_from_a_folder_needs_that_folder_no_more(data, unseen, tmp_path):
    start = shutil.copytree(RELEASED / "model-1", tmp_path / "start")
    (start / "train.log").write_text("private")
    phrasebox.teach(data, out=tmp_path / "model", model=start, classes=[ObjectClass(DISC, 3, threshold=0.4)])
    shutil.rmtree(start)
    assert not any((tmp_path / "model").rglob("train.log"))
    model = phrasebox.load(tmp_path / "model")
    assert model.classes == (ObjectClass(DISC, 3, (), 0.4),)
    assert knows(model, unseen) == [DISC]


@pytest.mark.weights
def test_the_command_needs_no_torch_and_tells_of_what_it_leaves_out(data, tmp_path):
    content = json.loads(data.read_text())
    content["categories"].append({"id": 40, "name": "gasket"})
    content["annotations"].append({"image_id": 0, "category_id": 10, "bbox": [900, 900, 20, 20]})
    (tmp_path / "labels.json").write_text(json.dumps(content))
    script = "import sys; sys.modules['torch'] = None; from phrasebox.cli.main import main; main()"
    arguments = ["teach", tmp_path / "labels.json", "--photos", data.parent, "--out", tmp_path / "model"]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    assert "no box of 'gasket'" in result.stderr and "left out 1 box" in result.stderr
    assert "too few to tell" in result.stdout


BOX = [10, 10, 80, 80]


@pytest.mark.parametrize(
    ("boxes", "options", "message"),
    [
        ([{DISC: [BOX]}], {}, "one photo only"),
        ([{DISC: []}, {}], {}, "no box to learn from"),
        ([{DISC: [BOX]}, {}], {"classes": [DISC, CROSS]}, f"'{CROSS}' has no box"),
        ([{DISC: [BOX]}, {DISC: [[500, 0, 600, 50]]}], {}, "entry 2: .* outside its photo"),
        ([{DISC: [BOX]}, {DISC: [[5, 5, 5, 50]]}], {}, "entry 2: .* no area"),
        ([{DISC: BOX}, {}], {}, "entry 1: a box is four numbers"),
        ([[BOX]], {}, "entry 1 is not a pair"),
        ([], {}, "no photo"),
    ],
)
def test_bad_input_is_refused_and_the_earlier_model_stays(similarity, folder, boxes, options, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(PhraseboxError, match=message):
        pairs = [(drawn(seed)[0], there) for seed, there in enumerate(boxes)]
        phrasebox.teach(pairs, out=folder, model=similarity, overwrite=True, **options)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_other_files_are_never_written_over(cli, data, flickr, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for out in (tmp_path, tmp_path / "README.md", tmp_path / "README.md/model"):
        assert cli("teach", data, "--out", out).returncode == 2
    assert "captions and no classes" in cli("teach", flickr, "--out", tmp_path / "model").stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_damaged_or_newer_folder_is_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    next(copy.glob("heads-*")).write_bytes(b"half")
    with pytest.raises(PhraseboxError, match="damaged"):
        phrasebox.load(copy)
    (copy / "model.json").write_text('{"kind": "taught", "format_version": 2}')
    with pytest.raises(PhraseboxError, match="newer phrasebox"):
        phrasebox.load(copy)


def test_a_model_that_was_not_taught_needs_classes(similarity, unseen):
    assert similarity.classes == ()
    with pytest.raises(PhraseboxError, match="say which classes"):
        similarity.detect(unseen[0])


def test_a_taught_folder_of_version_1_detects(unseen):
    assert knows(phrasebox.load(RELEASED / "taught-1"), unseen) == [DISC]


@pytest.mark.weights
def test_a_class_head_of_the_first_release_still_detects(tmp_path):
    folder = shutil.copytree(RELEASED / "model-1", tmp_path / "model")
    shutil.copytree(RELEASED / "classes-1", folder / "classes")
    header = json.loads((folder / "model.json").read_text())
    header["settings"]["classes"] = True
    (folder / "model.json").write_text(json.dumps(header))
    model = phrasebox.load(folder, speed="accurate")  # In int8 the score depends on the processor.
    spoon, cup = model.detect(EXAMPLES / "coffee.jpg", ["zorblet", "cup"], threshold=0).phrases
    # As version 0.1 gives it.
    assert spoon.instances[0].box == pytest.approx((247.2, 69.9, 418.0, 329.2), abs=0.5)
    assert spoon.instances[0].score == pytest.approx(0.5337, abs=0.005)
    assert overlap(cup.instances[0].box, CUP) > 0.5


def detected(**scores):
    phrases = [
        phrasebox.Phrase(
            name,
            (0, 1),
            "",
            max(some),
            max(some),
            BOX,
            tuple(phrasebox.ScoredBox(BOX, one) for one in some),
            class_id=0,
        )
        for name, some in scores.items()
    ]
    return phrasebox.Grounding("", *SIZE, "", 0, tuple(phrases), ())


def test_the_least_certain_photos_have_many_doubtful_boxes_and_cover_the_classes(tmp_path):
    results = {
        "sure": detected(cat=[0.99] * 4),
        "three cats": detected(cat=[0.5] * 3),
        "four cats": detected(cat=[0.5] * 4),
        "one dog": detected(dog=[0.5]),
    }
    assert sorted(results, key=lambda name: -usefulness(results[name])) == [
        "four cats",
        "three cats",
        "one dog",
        "sure",
    ]
    labels = Labels(lambda: (Record(*pair) for pair in results.items()), PhotoFolder(tmp_path, []))
    assert [record.image for record in least_certain(labels, 2).records()] == ["four cats", "one dog"]
