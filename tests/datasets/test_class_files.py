"""The file of `--classes`, as people type and save it."""

import pytest

from phrasebox import PhraseboxError
from phrasebox.datasets.class_lists import read_classes
from tests.support.workbook import write_workbook

PLAIN, NUMBERED = [(0, "cat"), (1, "hot dog")], [(3, "cat"), (7, "hot dog")]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "0 cat\n1 hot dog\n", PLAIN),
        ("a.txt", "- cat\n- hot dog\n", PLAIN),
        ("a.txt", '"cat",\n"hot dog",\n', PLAIN),
        ("a.txt", "3: cat\n\n7: hot dog", NUMBERED),
        ("a.txt", "3\tcat\n7\thot dog", NUMBERED),
        ("a.txt", "id\tname\n3\tcat\n7\thot dog\n", NUMBERED),
        ("a.txt", "7 up\ncat", [(0, "7 up"), (1, "cat")]),
        ("a.txt", '"10 euro"\n"man, seated"', [(0, "10 euro"), (1, "man, seated")]),
        ("a.csv", "cat\nhot dog\n", PLAIN),
        ("a.csv", "3;cat\n7;hot dog\n", NUMBERED),
        ("a.csv", "Our classes\n\nClass\ncat\nhot dog\n", PLAIN),
        ("a.csv", "Our classes;\nName;ID\ncat;3,0\nhot dog;7,0\n;\n", NUMBERED),
        ("a.yaml", "names: {3: cat, 7: hot dog}\nnc: 2", NUMBERED),
        ("a.yaml", "[no, 010]", [(0, "no"), (1, "010")]),
        ("a.yaml", "names: [cat, '-']", [(0, "cat"), (1, "class 1")]),
        ("a.json", '{"categories": [{"id": 0, "name": "cat"}, {"id": 3, "name": "cat"}]}', [(3, "cat")]),
    ],
)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_classes_meant(tmp_path, name, text, expected, encoding, line_end):
    (tmp_path / name).write_text(text, encoding, newline=line_end)
    assert [(category.id, category.name) for category in read_classes(tmp_path / name)] == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- {Name: cat, ID: 4, Threshold: 0.6, aliases: [kitten]}"),
        ("a.json", '[{"label": "cat", "class_id": "4", "conf": 0.6, "synonyms": "kitten"}]'),
        ("a.csv", "id,name,thresh,alias\n4,cat,60%,kitten"),
        ("a.xlsx", None),
    ],
)
def test_settings_under_other_spellings(tmp_path, name, text):
    if text:
        (tmp_path / name).write_text(text)
    else:
        write_workbook(tmp_path / name, {"One": [["ID", "Name", "Threshold", "Synonyms"], [4, "cat", 0.6, "kitten"]]})
    (category,) = read_classes(tmp_path / name)
    assert (category.id, category.name, category.threshold, category.synonyms) == (4, "cat", 0.6, ("kitten",))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "cat, dog, spoon", "line 1: .* one class or several"),
        ("a.txt", "cat . dog .", "one class or several"),
        ("a.csv", "cat;dog", "one class or several"),
        ("a.csv", "cat,0.5\ndog,0.3", "one class or several"),
        ("a.txt", "10 euro\n20 euro", "an id or a part of the name"),
        ("a.txt", "0: cat\ndog", "starts with an id"),
        ("a.csv", "bottle\ncap\nlabel\ncork", "line 3: 'label' may be a class or the header"),
        ("a.csv", 'id,name\n1,"cat\n2,dog\n3,pipe of 12"', "line 2: .*stray quote"),
        ("a.csv", "name,treshold\ncat,0.5", "'treshold' is not read"),
        ("a.csv", "name,threshold\ncat,#DIV/0!", "line 2: the threshold of 'cat' must be a number"),
        ("a.yaml", "threshold: 0.5\nclasses: [cat]", "'threshold' is not read"),
        ("a.yaml", "0: cat\n0: dog", "a key stands twice"),
        ("a.yaml", "cat: [kitten]", "'cat' is no id"),
        ("a.xlsx", "name\ncat", "not a readable workbook"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(PhraseboxError, match=cause):
        read_classes(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("a.csv", "name,max_count\ncat,3", "max_count"),
        ("a.yaml", "- {name: cat, weight: 2}", "weight"),
        ("a.txt", "cat\ndog, spoon", "line 2"),
        ("a.txt", "name\ncat", "heading"),
        ("a.csv", "Animal\ncat", "Animal"),
    ],
)
def test_what_is_passed_over_or_taken_on_trust_is_named(tmp_path, monkeypatch, name, text, named):
    warnings = []
    monkeypatch.setattr("phrasebox.progress.log.warning", warnings.append)
    (tmp_path / name).write_text(text)
    assert "cat" in [category.name for category in read_classes(tmp_path / name)]
    assert named in "".join(warnings).replace(str(tmp_path), "")
