"""The cache of pre-trained networks that are bound, quantised and ready to open."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from phrasebox.errors import SetupError
from phrasebox.files import ASSETS, cache_folder
from phrasebox.progress import progress
from phrasebox.runtime.checksums import is_intact, write_checksums
from phrasebox.runtime.hub import HubModel
from phrasebox.runtime.session import Compute, Session

# Raise it when the same graph and weights would be prepared differently.
_RECIPE_VERSION = 1
_PEAKS, _NEURONS = "peaks.safetensors", "neurons.safetensors"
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
    table: str | None = None
    """A large table of the hub model, of which a run reads few rows. It is kept apart, to be memory-mapped."""

    @property
    def name(self) -> str:
        """Changes with anything that changes the network's results."""
        digest = hashlib.sha256(f"{_RECIPE_VERSION} {self.source.revision}".encode())
        for suffix in ("onnx", _PEAKS, _NEURONS) if self.precision != "fp32" else ("onnx",):
            if self._asset(suffix).exists():
                digest.update(self._asset(suffix).read_bytes())
        return f"{self.graph}-{self.precision}-{digest.hexdigest()[:8]}"

    def folder(self) -> Path:
        """The folder with the graph and the tokenizer's files. It is built on first use, by one process at a time."""
        folder = cache_folder() / "prepared" / self.name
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
                    self._build(partial)
                    partial.rename(folder)
        except OSError as error:
            raise SetupError(
                f"{folder.parent}: cannot write the model cache: {error.strerror or error}; "
                "set PHRASEBOX_CACHE to another"
            ) from None
        return folder

    def session(self, compute: Compute) -> Session:
        return Session(self.folder() / GRAPH_FILE, compute)

    def _asset(self, suffix: str) -> Path:
        return ASSETS / "graphs" / f"{self.graph}.{suffix}"

    def _build(self, folder: Path) -> None:
        import onnx
        from safetensors.numpy import load_file

        from phrasebox.runtime import graphs, quantise

        files = {name: self.source.file(name) for name in self.source.sha256}
        with progress(None, f"Preparing {self.graph} (once)", unit="step", total=3) as bar:
            model = onnx.load(self._asset("onnx"))
            checkpoint = files.pop("model.safetensors")
            if self.table:
                graphs.copy_table(checkpoint, self.table, folder / TABLE_FILE)
            weights = graphs.read_weights(model, checkpoint)
            bar.update()
            if self.precision != "fp32":
                if self._asset(_NEURONS).exists():
                    quantise.drop_neurons(weights, load_file(self._asset(_NEURONS)))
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
            for name, path in files.items():
                shutil.copyfile(path, folder / name)
            write_checksums(folder)
            bar.update()
