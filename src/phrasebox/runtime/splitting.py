"""Cut a graph in two, so that the work on a photo alone is done once for all the texts that are asked of it."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import onnx
from onnx import helper, shape_inference


def split(model: onnx.ModelProto, early_inputs: Collection[str]) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """The steps that need no inputs but `early_inputs`, and the others, which take the first part's outputs too."""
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
