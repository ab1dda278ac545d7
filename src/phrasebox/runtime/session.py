"""ONNX Runtime sessions, and the choice of device and threads."""

import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from phrasebox.errors import PhraseboxError, check_choice

_CPU = "CPUExecutionProvider"
_GPU_PROVIDERS = {"cuda": "CUDAExecutionProvider", "directml": "DmlExecutionProvider"}
DEVICES = ("auto", "cpu", *_GPU_PROVIDERS)
MAX_THREADS = 1024
RUNTIME_VERSION = onnxruntime.__version__
# DirectML takes one call at a time, even across sessions, and on any GPU two calls would only contend.
_GPU_LOCK = threading.Lock()


@dataclass(frozen=True)
class Compute:
    """Where networks run. No threads (0) lets ONNX Runtime take one for each physical core."""

    provider: str = _CPU
    threads: int = 0
    only_cpu: bool = False
    """The user asked for the CPU, so torch may not take a GPU that ONNX Runtime lacks."""

    @classmethod
    def choose(cls, device: str = "auto", threads: int | None = None) -> "Compute":
        check_choice("device", device, DEVICES)
        if threads is not None and (type(threads) is not int or not 1 <= threads <= MAX_THREADS):
            raise PhraseboxError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
        threads = threads or _allowed_cores()
        for name, provider in _GPU_PROVIDERS.items():
            if device in ("auto", name) and _provider_works(provider):
                return cls(provider, threads)
        if device in _GPU_PROVIDERS:
            package = "onnxruntime-gpu" if device == "cuda" else "onnxruntime-directml"
            raise PhraseboxError(f"device {device!r} is not available: it needs a GPU, and {package} for onnxruntime")
        return cls(_CPU, threads, only_cpu=device == "cpu")

    @property
    def on_gpu(self) -> bool:
        return self.provider != _CPU

    def on_cpu(self) -> "Compute":
        """For small networks, which finish on a CPU before a GPU has its inputs."""
        return replace(self, provider=_CPU)


class Session:
    """One network. It opens on a thread of its own, beside the others, and is safe to call from several threads."""

    def __init__(self, graph: Path | bytes, compute: Compute, is_optimised: bool = False) -> None:
        options = _options(compute)
        if is_optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        providers = [compute.provider, _CPU] if compute.on_gpu else [_CPU]
        self._turn = _GPU_LOCK if compute.on_gpu else nullcontext()

        def open_session() -> onnxruntime.InferenceSession:
            with self._turn:
                return onnxruntime.InferenceSession(graph, options, providers)

        opener = ThreadPoolExecutor(1)
        self._opening = opener.submit(open_session)
        opener.shutdown(wait=False)

    def opened(self) -> "Session":
        """Wait until it is open, and raise its error if it cannot be."""
        self._opening.result()
        return self

    @property
    def provider(self) -> str:
        return self._opening.result().get_providers()[0]

    def run(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Outputs by name. An input that the export dropped, because nothing reads it, is passed over."""
        input_names, output_names = self._names
        with self._turn:
            outputs = self._opening.result().run(output_names, {name: inputs[name] for name in input_names})
        return dict(zip(output_names, outputs, strict=True))

    @cached_property
    def _names(self) -> tuple[list[str], list[str]]:
        session = self._opening.result()
        return [value.name for value in session.get_inputs()], [value.name for value in session.get_outputs()]


def optimised(graph: bytes) -> bytes:
    """The graph as this version of ONNX Runtime rewrites it for any CPU. Opening a small one is mostly that work."""
    options = _options(Compute(threads=1))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(path := Path(folder, "graph.onnx"))
        onnxruntime.InferenceSession(graph, options, [_CPU])
        return path.read_bytes()


def _options(compute: Compute) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = compute.threads
    options.log_severity_level = 4  # Failures are raised; they need not be printed too.
    # Several sessions take turns on the same cores, so one that has finished must not spin.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # Sizes change from call to call, and DirectML does not allow it.
    return options


def _allowed_cores() -> int:
    """The size of the process's CPU set where that is restricted, which ONNX Runtime does not look at; else 0."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    return allowed if allowed < (os.cpu_count() or 0) else 0


def _provider_works(provider: str) -> bool:
    """A GPU build lists its provider even where the driver or the card is missing, so try it on an empty network."""
    if provider not in onnxruntime.get_available_providers():
        return False
    from onnx import parser

    probe = parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) {y = Relu(x)}')
    try:
        return Session(probe.SerializeToString(), Compute(provider)).provider == provider
    except Exception:  # ONNX Runtime's errors share no base class.
        return False
