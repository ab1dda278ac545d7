"""The inputs of `label`, as people save them."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebox import PhraseboxError
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.labelling.rows import open_input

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
    text, path = io.StringIO(), tmp_path_factory.mktemp("table") / "list.csv"
    csv.writer(text, delimiter=separator).writerows([("image", "caption"), *(("a.jpg", own) for own in captions)])
    path.write_text(text.getvalue(), newline="")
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
