"""ONNX Runtime sessions, and the choice of device and threads."""

import ctypes
import math
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from weakref import WeakSet

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_inference_collection

from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.progress import warn_once
from phrasebox.runtime.checksums import cached_bytes

_CPU = "CPUExecutionProvider"
_GPU_PROVIDERS = {"cuda": "CUDAExecutionProvider", "directml": "DmlExecutionProvider"}
_GPU_PACKAGES = {"cuda": "onnxruntime-gpu", "directml": "onnxruntime-directml"}
DEVICES = ("auto", "cpu", *_GPU_PROVIDERS)
MAX_THREADS = 1024
RUNTIME_VERSION = onnxruntime.__version__
_MAX_OPTIMISED_BYTES = 20_000_000
# DirectML takes one call at a time, even across sessions, and on any GPU two calls would only contend.
_GPU_LOCK = threading.Lock()

# The variable comes too late in a program that imported onnxruntime before phrasebox.
if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
    onnxruntime.disable_telemetry_events()
_PRODUCT_GRAPH = """<ir_version: 8, opset_import: ["" : 17]>
product (float[Q, E] first, float[R, E] second) => (float[Q, R] products) {products = Gemm<transB = 1>(first, second)}
"""


@dataclass(frozen=True)
class Compute:
    """Where networks run. With `threads` 0, ONNX Runtime takes one for each physical core."""

    provider: str = _CPU
    threads: int = 0
    only_cpu: bool = False
    """The user asked for the CPU, so torch may not take a GPU that ONNX Runtime lacks."""

    @classmethod
    def choose(cls, device: str = "auto", threads: int | None = None) -> "Compute":
        check_choice("device", device, DEVICES)
        if threads is not None and (type(threads) is not int or not 1 <= threads <= MAX_THREADS):
            raise PhraseboxError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
        threads = threads or allowed_cores()
        for name, provider in _GPU_PROVIDERS.items():
            if device in ("auto", name) and _provider_works(provider):
                return cls(provider, threads)
        if device in _GPU_PROVIDERS:
            reason = _why_no_gpu(device) or f"it needs a GPU, and {_GPU_PACKAGES[device]} for onnxruntime"
            raise PhraseboxError(f"device {device!r} is not available: {reason}")
        for reason in filter(None, map(_why_no_gpu, _GPU_PROVIDERS if device == "auto" else ())):
            warn_once(f"Running on the CPU, because {reason}")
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
        """A path is that of a prepared network, in the folder of its weights."""
        options = _options(compute)
        if is_optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_mem_pattern = True  # These are small, and allocating is a tenth of their time.
        if isinstance(graph, Path) and not compute.on_gpu:
            # ONNX Runtime still makes the rewrites that depend on the processor. The others are 40% of the opening.
            # The file is read here: the opening thread would give up the GIL for it, and then wait out a tokenizer.
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(graph.parent))
            graph = cached_bytes(graph.with_suffix(f".{RUNTIME_VERSION}.bin"), partial(_optimised_if_small, graph))
        providers = [compute.provider, _CPU] if compute.on_gpu else [_CPU]
        self._turn = _GPU_LOCK if compute.on_gpu else nullcontext()
        self._on_gpu = compute.on_gpu
        if compute.on_gpu:
            _keep_fallbacks_off_stdout()
        self._create = partial(onnxruntime.InferenceSession, graph, options, providers)
        self._opening: Future[onnxruntime.InferenceSession] | None = self._start_opening()
        _SESSIONS.add(self)

    def opened(self) -> "Session":
        """Wait until it is open, and raise its error if it cannot be."""
        self._session()
        return self

    @property
    def provider(self) -> str:
        return self._session().get_providers()[0]

    @property
    def input_names(self) -> list[str]:
        return self._names[0]

    def run(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Outputs by name. An input that the export dropped, because nothing reads it, is passed over."""
        session, (input_names, output_names) = self._session(), self._names
        with self._turn:
            outputs = session.run(output_names, {name: inputs[name] for name in input_names})
        return dict(zip(output_names, outputs, strict=True))

    def before_fork(self) -> None:
        """A child would inherit the locks of a thread that is opening a session, but not the thread."""
        if self._opening:
            wait([self._opening])

    def after_fork(self) -> None:
        """In a child, which has none of the session's threads. It opens another when it first needs one."""
        # Freeing the inherited session, even at exit, would wait for those threads for ever.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._opening))
        self._opening = None

    def _start_opening(self) -> Future[onnxruntime.InferenceSession]:
        def open_session() -> onnxruntime.InferenceSession:
            with self._turn:
                return self._create()

        opener = ThreadPoolExecutor(1)
        opening = opener.submit(open_session)
        opener.shutdown(wait=False)
        return opening

    def _session(self) -> onnxruntime.InferenceSession:
        if self._opening is None:
            if self._on_gpu:
                raise PhraseboxError('a forked process cannot use its parent\'s GPU: start it with "spawn"')
            self._opening = self._start_opening()
        return self._opening.result()

    @cached_property
    def _names(self) -> tuple[list[str], list[str]]:
        session = self._session()
        return [value.name for value in session.get_inputs()], [value.name for value in session.get_outputs()]


_SESSIONS: WeakSet[Session] = WeakSet()


def _for_each_session(action: Callable[[Session], None]) -> None:
    for session in list(_SESSIONS):
        action(session)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=partial(_for_each_session, Session.before_fork),
        after_in_child=partial(_for_each_session, Session.after_fork),
    )


def _optimised_if_small(graph: Path) -> bytes:
    """Weights stay in their own file, but for those that are rewritten. Many would be slower to read than to redo."""
    rewritten = optimised(graph)
    return rewritten if len(rewritten) <= _MAX_OPTIMISED_BYTES else graph.read_bytes()


def optimised(graph: Path | bytes) -> bytes:
    """The graph as this version of ONNX Runtime rewrites it for any CPU. Opening a small one is mostly that work."""
    options = _options(Compute(threads=1))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.disable_prepacking", "1")  # It is never run.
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


def _keep_fallbacks_off_stdout() -> None:
    """ONNX Runtime prints a notice when it falls back to the CPU, at any time and on any thread.

    Redirecting stdout would redirect our results too, so its module gets a `print` that writes to stderr.
    """
    vars(onnxruntime_inference_collection)["print"] = lambda *words: print(*words, file=sys.stderr)


def _why_no_gpu(device: str) -> str | None:
    """None where ONNX Runtime's build for that device is not installed."""
    provider, package = _GPU_PROVIDERS[device], _GPU_PACKAGES[device]
    if provider in onnxruntime.get_available_providers():
        return f"{package} cannot start on this machine: check the GPU, its driver and its libraries"
    # Both builds install into one folder. If pip wrote the CPU build over it, only the GPU build's dist-info is left.
    if any(Path(onnxruntime.__file__).parent.parent.glob(f"{package.replace('-', '_')}-*.dist-info")):
        return (
            f"installing onnxruntime has replaced {package}: run pip uninstall onnxruntime, then "
            f"pip install --force-reinstall --no-deps {package}"
        )
    return None


def _provider_works(provider: str) -> bool:
    """A GPU build lists its provider even where the driver or the card is missing, so try it on an empty network."""
    if provider not in onnxruntime.get_available_providers():
        return False
    from onnx import parser

    probe = parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) {y = Relu(x)}')
    try:
        with redirect_stdout(sys.stderr):  # It prints its complaints, and stdout is for data.
            if provider == _GPU_PROVIDERS["cuda"]:
                onnxruntime.preload_dlls()  # It finds the CUDA libraries that pip installed.
            return Session(probe.SerializeToString(), Compute(provider)).provider == provider
    except Exception:  # ONNX Runtime's errors share no base class.
        return False


def allowed_cores(root: Path = Path("/")) -> int:
    """The size of the process's CPU set or of its CPU quota, if that is less than the machine has; else 0.

    ONNX Runtime counts the host's cores, whatever a container allows. `joblib.cpu_count` is no help: importing
    it adds 0.1 s to every command, and it reads only the root cgroup, so it misses systemd's CPUQuota on a service.
    """
    machine = os.cpu_count() or 0
    in_set = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    allowed = min(in_set, *map(math.ceil, _quotas(root)), machine)
    return allowed if allowed < machine else 0


def _quotas(root: Path) -> Iterator[float]:
    """In cores: those of the process's control groups, and of the groups above them."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controllers, and has both figures in one file.
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        inside = PurePosixPath(group.lstrip("/"))
        for level in (inside, *inside.parents):
            folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
            with suppress(OSError, ValueError):  # Without a quota there is no file, or it says "max" or -1.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    yield quota / period


class Product:
    """Large matrix products. NumPy's BLAS would ignore `threads`, and its idle threads would slow ONNX Runtime's."""

    def __init__(self, compute: Compute) -> None:
        from onnx import parser

        self._session = Session(parser.parse_model(_PRODUCT_GRAPH).SerializeToString(), compute.on_cpu())

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The (Q, R) inner products of the rows of (Q, E) and (R, E)."""
        first, second = (np.ascontiguousarray(rows, dtype=np.float32) for rows in (first, second))
        return self._session.run(first=first, second=second)["products"]
