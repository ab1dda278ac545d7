"""The cache of prepared networks, and the download that fills it."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

from phrasebox import PhraseboxError
from phrasebox.files import cache_folder
from phrasebox.runtime import prepared
from phrasebox.runtime.hub import MINILM, OWLVIT
from phrasebox.runtime.prepared import GRAPH_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session

WORDS = Pretrained("minilm-words", MINILM)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path))
    return tmp_path


def states(folder):
    return Session(folder / GRAPH_FILE, Compute()).run(tokens=np.array([101, 3899, 102]))["states"]


@pytest.mark.weights
def test_an_interrupted_first_run_leaves_a_cache_that_mends_itself(cache, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(prepared, "write_checksums", lambda folder: (_ for _ in ()).throw(KeyboardInterrupt))
        WORDS.folder()
    expected = states(WORDS.folder())
    os.truncate(WORDS.folder() / "weights.bin", 1000)
    np.testing.assert_array_equal(states(WORDS.folder()), expected)
    assert not list(cache.rglob("*.partial"))


@pytest.mark.weights
def test_the_optimised_graph_gives_what_the_prepared_one_does_when_it_is_moved_or_damaged(cache):
    plain = onnxruntime.InferenceSession(WORDS.folder() / GRAPH_FILE, providers=["CPUExecutionProvider"])
    (expected,) = plain.run(None, {"tokens": np.array([101, 3899, 102])})
    states(WORDS.folder())
    moved = WORDS.folder().rename(cache / "moved")
    np.testing.assert_array_equal(states(moved), expected)
    (optimised,) = moved.glob("graph.*.bin")
    os.truncate(optimised, 1000)
    np.testing.assert_array_equal(states(moved), expected)
    assert optimised.stat().st_size > 1000


@pytest.mark.weights
def test_a_first_run_minds_no_file_of_the_working_folder(cache, monkeypatch):
    monkeypatch.chdir(cache)
    (cache / "weights.bin").write_text("mine")
    assert states(WORDS.folder()).shape == (3, 384)
    assert (cache / "weights.bin").read_text() == "mine"


@pytest.mark.weights
def test_concurrent_first_runs_all_get_a_working_network(cache):
    script = (
        "from phrasebox.language.word_states import *;"
        "print(WordEncoder(Compute()).encode([('a', 'dog')])[0].astype(float).sum())"
    )
    with ThreadPoolExecutor(3) as pool:
        printed = set(pool.map(lambda _: subprocess.check_output([sys.executable, "-c", script]), range(3)))
    assert len(printed) == 1


@pytest.mark.weights
def test_weights_come_from_a_folder_and_are_checked(cache, monkeypatch):
    folder = cache / "weights/all-MiniLM-L6-v2"
    folder.mkdir(parents=True)
    (folder / "model.safetensors").symlink_to(MINILM.file("model.safetensors"))
    tokenizer = MINILM.file("tokenizer.json").read_bytes()
    monkeypatch.setenv("PHRASEBOX_WEIGHTS", str(folder.parent))
    with pytest.raises(PhraseboxError, match=r"tokenizer\.json: missing"):
        WORDS.folder()
    (folder / "tokenizer.json").write_bytes(tokenizer + b" ")
    with pytest.raises(PhraseboxError, match=r"not the known tokenizer\.json"):
        WORDS.folder()
    (folder / "tokenizer.json").write_bytes(tokenizer)
    assert states(WORDS.folder()).shape == (3, 384)


def test_offline_with_nothing_cached_says_what_to_download(cache):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(cache / "hub")}
    command = [sys.executable, "-m", "phrasebox", "ground", "example:cat", "a cat"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert OWLVIT.name in result.stderr
    assert "phrasebox download" in result.stderr


@pytest.mark.weights
def test_onnx_runtime_keeps_no_device_id_and_no_queue_of_usage_events(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "PHRASEBOX_CACHE": str(cache_folder())}
    WORDS.folder()
    script = "from phrasebox.language.word_states import *; WordEncoder(Compute()).encode([('dog',)])"
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not list(tmp_path.iterdir())


def test_telemetry_is_turned_off_in_a_program_that_imported_onnx_runtime_first():
    script = (
        "import onnxruntime; onnxruntime.disable_telemetry_events = lambda: print('off');"
        "import os; del os.environ['ORT_DISABLE_TELEMETRY'];"  # Only now, so that this test itself reports nothing.
        "import phrasebox.runtime.session"
    )
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "off\n"


def test_calls_on_a_gpu_take_turns(monkeypatch):
    inside, most = [], []

    class Counting:
        def __init__(self, *_):
            self.get_inputs = self.get_outputs = list

        def run(self, *_):
            inside.append(self)
            time.sleep(0.01)
            most.append(len(inside))
            inside.pop()
            return []

    monkeypatch.setattr(onnxruntime, "InferenceSession", Counting)
    sessions = [Session(b"", Compute("DmlExecutionProvider")) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Session.run, sessions * 4))
    assert most == [1] * 8


def test_a_listed_gpu_provider_that_cannot_start_is_not_chosen(monkeypatch):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this build may have a working GPU")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.warns(UserWarning):
        assert not Compute.choose("auto").on_gpu
