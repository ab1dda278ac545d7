"""Making a transformer's linear layers cheaper: dynamic int8.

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
Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and the deviation of each colour, from 0 to 1."""


def encoder_linears(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The linear layers inside the transformer blocks. The heads lose too much in int8."""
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


def quantise_patch_embedding(model: onnx.ModelProto, weights: Weights, pixels: Normalisation) -> None:
    """The graph's first product takes the bytes of the input `patches` as they are, with the normalisation folded in.

    Neighbouring pixels are alike, so the errors of weights that are rounded one by one add up. Here each weight takes
    up the error of the one before it, and they cancel.
    """
    name = next(name for name in weights if name.endswith("patch_embedding.weight"))
    mean, deviation = (255 * np.array(part)[:, None, None] for part in pixels)
    kernels = weights.pop(name) / deviation
    matrix = kernels.reshape(len(kernels), -1).T
    scales = np.abs(matrix).max(axis=0) / (_LARGEST_WEIGHT - 1)
    parts = {
        "int8": np.diff(np.rint(np.cumsum(matrix / scales, axis=0)), axis=0, prepend=0).astype(np.int8),
        "step": np.array(1, np.float32),
        "scales": scales.astype(np.float32),
        "zero": np.array(128, np.uint8),
        "bias": (kernels * (128 - mean)).sum(axis=(1, 2, 3)).astype(np.float32),
    }
    weights |= {f"{name}.{part}": array for part, array in parts.items()}
    *inputs, bias = (f"{name}.{part}" for part in parts)
    (product,) = next(node for node in model.graph.node if node.op_type == "MatMul").output
    nodes = [
        helper.make_node("Flatten", ["patches"], [f"{name}.bytes"]),
        helper.make_node("MatMulIntegerToFloat", [f"{name}.bytes", *inputs, "", bias], [product], domain=_ORT),
    ]
    _replace(model, {product: nodes})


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
    """`replacements` are keyed by the first output of the node that they replace. Nodes that nothing then reads go."""
    needed, nodes = {value.name for value in model.graph.output}, []
    replaced = [new for node in model.graph.node for new in replacements.get(node.output[0], [node])]
    for node in reversed(replaced):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(reversed(nodes))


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
