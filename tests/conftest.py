import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from huggingface_hub import constants as hub_settings
from hypothesis import settings

import phrasebox  # Before any test imports ONNX Runtime, so that its telemetry is off.
from tests.support.helpers import EXAMPLES, THREE_PLACES, example, pasted, write_flickr

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Parallel workers have a core each. With more threads they would spin against each other.
THREADS = 1 if "PYTEST_XDIST_WORKER" in os.environ else None

MARKER_OF_FIXTURE = {
    "model": "weights",
    "similarity": "weights",
    "each_model": "weights",
    "samples": "samples",
    "browser": "browser",
}
EMPTY_CACHE = pytest.StashKey[str]()
WEIGHTS_ASKED_FOR = pytest.StashKey[list]()


def pytest_configure(config):
    os.environ.pop("PHRASEBOX_MODEL", None)
    folder = tempfile.TemporaryDirectory(prefix="phrasebox-no-weights-")
    config.stash[EMPTY_CACHE] = folder.name
    config.add_cleanup(folder.cleanup)


def pytest_itemcollected(item):
    """Most markers follow from a test's fixtures. One that opens a model in another way is marked by hand."""
    for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
        item.add_marker(MARKER_OF_FIXTURE[fixture])
    if not any(map(item.get_closest_marker, ("weights", "samples", "browser", "slow"))):
        item.add_marker("quick")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files of quick tests go last, so that no worker of xdist is left alone with a long file at the end."""
    totals = Counter(item.path for item in items)
    quick = Counter(item.path for item in items if item.get_closest_marker("quick"))
    items.sort(key=lambda item: (quick[item.path] / totals[item.path], item.path))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test without the marker `weights` finds empty caches and an offline hub, and so do its subprocesses."""
    asked_for = item.stash[WEIGHTS_ASKED_FOR] = []

    def refuse(hub_model, filename):
        asked_for.append(hub_model.name)
        pytest.fail(f"a test that needs {hub_model.name} must be marked `weights`")

    with pytest.MonkeyPatch.context() as patch:
        if THREADS:
            patch.setattr("phrasebox.runtime.session.allowed_cores", lambda: THREADS)
        if not item.get_closest_marker("weights"):
            patch.setattr("phrasebox.runtime.hub.HubModel.file", refuse)
            patch.delenv("PHRASEBOX_WEIGHTS", raising=False)
            patch.setenv("PHRASEBOX_CACHE", item.config.stash[EMPTY_CACHE])
            for name, value in (("HF_HUB_CACHE", item.config.stash[EMPTY_CACHE]), ("HF_HUB_OFFLINE", True)):
                patch.setenv(name, str(value))
                patch.setattr(hub_settings, name, value)
        return (yield)


@pytest.fixture(autouse=True)
def no_unmarked_weights(request):
    """A refusal on another thread, such as a server's, would not fail the test by itself."""
    yield
    assert not request.node.stash[WEIGHTS_ASKED_FOR], "this test must be marked `weights`"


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
