"""Dynamic int8 for the linear layers of a transformer.

ONNX Runtime's own quantiser does neither of the two things that keep this model accurate and quick to prepare:
smoothing without a calibration run on the user's machine, and working on a graph whose weights are not bound yet.
"""

import numpy as np
import onnx
from onnx import helper

from phrasebox.runtime.binding import Weights

# Without VNNI the x86 kernels add pairs of u8×s8 products in 16 bits, and full-range weights overflow them: the
# output is noise. Seven bits cannot overflow, and give every processor the same model.
_LARGEST_WEIGHT = 63
_ORT = "com.microsoft"


def encoder_linears(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The linear layers inside the transformer blocks. The embedding and the heads lose too much in int8."""
    return [node for node in model.graph.node if node.op_type == "Gemm" and ".encoder.layers." in node.input[1]]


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
    for node in encoder_linears(model):
        states, name, bias = node.input
        inputs = [states, *_as_integers(weights, name), "", bias]
        node.CopyFrom(helper.make_node("DynamicQuantizeMatMul", inputs, list(node.output), domain=_ORT))


def quantise_by_row(model: onnx.ModelProto, weights: Weights) -> None:
    """The same with a scale for each token. It takes more steps, and no token's result depends on the others."""
    linears, make = {node.output[0] for node in encoder_linears(model)}, helper.make_node
    weights |= {"step": np.array(1 / 127, np.float32), "zero": np.array(128, np.uint8)}
    nodes, scaled = [], set()
    for node in model.graph.node:
        if node.output[0] not in linears:
            nodes.append(node)
            continue
        (states, name, bias), (output,) = node.input, node.output
        if states not in scaled:
            scaled.add(states)
            nodes += [
                make("Abs", [states], [f"{states}.size"]),
                make("ReduceMax", [f"{states}.size"], [f"{states}.peak"], axes=[1]),
                make("Div", [states, f"{states}.peak"], [f"{states}.unit"]),
                make("QuantizeLinear", [f"{states}.unit", "step", "zero"], [f"{states}.int8"]),
            ]
        matrix, scales = _as_integers(weights, name)
        nodes += [
            make(
                "MatMulIntegerToFloat",
                [f"{states}.int8", matrix, "step", scales, "zero"],
                [f"{name}.unit"],
                domain=_ORT,
            ),
            make("Mul", [f"{name}.unit", f"{states}.peak"], [f"{name}.product"]),
            make("Add", [f"{name}.product", bias], [output]),
        ]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid(_ORT, 1))


def _as_integers(weights: Weights, name: str) -> tuple[str, str]:
    """Replace a matrix by integers and a scale for each output channel, and return the names of those two."""
    matrix = weights.pop(name).T
    scales = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _LARGEST_WEIGHT
    weights |= {f"{name}.int8": np.rint(matrix / scales).astype(np.int8), f"{name}.scales": scales}
    return f"{name}.int8", f"{name}.scales"
