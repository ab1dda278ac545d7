"""Put weights from a safetensors file into a graph that was exported without them."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors import safe_open

Weights = dict[str, np.ndarray]
_ROWS_AT_ONCE = 8192


def read_weights(model: onnx.ModelProto, path: Path) -> Weights:
    """Those tensors of the file that are inputs of the graph. Half-precision ones become float32."""
    with safe_open(path, "numpy") as file:
        stored = set(file.keys())
        weights = {value.name: file.get_tensor(value.name) for value in model.graph.input if value.name in stored}
    return {name: array.astype(np.float32) if array.dtype == np.float16 else array for name, array in weights.items()}


def copy_table(checkpoint: Path, name: str, out: Path) -> None:
    """Write one matrix of a safetensors file as a NumPy file in half precision, without ever holding all of it."""
    with safe_open(checkpoint, "numpy") as file, out.open("wb") as copy:
        table = file.get_slice(name)
        rows, width = table.get_shape()
        np.lib.format.write_array_header_1_0(copy, {"descr": "<f2", "fortran_order": False, "shape": (rows, width)})
        for first in range(0, rows, _ROWS_AT_ONCE):
            copy.write(table[first : min(rows, first + _ROWS_AT_ONCE)].astype("<f2").tobytes())


def bind(model: onnx.ModelProto, weights: Weights) -> None:
    """Turn the graph's weight inputs into constants. `weights` is emptied on the way, so that none is held twice."""
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"  # Older ONNX Runtimes give nodes that they fuse from nameless ones the same name.
    used = {name for node in model.graph.node for name in node.input}
    real_inputs = [value for value in model.graph.input if value.name in used and value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(real_inputs)
    while weights:
        name, array = weights.popitem()
        if name in used:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
