"""`graph-open` and `similarity` need no file that is for research only, and PHRASEBOX_MODEL chooses them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import phrasebox
from phrasebox.errors import PhraseboxError
from phrasebox.loading import SHIPPED
from tests.support.helpers import EXAMPLES

RESEARCH_ONLY = ("graph", "phrases")


@pytest.fixture(scope="module")
def run_without_research_files(tmp_path_factory):
    """Runs Python on a copy of the package from which they are deleted."""
    package = shutil.copytree(Path(phrasebox.__file__).parent, tmp_path_factory.mktemp("open") / "phrasebox")
    for name in RESEARCH_ONLY:
        shutil.rmtree(package / "assets/models" / name)

    def run(model, *arguments):
        environment = os.environ | {"PYTHONPATH": str(package.parent), "PHRASEBOX_MODEL": model}
        command = [sys.executable, "-m", *map(str, arguments)]
        return subprocess.run(command, env=environment, cwd=Path(__file__).parents[1], capture_output=True, text=True)

    return run


@pytest.mark.weights
@pytest.mark.parametrize("name", ["graph-open", "similarity"])
def test_every_job_runs_without_the_research_only_files(run_without_research_files, tmp_path, name):
    result = run_without_research_files(name, "tests.support.every_job", tmp_path)
    assert (result.returncode, result.stdout.strip()) == (0, name), result.stderr


@pytest.mark.weights
def test_graph_does_need_them(run_without_research_files):
    result = run_without_research_files("graph", "phrasebox", "ground", "example:cat", "a cat")
    assert result.returncode == 2
    assert "not a model folder" in result.stderr


def test_the_notice_gives_the_terms_of_every_shipped_model():
    notice = (SHIPPED / "NOTICE").read_text()
    assert [one.name for one in SHIPPED.iterdir() if one.is_dir() and f"\n{one.name}/" not in notice] == []


@pytest.mark.weights
def test_a_model_that_is_named_comes_before_the_variable(cli, monkeypatch):
    monkeypatch.setenv("PHRASEBOX_MODEL", "graph-open")
    command = "detect", EXAMPLES / "cat.jpg", "cat", "--speed", "fast", "--json"
    assert json.loads(cli(*command).stdout)["model"] == "graph-open"
    assert json.loads(cli(*command, "--model", "similarity").stdout)["model"] == "similarity"


@pytest.mark.weights
def test_training_does_not_take_a_users_phrase_finder_for_its_own_run(cli, flickr, tmp_path):
    shutil.copytree(SHIPPED / "phrases", tmp_path / "phrases")
    before = (tmp_path / "phrases/model.json").read_bytes()
    result = cli("train", "graph", flickr, "--model", "graph-open", "--epochs", 1, "--out", tmp_path)
    assert (result.returncode, (tmp_path / "phrases/model.json").read_bytes()) == (2, before)


def test_a_variable_that_names_no_model_is_named(cli, monkeypatch):
    monkeypatch.setenv("PHRASEBOX_MODEL", "graph-opne")
    with pytest.raises(PhraseboxError, match="PHRASEBOX_MODEL: unknown model 'graph-opne'"):
        phrasebox.load()
    result = cli("ground", "example:cat", "a cat")
    assert (result.returncode, "PHRASEBOX_MODEL: unknown model" in result.stderr) == (2, True)
