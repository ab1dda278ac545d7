"""Large matrix products beside the networks."""

import numpy as np

from phrasebox.runtime.session import Compute, Session

_GRAPH = """<ir_version: 8, opset_import: ["" : 17]>
product (float[Q, E] first, float[R, E] second) => (float[Q, R] products) {products = Gemm<transB = 1>(first, second)}
"""


class Product:
    """NumPy's BLAS takes every core whatever was asked for, and its threads go on spinning against ONNX Runtime's."""

    def __init__(self, compute: Compute) -> None:
        from onnx import parser

        self._session = Session(parser.parse_model(_GRAPH).SerializeToString(), compute.on_cpu())

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The (Q, R) inner products of the rows of (Q, E) and (R, E)."""
        first, second = (np.ascontiguousarray(rows, dtype=np.float32) for rows in (first, second))
        return self._session.run(first=first, second=second)["products"]
