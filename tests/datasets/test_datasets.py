import json
import os
import pickle
import shutil
import zipfile

import pytest

from phrasebox import PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.questions import read_snli_ve, read_vqa
from tests.support.fuzzing import refusals
from tests.support.helpers import CUP, HELMET, SUIT


def annotations(dataset):
    return [(example.photo_id, example.frame, example.caption, example.targets) for example in dataset.examples]


def test_flickr_worked_example(flickr):
    dataset = read_dataset(flickr, "val")
    first, second, third, fourth, missing = dataset.examples
    assert first.caption == "A cup stands on a red saucer in the foreground ."
    assert [(target.span, target.types) for target in first.targets] == [((0, 5), ("other",)), ((16, 28), ("other",))]
    assert (first.frame, first.targets[0].boxes_xyxy) == ((600, 400), (CUP,))
    assert second.targets[2].boxes_xyxy == ()
    assert third.targets[2].types == ("clothing", "other")
    assert list(fourth.targets[0].merged_xyxy) == [SUIT[0], SUIT[1], HELMET[2], 512]
    assert missing.photo is None
    assert (len(dataset.by_photo()), dataset.photo_count) == (2, 3)


def test_the_official_zips_read_like_the_folder(flickr, tmp_path):
    with zipfile.ZipFile(tmp_path / "annotations.zip", "w") as archive:
        for path in [*flickr.glob("Sentences/*"), *flickr.glob("Annotations/*")]:
            archive.write(path, path.relative_to(flickr))
    (tmp_path / "download").mkdir()
    with zipfile.ZipFile(tmp_path / "download/master.zip", "w") as archive:
        archive.write(tmp_path / "annotations.zip", "flickr30k_entities-master/annotations.zip")
        archive.write(flickr / "val.txt", "flickr30k_entities-master/val.txt")
    shutil.copy(flickr / "val.txt", tmp_path)
    for path in (tmp_path, tmp_path / "annotations.zip", tmp_path / "download/master.zip"):
        dataset = read_dataset(path, "val", flickr / "images")
        assert annotations(dataset) == annotations(read_dataset(flickr, "val"))
        assert len(dataset.by_photo()) == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(flickr, tmp_path, encoding):
    copy = shutil.copytree(flickr, tmp_path / "copy")
    for path in copy.rglob("*.txt"):
        path.write_bytes(path.read_text().replace("\n", "\r\n\r\n").encode(encoding))
    (copy / "images/coffee.jpg").rename(copy / "images/coffee.JPG")
    assert annotations(read_dataset(copy, "val")) == annotations(read_dataset(flickr, "val"))
    assert len(read_dataset(copy, "val").by_photo()) == 2


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("Sentences/coffee.txt", "fine\n[/EN#1/other A cup stands", r"coffee\.txt, line 2: a phrase is not"),
        ("Annotations/coffee.xml", "<annotation><size>", r"coffee\.xml: not valid XML"),
        ("Annotations/coffee.xml", "<annotation/>", r"coffee\.xml: the photo's size"),
        ("val.txt", "unknown", r"unknown\.xml: cannot be read"),
        ("val.txt", "", "is empty"),
    ],
)
def test_damaged_flickr_files_are_named(flickr, tmp_path, name, content, cause):
    copy = shutil.copytree(flickr, tmp_path / "copy")
    (copy / name).write_text(content)
    with pytest.raises(PhraseboxError, match=cause):
        read_dataset(copy, "val")


def test_an_empty_folder_names_the_files_that_were_expected(tmp_path):
    with pytest.raises(PhraseboxError, match=r"Sentences/.*refs\(unc\)\.p"):
        read_dataset(tmp_path, "val")


def write_refcoco(folder, refs, name="refs(unc).p"):
    (folder / name).write_bytes(pickle.dumps(refs, protocol=0))
    image = {"id": 9, "file_name": "COCO_9.jpg", "width": 200, "height": 100}
    instances = {"images": [image], "annotations": [{"id": 50, "bbox": [20, 10, 40, 50]}]}
    (folder / "instances.json").write_text(json.dumps(instances))
    return folder


REF = {"ann_id": 50, "image_id": 9, "split": "testB", "sentences": [{"raw": "Left dog!", "sent": "left dog"}]}


@pytest.mark.parametrize("name", ["refs(unc).p", "refs(umd).p"])
def test_refcoco_worked_example(tmp_path, name):
    (example,) = read_dataset(write_refcoco(tmp_path, [REF], name), "testB").examples
    assert (example.photo_id, example.caption, example.referring) == ("COCO_9", "left dog", True)
    assert example.targets[0].boxes_xyxy == ((20, 10, 60, 60),)
    with pytest.raises(PhraseboxError, match="no split 'val': it has testB"):
        read_dataset(tmp_path, "val")


def test_a_refs_file_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(PhraseboxError, match="only plain data"):
        read_dataset(write_refcoco(tmp_path, [MakesFolder()]), "val")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("split", "count"), [("val", 14_433), ("test", 14_481)])
def test_the_benchmarks_own_counts(samples, split, count):
    examples = read_dataset(samples / "flickr30k", split).examples
    assert sum(bool(target.boxes_xyxy) for example in examples for target in example.targets) == count


def test_damaged_flickr_files_are_refused_or_read(flickr, tmp_path):
    copy = shutil.copytree(flickr, tmp_path / "copy")
    files = [copy / "train.txt", *copy.glob("*/coffee.xml"), *copy.glob("*/coffee.txt")]
    assert refusals(files, lambda: read_dataset(copy, "train"), 100)


def test_damaged_questions_are_refused_or_read(tmp_path):
    contents = {
        "snli_ve_val.jsonl": {"Flickr30K_ID": "1", "sentence2": "a cat", "gold_label": "neutral"},
        "v2_val2014_questions.json": {"questions": [{"question_id": 1, "image_id": 9, "question": "What?"}]},
        "v2_val2014_annotations.json": {"annotations": [{"question_id": 1, "answers": [{"answer": "cat"}]}]},
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(json.dumps(content))

    def use():
        return [question.answers for read in (read_snli_ve, read_vqa) for question in read(tmp_path, "val", None)]

    assert use() == [("neutral",), ("cat",)]
    assert refusals(list(tmp_path.iterdir()), use, 100)


def test_flickr_photos_that_no_split_lists_are_counted(flickr, tmp_path):
    copy = shutil.copytree(flickr, tmp_path / "copy")
    assert not read_dataset(copy, "val").left_out.counts
    shutil.copy(copy / "Sentences/coffee.txt", copy / "Sentences/tea.txt")
    assert str(read_dataset(copy, "val").left_out) == "photos that no split lists (1, such as tea)"
