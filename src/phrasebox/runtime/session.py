"""ONNX Runtime sessions, and the choice of device and threads."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from phrasebox.errors import PhraseboxError, check_choice

_CPU = "CPUExecutionProvider"
_GPU_PROVIDERS = {"cuda": "CUDAExecutionProvider", "directml": "DmlExecutionProvider"}
DEVICES = ("auto", "cpu", *_GPU_PROVIDERS)
MAX_THREADS = 1024


@dataclass(frozen=True)
class Compute:
    """Where networks run. No threads (0) lets ONNX Runtime take one for each physical core."""

    provider: str = _CPU
    threads: int = 0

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
        return cls(_CPU, threads)

    @property
    def on_gpu(self) -> bool:
        return self.provider != _CPU

    def on_cpu(self) -> "Compute":
        """For small networks, which finish on a CPU before a GPU has its inputs."""
        return Compute(_CPU, self.threads)


class Session:
    """One network, ready to run. Safe to call from several threads."""

    def __init__(self, graph: Path | bytes, compute: Compute) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = compute.threads
        options.log_severity_level = 4  # Failures are raised; they need not be printed too.
        # Several sessions take turns on the same cores, so one that has finished must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # Sizes change from call to call, and DirectML does not allow it.
        providers = [compute.provider, _CPU] if compute.on_gpu else [_CPU]
        self._session = onnxruntime.InferenceSession(graph, options, providers)
        self.input_names = [value.name for value in self._session.get_inputs()]
        self._output_names = [value.name for value in self._session.get_outputs()]

    @property
    def provider(self) -> str:
        return self._session.get_providers()[0]

    def run(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Outputs by name. An input that the export dropped, because nothing reads it, is passed over."""
        outputs = self._session.run(None, {name: inputs[name] for name in self.input_names})
        return dict(zip(self._output_names, outputs, strict=True))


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
