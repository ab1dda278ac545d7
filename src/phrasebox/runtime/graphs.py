"""Edits of ONNX graphs: binding weights from a safetensors file to one, and cutting one in two."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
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
    _rearrange(model.graph, weights)
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"  # Older ONNX Runtimes give nodes that they fuse from nameless ones the same name.
    used = {name for node in model.graph.node for name in _reads(node)}
    real_inputs = [value for value in model.graph.input if value.name in used and value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(real_inputs)
    while weights:
        name, array = weights.popitem()
        if name in used:
            model.graph.initializer.append(numpy_helper.from_array(array, name))


def _rearrange(graph: onnx.GraphProto, weights: Weights) -> None:
    """Flatten and transpose weights now. ONNX Runtime would hold its own copies, in place of mapping them."""
    for node in list(graph.node):
        if node.op_type in ("Flatten", "Transpose") and (array := weights.get(node.input[0])) is not None:
            settings = {one.name: helper.get_attribute_value(one) for one in node.attribute}
            if node.op_type == "Flatten":
                weights[node.output[0]] = array.reshape(math.prod(array.shape[: settings.get("axis", 1)]), -1)
            else:
                weights[node.output[0]] = array.transpose(settings.get("perm"))
            graph.node.remove(node)


def split(model: onnx.ModelProto, early_inputs: Collection[str]) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """The nodes that need only `early_inputs`, and the others, which take the first part's outputs too.

    So the work on a photo alone is done once for all the texts that are asked of it.
    """
    graph = model.graph
    early = {value.name for value in graph.input if value.name in early_inputs}
    late = {value.name for value in graph.input} - early
    for node in graph.node:  # A step on constants alone is neither, and goes into each part that needs it.
        if not late.isdisjoint(_reads(node)):
            late.update(filter(None, node.output))
        elif not early.isdisjoint(_reads(node)):
            early.update(filter(None, node.output))
    outputs = [value.name for value in graph.output]
    read_late = [name for node in graph.node if not late.isdisjoint(node.output) for name in _reads(node)]
    computed_early = early - {value.name for value in graph.input}
    handed_over = [name for name in dict.fromkeys([*read_late, *outputs]) if name in computed_early]
    model = shape_inference.infer_shapes(model)
    return _part(model, [], handed_over), _part(model, handed_over, outputs)


def _part(model: onnx.ModelProto, given: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    """What it takes to compute `outputs` from the graph's inputs and the `given` values."""
    graph, needed, nodes = model.graph, set(outputs), []
    for node in reversed(graph.node):
        if any(name and name in needed and name not in given for name in node.output):
            nodes.append(node)
            needed.update(_reads(node))
    values = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}
    inputs = [name for name in (*(value.name for value in graph.input), *given) if name in needed]
    part = helper.make_graph(
        nodes[::-1],
        graph.name,
        [values[name] for name in inputs],
        [values[name] for name in outputs],
        [weight for weight in graph.initializer if weight.name in needed],
    )
    return helper.make_model(part, ir_version=model.ir_version, opset_imports=model.opset_import)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and those of the steps in its branches, which see the outer graph's values."""
    yield from node.input
    branches: Iterable[onnx.GraphProto] = (attribute.g for attribute in node.attribute if attribute.HasField("g"))
    for branch in branches:
        for inner in branch.node:
            yield from _reads(inner)
