"""A student is a pre-trained tower with fewer heads and neurons, corrected to imitate its whole self.

Only its differences from the published weights ship. `training.distillation` makes them.
"""

import numpy as np
import onnx

from phrasebox.runtime.graphs import Weights

READS = {"out_proj": ("q_proj", "k_proj", "v_proj"), "fc2": ("fc1",)}
"""The layers that write to the residual stream, and those beside them whose outputs they read."""


def make_student(model: onnx.ModelProto, weights: Weights, changes: Weights) -> None:
    """In place. For a layer NAME of `READS`, `changes` holds the indices of the inputs that stay under NAME.kept,
    the factors of a correction under NAME.left and NAME.right, and its new bias under NAME.bias.
    """
    queries = [node.input[1] for node in model.graph.node if node.op_type == "Gemm" and "q_proj" in node.input[1]]
    widths = [len(weights[name]) for name in queries]
    for layer in (name.removesuffix(".kept") for name in changes if name.endswith(".kept")):
        kept, left, right, bias = (changes[f"{layer}.{part}"] for part in ("kept", "left", "right", "bias"))
        # Not a BLAS product, whose rounding differs between processors. Each is to get the same integers.
        correction = np.einsum("or,ri->oi", left.astype(np.float64), right.astype(np.float64)).astype(np.float32)
        weights |= {f"{layer}.weight": weights[f"{layer}.weight"][:, kept] + correction, f"{layer}.bias": bias}
        block, _, last = layer.rpartition(".")
        for name in (f"{block}.{read}.{part}" for read in READS[last] for part in ("weight", "bias")):
            weights[name] = weights[name][kept]
    heads = (one for node in model.graph.node for one in node.attribute if one.name == "num_heads")
    for count, name, width in zip(heads, queries, widths, strict=True):
        count.i = count.i * len(weights[name]) // width
    del model.graph.value_info[:]  # It has the old widths.
