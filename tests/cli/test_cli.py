import json
import shutil

import pytest
from PIL import Image

from phrasebox.cli.main import app
from phrasebox.runtime.prepared import Pretrained
from tests.support.helpers import CUP, EXAMPLES, overlap


@pytest.mark.weights
def test_json_has_a_line_for_each_caption_and_pictures_are_numbered(cli, tmp_path):
    # In int8 this relation scores from 0.34 to 0.65, by the processor's rounding; in fp32 it scores 0.96.
    options = ["--speed", "accurate", "--json", "--draw", tmp_path / "new/out.png"]
    result = cli("ground", "example:coffee", "a cup", "a cup on a saucer", *options)
    first, second = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 0
    assert overlap(first["phrases"][0]["box"], CUP) > 0.7
    assert 0.5 < second["relations"][0].pop("score") < 1
    assert second["relations"] == [{"subject": 0, "predicate": "on", "object": 1}]
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["out-1.png", "out-2.png"]
    with Image.open(tmp_path / "new/out-1.png") as picture:
        assert picture.format == "PNG"


@pytest.mark.weights
def test_the_table_marks_absence_and_keeps_control_codes_out(cli):
    lines = cli("ground", "example:coffee", "a cup beside a bulldozer \x1b\x07").stdout.splitlines()
    assert lines[0] == r"a cup beside a bulldozer \x1b\x07"
    assert lines[3].startswith("a bulldozer")
    assert lines[3].endswith("absent")
    assert lines[4] == "a cup -beside-> a bulldozer"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ground", "missing.jpg", "a cat"], "missing.jpg: cannot be read"),
        pytest.param(["ground", "cut.jpg", "a cat"], "cut.jpg: the photo cannot be decoded", marks=pytest.mark.weights),
        (["ground", "notes.txt", "a cat"], "notes.txt: not a photo"),
        (["ground", ".", "a cat"], "Is a directory"),
        (["ground", "example:dog", "a dog"], "astronaut, cat, coffee"),
        (["ground", "cat.jpg", ""], "the caption is empty"),
        pytest.param(["ground", "cat.jpg", "一只狗"], "English", marks=pytest.mark.weights),
        (["ground", "cat.jpg", "a cat", "--draw", "cat.jpg"], "would be lost"),
        (["ground", "cat.jpg", "a cat", "--draw", "out.svg"], ".png"),
        (["ground", "cat.jpg", "a cat", "--draw", "notes.txt/out.png"], "not a folder"),
        (["ground", "cat.jpg", "a cat", "--model", "."], "not a model folder"),
        (["download", "--speed", "max"], "accurate, balanced, fast"),
        (["ground", "cat.jpg"], "`phrasebox ground --help`"),
        (["ground", "cat.jpg", "a cat", "--top-k", "many"], "--top-k"),
        (["train", "graph", "nowhere"], "--out"),
        (["grund"], "No such command"),
        (["evaluate", "nowhere"], "no such file or folder"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "cat.jpg", tmp_path)
    (tmp_path / "cut.jpg").write_bytes((EXAMPLES / "cat.jpg").read_bytes()[:5000])
    (tmp_path / "notes.txt").write_text("hello")
    result = cli(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_help_lists_the_everyday_commands_and_then_the_research_ones(cli):
    sections = cli("--help").stdout.split("Everyday commands:\n")[1].split("\nResearch commands:\n")
    everyday, research = ([line.split()[0] for line in section.splitlines()] for section in sections)
    assert (everyday[:2], research) == (["ground", "detect"], ["train", "probe", "transfer"])
    assert sorted(everyday + research) == sorted(app.commands)


def test_ctrl_c_gets_exit_130_and_no_traceback(cli, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("phrasebox.cli.options.load", interrupt)
    result = cli("ground", "example:cat", "a cat")
    assert (result.returncode, result.stdout, result.stderr.strip()) == (130, "", "phrasebox: interrupted")


@pytest.mark.weights
def test_a_sentence_without_quotes_gets_a_hint(cli):
    assert "in quotes" in cli("ground", "example:cat", "a", "cat", "--speed", "fast").stderr
    assert cli("ground", "example:cat", "cat", "whiskers", "--speed", "fast").stderr == ""


@pytest.mark.weights
def test_the_table_marks_what_is_excluded_and_what_was_not_checked(cli):
    lines = cli("ground", "example:coffee", "a chipped cup but not the spoon", "--speed", "fast").stdout.splitlines()
    assert lines[3].split() == ["the", "spoon", "other", "excluded"]
    assert lines[-2] == "not checked: chipped"


@pytest.mark.weights
@pytest.mark.parametrize(("speed", "expected"), [("balanced", 3), ("fast", 0)])
def test_download_prepares_siglip_where_the_speed_uses_it(cli, monkeypatch, speed, expected):
    prepared, folder = set(), Pretrained.folder
    monkeypatch.setattr(Pretrained, "folder", lambda self: prepared.add(self.graph) or folder(self))
    assert cli("download", "--speed", speed).returncode == 0
    assert sum(graph.startswith("siglip") for graph in prepared) == expected
