"""The inputs of `label`, as people save them."""

import csv
import io
import json
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebox import PhraseboxError
from phrasebox.datasets.formats import read_dataset
from phrasebox.datasets.labels import UniqueStems
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.labelling.rows import open_input
from phrasebox.progress import LeftOut
from phrasebox.values.photo import open_photo
from tests.support.dataset_files import PHOTO, YOLO_LINE, coco, voc, write_files, write_photo
from tests.support.fuzzing import refusals
from tests.support.workbook import write_workbook

CLEAN = [("photos/a.jpg", "a crêpe, folded"), ("photos/b c.jpg", 'a "stop" sign')]
TABLE = 'image,caption\nphotos/a.jpg,"a crêpe, folded"\nphotos/b c.jpg,"a ""stop"" sign"\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, _ in CLEAN:
        (tmp_path / name).touch()
    return tmp_path


def rows_of(path, **names):
    opened = open_input(path, captions=True, split="val", photos=None, names=names)
    return [row.fault or (opened.photos.find(row.image), row.caption) for row in opened.rows]


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.replace("\n", "\r\n").encode("utf-16"),
        TABLE.encode("utf-16-le"),
        TABLE.replace("\n", "\r").encode(),
        f"Our photos, May\n\n,\n{TABLE}\n,\n".encode(),
        TABLE.partition("\n")[2].encode(),
        TABLE.replace("photos/", "C:\\Users\\me\\Pictures\\").encode(),
        TABLE.replace("photos/", "Photos\\").replace(".jpg", ".JPG").encode(),
        TABLE.replace("photos/", "").replace(".jpg", "").encode(),
        'sep=;\nID;Text;File Name\n1;a crêpe, folded;photos/a.jpg\n2;a "stop" sign;photos/b c.jpg\n'.encode(),
        'Photo\tCAPTION\t\nphotos/a.jpg\ta crêpe, folded\t\nphotos/b c.jpg\ta "stop" sign'.encode(),
        'image, caption\nphotos/a.jpg, "a crêpe, folded"\nphotos/b c.jpg, a "stop" sign\n'.encode(),
        'image,caption\nphotos/a.jpg,a crêpe, folded\nphotos/b c.jpg,a "stop" sign\n'.encode(),
        "\n\n".join(json.dumps({"file_name": name, "Text": text}) for name, text in CLEAN).encode(),
    ],
)
def test_a_table_reads_as_the_clean_one(folder, content):
    (folder / "list.csv").write_bytes(content)
    assert rows_of(folder / "list.csv") == [(folder / name, caption) for name, caption in CLEAN]


def test_other_column_names_and_encodings_are_named(folder):
    (folder / "list.csv").write_text(TABLE.replace("image,caption", "Bild,Titel"))
    assert len(rows_of(folder / "list.csv", photo="bild", caption="Titel")) == 2
    (folder / "list.csv").write_bytes(TABLE.encode("cp1252"))
    with pytest.raises(PhraseboxError, match="line 2: not UTF-8"):
        rows_of(folder / "list.csv")
    (folder / "list.csv").write_text("Bild,Nr,Titel\na.jpg,1,a dog\n")
    with pytest.raises(PhraseboxError, match=r"--photo-column.*'Bild,Nr,Titel'"):
        rows_of(folder / "list.csv")


def test_an_open_quote_and_a_broken_line_cost_no_other_row(folder):
    (folder / "list.csv").write_text('image,caption\na.jpg,"a dog\nb c.jpg,a cat\na.jpg,a pipe of 2"\n')
    assert [caption for _, caption in rows_of(folder / "list.csv")] == ['"a dog', "a cat", 'a pipe of 2"']
    (folder / "list.jsonl").write_text('{"image": "a.jpg", "capt\n[1]\n{"image": "a.jpg", "caption": ["a", "b"]}')
    broken, unexpected, *good = rows_of(folder / "list.jsonl")
    assert ("not valid JSON" in broken, "unexpected" in unexpected, len(good)) == (True, True, 2)


@given(st.lists(st.text(' ,;"\t\nab|é', min_size=1), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, captions, separator):
    table, path = io.StringIO(), tmp_path_factory.mktemp("table") / "list.csv"
    csv.writer(table, delimiter=separator).writerows([("image", "caption"), *(("a.jpg", text) for text in captions)])
    path.write_text(table.getvalue(), newline="")
    assert [caption for _, caption in rows_of(path)] == [caption.strip() for caption in captions]


def test_coco_captions_and_text_files_beside_photos(folder):
    images = [{"id": number, "file_name": name} for number, (name, _) in enumerate(CLEAN)]
    captions = [{"image_id": number, "caption": text} for number, (_, text) in enumerate(CLEAN)]
    (folder / "captions.json").write_text(json.dumps({"images": images, "annotations": captions}, indent=1))
    assert rows_of(folder / "captions.json") == [(folder / name, caption) for name, caption in CLEAN]
    (folder / "photos/a.txt").write_text("a dog\n\na cat\n")
    dog, cat, lacking = rows_of(folder / "photos")
    assert (dog[1], cat[1], "no b c.txt" in lacking) == ("a dog", "a cat", True)


def test_a_photo_is_never_taken_for_another(tmp_path):
    for name in ("may/1.jpg", "june/1.jpg", "june/2.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    photos = PhotoFolder(tmp_path, [])
    assert photos.find("D:\\2026\\June\\1.JPG") == tmp_path / "june/1.jpg"
    assert (photos.find("may/2.jpg"), photos.find("june/2.png"), photos.find("a\0" * 300)) == (None, None, None)
    with pytest.raises(PhraseboxError, match="may be"):
        photos.find("1.jpg")


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_missing_photo_is_not_replaced_by_another_of_its_name(tmp_path, has_folder):
    root = write_files(tmp_path / "here", {"1.jpg": "", "val/2.jpg": "", "may/3.jpg": ""})
    (tmp_path / "other").mkdir()
    if has_folder:
        (root / "june").mkdir()
    names = ["june/1.jpg", "june/3.jpg", f"{root}/june/1.jpg", f"{tmp_path}/other/1.jpg", "../other/1.jpg"]
    names += ["/old/train/2.jpg", *["D:\\old\\June\\1.jpg"] * has_folder]
    assert {name: PhotoFolder(None, [root]).find(name) for name in names} == dict.fromkeys(names)
    chosen = PhotoFolder(root, [])
    assert (chosen.find("june/1.jpg"), chosen.find("june/3.jpg")) == (None if has_folder else root / "1.jpg", None)


def test_of_two_names_that_lead_to_one_photo_only_the_better_keeps_it(tmp_path):
    content = coco()
    content["images"] = [{"id": n, "file_name": f"/old/{day}/a.jpg"} for n, day in enumerate(["may", "june"])]
    write_files(tmp_path, {"labels.json": content, "june/a.jpg": PHOTO})
    assert [one.photo for one in read_dataset(tmp_path, None).examples] == [None, tmp_path / "june/a.jpg"]


@pytest.mark.parametrize(("on_disk", "named"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_match_however_they_are_encoded(tmp_path, on_disk, named):
    name = unicodedata.normalize(on_disk, "été/café.jpg")
    found = PhotoFolder(None, [write_files(tmp_path, {name: ""})]).find(unicodedata.normalize(named, name))
    assert found.samefile(tmp_path / name)


@given(st.lists(st.sampled_from(["a", "A", "a-2", "a-3", "a-2-2", "b"]), max_size=12))
def test_repeated_stems_become_distinct(stems):
    unique = UniqueStems()
    taken = [unique.take(stem) for stem in stems]
    assert len({stem.lower() for stem in taken}) == len(stems)
    assert all(new.startswith(old) for old, new in zip(stems, taken, strict=True))


@pytest.mark.parametrize("order", ["id,image,caption", "caption,id,image", "id,caption,image"])
@pytest.mark.parametrize("name", ["a.jpg", "a"])
def test_stray_quotes_merge_no_rows_wherever_the_photos_column_is(folder, order, name):
    captions = ['"A cat', "A cup", 'A pipe of 12"', "A pet"]
    rows = [{"id": str(number), "image": name, "caption": caption} for number, caption in enumerate(captions)]
    lines = [",".join(row[column] for column in order.split(",")) for row in rows]
    (folder / "list.csv").write_text("\n".join([order, *lines]))
    assert [caption for _, caption in rows_of(folder / "list.csv")] == captions


@pytest.mark.parametrize("cell", ["0.12345, " * 30_000, "0.12345,\n" * 500], ids=["wide", "tall"])
def test_a_long_cell_spoils_no_row(folder, cell):
    (folder / "list.csv").write_text(f'image,embedding,caption\na.jpg,"{cell}",a cat\na.jpg,,a dog\n')
    assert [caption for _, caption in rows_of(folder / "list.csv")] == ["a cat", "a dog"]


def test_a_workbook_reads_as_the_clean_table(folder):
    (folder / "photos/17.jpg").touch()
    rows = [["Our photos"], [], ["Photo", "Caption"], *CLEAN, [17, "a dog"]]
    book = write_workbook(folder / "list.xlsx", {"Notes": [["nothing"]], "Photos": rows})
    assert rows_of(book) == [(folder / name, caption) for name, caption in [*CLEAN, ("photos/17.jpg", "a dog")]]
    assert refusals([book], lambda: rows_of(book), 60)


def test_a_video_is_called_no_table_or_photo(folder):
    (folder / "film.mp4").write_bytes(b"\0\0\0\x18ftypmp42" + bytes(range(256)))
    with pytest.raises(PhraseboxError, match="not a table, a data set or a photo"):
        rows_of(folder / "film.mp4")


def test_boxes_beside_photos_are_no_captions_and_hide_no_photo(tmp_path):
    def opened(captions):
        return open_input(tmp_path, captions=captions, split=None, photos=None, names={})

    write_files(tmp_path, {"a.jpg": PHOTO, "a.txt": YOLO_LINE, "b.jpg": PHOTO})
    assert "YOLO boxes" in next(opened(True).rows).fault
    write_files(tmp_path, {"a.xml": voc()})
    assert [row.image for row in opened(False).rows] == ["a.jpg", "b.jpg"]
    write_files(tmp_path, {"classes.txt": "mug"})
    assert [category.name for category in opened(True).classes] == ["mug"]
    write_files(tmp_path, {"a.txt": "a cup"})
    assert next(opened(True).rows).caption == "a cup"


def test_a_runs_output_is_not_searched_though_it_has_no_mark(tmp_path):
    write_files(tmp_path, {"photos/a.jpg": "", "out/images/a.jpg": "", "out.run/settings.json": {}})
    assert PhotoFolder(None, [tmp_path]).find("a.jpg") == tmp_path / "photos/a.jpg"


def photos_of(path, *exclude):
    opened = open_input(path, captions=False, split=None, photos=None, names={}, exclude=exclude)
    return [row.image for row in opened.rows]


def test_files_that_are_no_photos_are_counted_by_suffix(tmp_path, caplog):
    quiet = ["a.jpg", "a.txt", "a.jpg.json", "classes.txt", "Thumbs.db", ".DS_Store", "Annotations/a.xml", "out.jsonl"]
    write_files(tmp_path, dict.fromkeys([*quiet, "out.jsonl.run/settings.json"], ""))
    assert (photos_of(tmp_path), caplog.messages) == (["a.jpg"], [])
    write_files(tmp_path, dict.fromkeys(["a.dng", "may/b.DNG", "film.mp4"], ""))
    assert photos_of(tmp_path) == ["a.jpg"]
    (warning,) = caplog.messages
    assert re.search(r"\.dng files.*\(2, such as a\.dng\); \.mp4 files.*\(1, such as film\.mp4\)$", warning)


@pytest.mark.parametrize(
    "place",
    ["@eaDir/a.jpg", "may/#recycle", "$Recycle.Bin/S-1-5", "@Recycle", ".Trash-0", "My.photoslibrary/resources"],
)
def test_bins_and_thumbnails_are_no_photos_but_a_class_named_trash_is(tmp_path, place):
    write_files(tmp_path, dict.fromkeys([f"{place}/b.jpg", "trash/a.jpg", "resources/c.jpg"], ""))
    assert photos_of(tmp_path) == ["resources/c.jpg", "trash/a.jpg"]
    assert PhotoFolder(tmp_path, []).find("b.jpg") is None


@pytest.mark.parametrize("kind", ["folder", "table", "data set"])
@pytest.mark.parametrize(
    ("pattern", "gone"),
    [
        *((pattern, "bc") for pattern in ("raw", "RAW/", "raw/*", "*/raw/*", "**/raw/**", "r?w")),
        *((pattern, "b") for pattern in ("/raw", "./raw", "photos/raw", "./photos/raw/", "{}/raw", "b.*")),
        *((pattern, "c") for pattern in ("*.PNG", "may\\raw", "may/**/*.png")),
        ("[old]", "d"),
        ("photos", ""),
    ],
)
def test_exclude_takes_patterns_for_any_input(tmp_path, monkeypatch, caplog, kind, pattern, gone):
    monkeypatch.chdir(tmp_path)
    names = {"a": "a.jpg", "b": "raw/b.jpg", "c": "may/raw/c.png", "d": "[old]/d.jpg"}
    source = folder = write_files(tmp_path / "photos", dict.fromkeys(names.values(), ""))
    if kind == "table":
        source = write_files(folder, {"list.csv": "photo\na\nb\nc\nd"}) / "list.csv"
    elif kind == "data set":
        images = [{"id": id_, "file_name": name, "width": 9, "height": 9} for id_, name in enumerate(names.values())]
        source = write_files(folder, {"coco.json": coco() | {"images": images}}) / "coco.json"
    kept = {Path(name).stem for name in photos_of(source, pattern.format(folder))}
    assert (kept, "fits nothing" in caplog.text) == (names.keys() - set(gone), not gone)


def test_a_relative_folder_is_recorded_from_the_file(tmp_path):
    write_files(tmp_path, {"out/labels.json": coco() | {"info": {"photos": "../shots"}}, "shots/a.jpg": PHOTO})
    assert read_dataset(tmp_path / "out/labels.json", None).examples[0].photo == tmp_path / "shots/a.jpg"


def test_boxes_are_not_used_on_a_photo_that_has_changed(tmp_path, monkeypatch, caplog):
    write_files(tmp_path, {"a.jpg": PHOTO, "b.jpg": PHOTO, "a.xml": voc(), "b.xml": voc("b.jpg")})
    dataset, digest = read_dataset(tmp_path, None), open_photo(tmp_path / "a.jpg").image_digest
    stored = tuple(replace(example, image_digest=digest) for example in dataset.examples)
    monkeypatch.setattr("phrasebox.datasets.voc.read", lambda *_: replace(dataset, examples=stored, left_out=LeftOut()))
    write_photo(tmp_path / "a.jpg", level=9)
    assert [example.photo_id for example in read_dataset(tmp_path, None).examples] == ["b.jpg"]
    assert "replaced or turned after their boxes were made (1, such as a.jpg)" in caplog.text
    write_photo(tmp_path / "b.jpg", orientation=3)
    with pytest.raises(PhraseboxError, match=r"replaced or turned .*\(2, "):
        read_dataset(tmp_path, None)
