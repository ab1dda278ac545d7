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
    """Replace the encoder's linear layers by integer ones, with one scale for each output channel."""
    for node in encoder_linears(model):
        states, name, bias = node.input
        matrix = weights.pop(name).T
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _LARGEST_WEIGHT
        weights[f"{name}.int8"] = np.rint(matrix / scales).astype(np.int8)
        weights[f"{name}.scales"] = scales
        inputs = [states, f"{name}.int8", f"{name}.scales", "", bias]
        node.CopyFrom(helper.make_node("DynamicQuantizeMatMul", inputs, list(node.output), domain="com.microsoft"))
