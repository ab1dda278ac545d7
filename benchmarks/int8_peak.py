"""The best rate of one bare int8 matrix product on this machine, and how near the image tower comes to it.

Usage: python benchmarks/int8_peak.py
"""

import math
import os
from functools import partial

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from speed import PHOTOS, processor, seconds

from phrasebox.encoders.owlvit import OwlVit
from phrasebox.runtime.hub import OWLVIT
from phrasebox.runtime.prepared import GRAPH_FILE, Pretrained
from phrasebox.runtime.session import Compute, Session
from phrasebox.values.photo import open_photo

SHAPES = ((433, 768, 768), (433, 768, 3072), (433, 3072, 768), (2048, 2048, 2048))
LAYERS, WIDTH = 12, 768


def product_rate(rows: int, inner: int, columns: int, compute: Compute) -> float:
    """Operations per second, with the weights packed ahead."""
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["states", "weights"], ["sums"])],
        "product",
        [helper.make_tensor_value_info("states", TensorProto.UINT8, [rows, inner])],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, None)],
        [numpy_helper.from_array(np.ones((inner, columns), np.int8), "weights")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    run = partial(Session(model.SerializeToString(), compute).run, states=np.ones((rows, inner), np.uint8))
    return 2 * rows * inner * columns / min(seconds(run) for _ in range(30))


def main() -> None:
    compute, photo = Compute(threads=os.cpu_count()), open_photo(PHOTOS[2])
    peak = max(product_rate(*shape, compute) for shape in SHAPES)
    source = OwlVit("balanced", compute)
    tokens = len(source.encode(photo).boxes_xyxy) + 1
    taken = min(seconds(partial(source.encode, photo)) for _ in range(7))
    graph = onnx.load(Pretrained("owlvit-image", OWLVIT, "int8").folder() / GRAPH_FILE, load_external_data=False).graph
    weights = sum(math.prod(tensor.dims) for tensor in graph.initializer if tensor.data_type == TensorProto.INT8)
    integer, attention = 2 * tokens * weights, 4 * LAYERS * tokens**2 * WIDTH
    print(f"{processor()}, {compute.threads} threads: {peak / 1e9:.0f} billion int8 operations a second")
    print(f"Encoding takes {taken * 1000:.0f} ms for {integer / 1e9:.0f} billion of them: {integer / taken / peak:.0%}")
    print(f"Its attention is {attention / 1e9:.0f} billion more, in fp32")


if __name__ == "__main__":
    main()
