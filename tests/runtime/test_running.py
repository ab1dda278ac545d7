"""The machine around a model: forks, containers, GPU builds, a failed download and a damaged cache."""

import http.server
import io
import os
import socket
import subprocess
import sys
import threading

import onnxruntime
import pytest
from onnx import parser

from phrasebox import PhraseboxError
from phrasebox.files import ASSETS
from phrasebox.runtime import session
from phrasebox.runtime.checksums import is_intact, write_checksums
from phrasebox.runtime.folder import ModelFolder
from phrasebox.runtime.session import Compute, allowed_cores
from tests.support.dataset_files import write_files
from tests.support.helpers import EXAMPLES

FORKS = """
import multiprocessing, os, sys, phrasebox

model = phrasebox.load(speed="fast", threads=2)

def box(_):
    return model.ground(sys.argv[1], "a cat").phrases[0].box

with multiprocessing.get_context("fork").Pool(1) as pool:  # While the networks are still opening.
    assert pool.map(box, [0]) == [box(0)]
if not (child := os.fork()):
    sys.exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
"""


@pytest.mark.weights
def test_a_forked_child_grounds_and_exits():
    subprocess.run([sys.executable, "-c", FORKS, EXAMPLES / "cat.jpg"], check=True, timeout=120)


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 0),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "max 100000"}, 1),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 0),
    ],
)
def test_threads_follow_a_cpu_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    write_files(tmp_path, {"proc/self/cgroup": groups})
    write_files(tmp_path / "sys/fs/cgroup", files)
    assert allowed_cores(tmp_path) == cores


def test_a_gpu_build_that_pip_wrote_over_is_named(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime_gpu-1.22.0.dist-info").mkdir()
    monkeypatch.setattr(onnxruntime, "__file__", str(tmp_path / "onnxruntime/__init__.py"))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(session, "warn_once", (warnings := []).append)
    assert not Compute.choose("cpu").on_gpu and not warnings
    assert not Compute.choose("auto").on_gpu and "replaced onnxruntime-gpu" in warnings[0]
    with pytest.raises(PhraseboxError, match="force-reinstall"):
        Compute.choose("cuda")


def test_cudas_libraries_are_loaded_before_it_is_tried(monkeypatch):
    calls = []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: calls.append("preload"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_: calls.append("open"))
    Compute.choose("auto")
    assert calls == ["preload", "open"]


def test_a_gpu_that_cannot_start_prints_nothing_among_the_data(monkeypatch, capsys):
    """ONNX Runtime's own fallback runs, and prints; only the step that would reach the GPU is imitated."""
    create = onnxruntime.InferenceSession._create_inference_session

    def fail_on_a_gpu(self, providers, *options):
        self._fallback_providers = ["CPUExecutionProvider"]
        if "CUDAExecutionProvider" in providers:
            raise RuntimeError("CUDA failure 100")
        create(self, providers, *options)

    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", fail_on_a_gpu)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("no CUDA libraries"))
    assert not Compute.choose("auto").on_gpu
    # A GPU that starts may still fail on a large network.
    graph = parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) {y = Abs(x)}')
    session.Session(graph.SerializeToString(), Compute("CUDAExecutionProvider")).opened()
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("CUDA failure 100")) == ("", 2)


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(403)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"HF_ENDPOINT": "http://127.0.0.1:{open}"}, "HTTP 403"),
        ({"HF_ENDPOINT": "https://127.0.0.1:{open}"}, "TLS failed"),
        ({"HF_ENDPOINT": "https://127.0.0.1:{open}", "https_proxy": "http://me:secret@127.0.0.1:{closed}"}, "proxy"),
        ({"HF_ENDPOINT": "http://127.0.0.1:{open}", "HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE is set"),
    ],
)
def test_a_failed_download_names_its_cause(tmp_path, variables, cause):
    # The client waits between its tries.
    script = "import time; time.sleep = float; from phrasebox.runtime.hub import MINILM; MINILM.file('tokenizer.json')"
    ignored = ("HF_", "PHRASEBOX_WEIGHTS")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(ignored) and "proxy" not in name.lower()
    }
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever).start()
        ports = {"open": server.server_port, "closed": closed.getsockname()[1]}
        environment = kept | {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment |= {name: value.format(**ports) for name, value in variables.items()}
        try:
            result = subprocess.run(
                [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=100
            )
        finally:
            server.shutdown()
    message = result.stderr.splitlines()[-1]
    assert ("SetupError" in message, cause in message, "secret" in message) == (True, True, False), message


def test_damage_at_the_same_size_fails_the_checksum_and_a_copy_does_not(tmp_path):
    weights = write_files(tmp_path, {"weights.bin": "sound"}) / "weights.bin"
    write_checksums(tmp_path)
    os.utime(weights, (1, 1))
    assert is_intact(tmp_path)
    (tmp_path / "digests.json").unlink()  # As the first release left its cache.
    assert is_intact(tmp_path)
    weights.write_text("round")
    assert not is_intact(tmp_path)


def test_a_small_networks_damaged_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path))
    folder = ModelFolder.open(ASSETS / "models/phrases", "phrases")
    folder.runner(Compute())
    (cached,) = tmp_path.glob("prepared/bound-*/*")
    damaged = bytearray(cached.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    cached.write_bytes(damaged)
    folder.runner(Compute())
    assert cached.read_bytes() != damaged


def test_ground_many_goes_on_after_an_empty_pair_and_reads_a_reused_file_at_once(similarity):
    def pairs():
        file = io.BytesIO()
        for name in ("cat", "coffee", None, "cat"):
            file.truncate(file.seek(0))
            file.write((EXAMPLES / f"{name or 'cat'}.jpg").read_bytes())
            yield (file, "a cat") if name else ()

    first, second, error, last = similarity.ground_many(pairs())
    assert ([first.width, second.width, last.width], type(error)) == ([451, 600, 451], PhraseboxError)


def test_ctrl_c_while_the_command_is_still_importing_gets_exit_130_and_no_traceback():
    program = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, about: event == "import" and about[0] == "numpy" and signal.raise_signal(signal.SIGINT))
from phrasebox.__main__ import main
main()
"""
    result = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "phrasebox: interrupted\n")
