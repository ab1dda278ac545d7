import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import phrasebox  # Before any test imports ONNX Runtime, so that its telemetry is off.
from tests.support.helpers import EXAMPLES, THREE_PLACES, example, pasted, write_flickr

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def model():
    return phrasebox.load()


@pytest.fixture(scope="session")
def similarity():
    return phrasebox.load("similarity")


@pytest.fixture(scope="session", params=["model", "similarity"])
def each_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def coffee(model):
    return model.encode(EXAMPLES / "coffee.jpg")


@pytest.fixture(scope="session")
def astronaut(model):
    return model.encode(EXAMPLES / "astronaut.jpg")


@pytest.fixture(scope="session")
def row_of_cups():
    return pasted(example("coffee").crop((60, 0, 500, 400)), (900, 560), *THREE_PLACES)


@pytest.fixture(scope="session")
def flickr(tmp_path_factory):
    return write_flickr(tmp_path_factory.mktemp("flickr"))


@pytest.fixture(scope="session")
def samples():
    """The folder of real data sets. The checks that need it run where PHRASEBOX_SAMPLES names it."""
    if not os.environ.get("PHRASEBOX_SAMPLES"):
        pytest.skip("PHRASEBOX_SAMPLES is not set")
    return Path(os.environ["PHRASEBOX_SAMPLES"])


@pytest.fixture(scope="module")
def browser():
    from tests.support.browsing import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process, and gives its exit code, stdout and stderr."""
    from phrasebox.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["phrasebox", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return run
