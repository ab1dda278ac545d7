"""The cache of pre-trained networks that are bound, quantised and ready to open."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from phrasebox.errors import SetupError
from phrasebox.files import ASSETS, cache_folder
from phrasebox.progress import progress
from phrasebox.runtime.checksums import is_intact, write_checksums
from phrasebox.runtime.hub import HubModel
from phrasebox.runtime.session import Compute, Session

if TYPE_CHECKING:
    from phrasebox.runtime.quantise import Normalisation

# Raise it when the same graph and weights would be prepared differently.
_RECIPE_VERSION = 1
_PEAKS, _STUDENT = "peaks.safetensors", "student.safetensors"
_CHECKPOINT = "model.safetensors"
GRAPH_FILE = "graph.onnx"
TABLE_FILE = "table.npy"
_WEIGHTS_FILE = "weights.bin"
_LEAST_EXTERNAL_BYTES = 1024  # Shapes and axes have to stay in the graph.


@dataclass(frozen=True)
class Pretrained:
    """A weightless graph of the package, and the hub model that fills it."""

    graph: str
    source: HubModel
    precision: Literal["fp32", "int8", "int8-rows"] = "fp32"
    is_student: bool = False
    """The smaller tower of `runtime.students`, in place of the published one."""
    pixels: "Normalisation | None" = None
    """What the graph does to its patches. Given that, in int8 their embedding is in integers too."""

    @cached_property
    def name(self) -> str:
        """Changes with anything that changes the network's results."""
        digest = hashlib.sha256(f"{_RECIPE_VERSION} {self.source.revision}".encode())
        for suffix, is_used in ("onnx", True), (_PEAKS, self.precision != "fp32"), (_STUDENT, self.is_student):
            if is_used and self._asset(suffix).exists():
                digest.update(self._asset(suffix).read_bytes())
        return f"{self.graph}-{self.precision}-{digest.hexdigest()[:8]}"

    def folder(self) -> Path:
        """The folder with the graph and the tokenizer's files."""
        return _prepared(self.name, self._build)

    def session(self, compute: Compute) -> Session:
        return Session(self.folder() / GRAPH_FILE, compute)

    def _asset(self, suffix: str) -> Path:
        return ASSETS / "graphs" / f"{self.graph}.{suffix}"

    def _build(self, folder: Path) -> None:
        import onnx
        from safetensors.numpy import load_file

        from phrasebox.runtime import graphs, quantise, students

        checkpoint = self.source.file(_CHECKPOINT)
        _copy_other_files(self.source, folder)
        with progress(None, f"Preparing {self.graph} (once)", unit="step", total=3) as bar:
            model = onnx.load(self._asset("onnx"))
            weights = graphs.read_weights(model, checkpoint)
            bar.update()
            if self.is_student:
                students.make_student(model, weights, load_file(self._asset(_STUDENT)))
            if self.precision != "fp32":
                if self.pixels:
                    quantise.quantise_patch_embedding(model, weights, self.pixels)
                if self._asset(_PEAKS).exists():
                    quantise.smooth(model, weights, load_file(self._asset(_PEAKS)))
                (quantise.quantise if self.precision == "int8" else quantise.quantise_by_row)(model, weights)
            graphs.bind(model, weights)
            bar.update()
            # Weights in a file of their own are memory-mapped when the graph is opened.
            # onnx's `save_as_external_data` would refuse if the working folder had a file of that name.
            for tensor in model.graph.initializer:
                if len(tensor.raw_data) >= _LEAST_EXTERNAL_BYTES:
                    onnx.external_data_helper.set_external_data(tensor, _WEIGHTS_FILE)
            onnx.save(model, folder / GRAPH_FILE)
            bar.update()


def word_table(source: HubModel, table: str) -> Path:
    """A folder with the tokenizer's files and a table of words, of which a run reads few rows and so maps it."""

    def build(folder: Path) -> None:
        from phrasebox.runtime.graphs import copy_table

        copy_table(source.file(_CHECKPOINT), table, folder / TABLE_FILE)
        _copy_other_files(source, folder)

    return _prepared(f"{source.name.rpartition('/')[2]}-words-{source.revision[:8]}", build)


def _copy_other_files(source: HubModel, folder: Path) -> None:
    for name in source.sha256.keys() - {_CHECKPOINT}:
        shutil.copyfile(source.file(name), folder / name)


def _prepared(name: str, build: Callable[[Path], None]) -> Path:
    """A folder of the cache. It is built on first use, by one process at a time."""
    folder = cache_folder() / "prepared" / name
    if is_intact(folder):
        return folder
    from filelock import FileLock

    partial = folder.with_name(f"{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if not is_intact(folder):
                for stale in (partial, folder):
                    shutil.rmtree(stale, ignore_errors=True)
                partial.mkdir()
                build(partial)
                write_checksums(partial)
                partial.rename(folder)
    except OSError as error:
        raise SetupError(
            f"{folder.parent}: cannot write the model cache: {error.strerror or error}; set PHRASEBOX_CACHE to another"
        ) from None
    return folder
