"""Making a transformer's linear layers cheaper: dynamic int8, and pruning of idle neurons.

ONNX Runtime's own quantiser does neither of the two things that keep this model accurate and quick to prepare:
smoothing without a calibration run on the user's machine, and working on a graph whose weights are not bound yet.
"""

import re

import numpy as np
import onnx
from onnx import helper

from phrasebox.runtime.graphs import Weights

# Without VNNI the x86 kernels add pairs of u8×s8 products in 16 bits, and full-range weights overflow them: the
# output is noise. Seven bits cannot overflow, and give every processor the same model.
_LARGEST_WEIGHT = 63
_ORT = "com.microsoft"
_IN_BLOCK = re.compile(r"\b(encoder\.layers?|backbone\.blocks)\.")


def encoder_linears(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The linear layers inside the transformer blocks. The embedding and the heads lose too much in int8."""
    return [node for node in model.graph.node if node.op_type == "Gemm" and _IN_BLOCK.search(node.input[1])]


def smooth(model: onnx.ModelProto, weights: Weights, channel_peaks: Weights) -> None:
    """Move outlier channels from the activations into the weights (SmoothQuant), which changes no float result.

    `channel_peaks` maps a layer norm's weight name to the largest magnitude seen in each of its output channels.
    """
    linears = encoder_linears(model)
    for norm in model.graph.node:
        if norm.op_type == "LayerNormalization" and norm.input[1] in channel_peaks:
            factors = np.sqrt(channel_peaks[norm.input[1]].astype(np.float32))
            for name in norm.input[1:]:
                weights[name] = weights[name] / factors
            for linear in linears:
                if linear.input[0] == norm.output[0]:
                    weights[linear.input[1]] = weights[linear.input[1]] * factors


def quantise(model: onnx.ModelProto, weights: Weights) -> None:
    """Replace the encoder's linear layers by integer ones, whose input has one scale for all of its tokens."""
    replacements: dict[str, list[onnx.NodeProto]] = {}
    for states, linears in _linears_by_input(model).items():
        # Query, key and value read the same states, which are quantised once for all three.
        quantised, step, zero = parts = [f"{states}.{part}" for part in ("bytes", "step", "zero")]
        nodes = [helper.make_node("DynamicQuantizeLinear", [states], parts)]
        for linear in linears:
            matrix, scales = _as_integers(weights, linear.input[1])
            inputs = [quantised, matrix, step, scales, zero, "", linear.input[2]]
            nodes.append(helper.make_node("MatMulIntegerToFloat", inputs, list(linear.output), domain=_ORT))
        replacements |= {linear.output[0]: [] for linear in linears} | {linears[0].output[0]: nodes}
    _replace(model, replacements)


def quantise_by_row(model: onnx.ModelProto, weights: Weights) -> None:
    """The same with a scale for each token. It takes more steps, and no token's result depends on the others."""
    replacements: dict[str, list[onnx.NodeProto]] = {}
    for first, *others in _linears_by_input(model).values():
        replacements[first.output[0]] = _joined_by_row([first, *others], weights)
        replacements |= {other.output[0]: [] for other in others}
    weights |= {"step": np.array(1 / 127, np.float32), "zero": np.array(128, np.uint8)}
    _replace(model, replacements)


def _linears_by_input(model: onnx.ModelProto) -> dict[str, list[onnx.NodeProto]]:
    readers: dict[str, list[onnx.NodeProto]] = {}
    for linear in encoder_linears(model):
        readers.setdefault(linear.input[0], []).append(linear)
    return readers


def _replace(model: onnx.ModelProto, replacements: dict[str, list[onnx.NodeProto]]) -> None:
    """`replacements` are keyed by the first output of the node that they replace."""
    nodes = [new for node in model.graph.node for new in replacements.get(node.output[0], [node])]
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def _joined_by_row(linears: list[onnx.NodeProto], weights: Weights) -> list[onnx.NodeProto]:
    """Layers of one width that read the same states, such as query, key and value, as one integer product."""
    states, name, bias = linears[0].input
    for place in (1, 2):
        weights[linears[0].input[place]] = np.concatenate([weights.pop(linear.input[place]) for linear in linears])
    matrix, scales = _as_integers(weights, name)
    outputs, make = [linear.output[0] for linear in linears], helper.make_node
    nodes = [
        make("Abs", [states], [f"{name}.size"]),
        make("ReduceMax", [f"{name}.size"], [f"{name}.peak"], axes=[1]),
        make("Div", [states, f"{name}.peak"], [f"{name}.unit"]),
        make("QuantizeLinear", [f"{name}.unit", "step", "zero"], [f"{name}.bytes"]),
        make("MatMulIntegerToFloat", [f"{name}.bytes", matrix, "step", scales, "zero"], [f"{name}.sum"], domain=_ORT),
        make("Mul", [f"{name}.sum", f"{name}.peak"], [f"{name}.product"]),
    ]
    if len(outputs) == 1:
        return [*nodes, make("Add", [f"{name}.product", bias], outputs)]
    return [
        *nodes,
        make("Add", [f"{name}.product", bias], [f"{name}.all"]),
        make("Split", [f"{name}.all"], outputs, axis=1),
    ]


def _as_integers(weights: Weights, name: str) -> tuple[str, str]:
    """Replace a matrix by integers and a scale for each output channel, and return the names of those two."""
    matrix = weights.pop(name).T
    scales = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _LARGEST_WEIGHT
    weights |= {f"{name}.int8": np.rint(matrix / scales).astype(np.int8), f"{name}.scales": scales}
    return f"{name}.int8", f"{name}.scales"


def drop_neurons(weights: Weights, listed: Weights) -> None:
    """The result is that of the whole network with each dropped neuron held at its mean.

    For a block NAME, `listed` holds the neurons' indices under NAME.dropped and their means under NAME.means.
    """
    for block in (name.removesuffix(".dropped") for name in listed if name.endswith(".dropped")):
        dropped, means = listed[f"{block}.dropped"], listed[f"{block}.means"]
        outgoing = weights[f"{block}.fc2.weight"]
        weights[f"{block}.fc2.bias"] = weights[f"{block}.fc2.bias"] + (outgoing[:, dropped] * means).sum(axis=1)
        weights[f"{block}.fc2.weight"] = np.delete(outgoing, dropped, axis=1)
        for name in (f"{block}.fc1.weight", f"{block}.fc1.bias"):
            weights[name] = np.delete(weights[name], dropped, axis=0)
