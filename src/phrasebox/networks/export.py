"""Export a network as an ONNX graph without its weights, which `runtime.graphs.bind` puts back by name."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import onnx
import torch
from torch import Tensor, nn

OPSET = 17
Shape = tuple[str | int, ...]
"""A letter stands for an axis of any length."""
# The lengths to trace with. Each differs from the others, so that the tracer cannot confuse two axes.
_LENGTHS = {"P": 2, "N": 3, "E": 4, "T": 5, "U": 6, "B": 7, "K": 8, "L": 9, "Q": 10, "H": 11, "W": 12, "R": 11 * 12}


def export_graph(
    network: nn.Module,
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    axes: Mapping[str, Shape | str],
    *,
    strip_prefix: str = "",
) -> bytes:
    """Trace `network` on `example` (its arguments, in order). Each weight becomes an input named as in the state dict.

    `axes` has letters for the free axes of inputs and outputs, such as "HW" for an image of any size.
    `strip_prefix` is taken off the weights' names, so that a wrapped hub model keeps the names of its checkpoint.
    """
    buffer = io.BytesIO()
    was_training = network.training
    # The tracing exporter keeps a GRU's sequence length free; the one built on torch.export does not.
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            tuple(example.values()),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
            opset_version=OPSET,
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes={name: {i: n for i, n in enumerate(axes[name]) if isinstance(n, str)} for name in axes},
        )
    network.train(was_training)
    model = onnx.load_from_string(buffer.getvalue())
    for value in model.graph.input:
        value.name = value.name.removeprefix(strip_prefix)
    for node in model.graph.node:
        node.name = ""
        for names in (node.input, node.output):
            names[:] = [name.removeprefix(strip_prefix) for name in names]
    return model.SerializeToString()


def export_network(
    network: nn.Module,
    inputs: Mapping[str, Shape],
    outputs: Mapping[str, str],
    dtypes: Mapping[str, torch.dtype],
    run: Callable[[dict[str, Tensor]], Sequence[Tensor]] | None = None,
) -> bytes:
    """One of our own networks. `outputs` has the letters of each one's leading axes. Inputs are float32 by default.

    `run` takes the inputs by name. Without it they are the network's arguments, in order.
    """

    class Wrapper(nn.Module):
        def forward(self, *given: Tensor) -> Sequence[Tensor]:
            return run(dict(zip(inputs, given, strict=True))) if run else network(*given)

    wrapper = Wrapper().train(network.training)  # Exporting ends by giving all of the wrapper's parts its mode.
    wrapper.network = network
    example = {
        name: torch.zeros([_LENGTHS[n] if isinstance(n, str) else n for n in shape], dtype=dtypes.get(name))
        for name, shape in inputs.items()
    }
    return export_graph(wrapper, example, list(outputs), {**inputs, **outputs}, strip_prefix="network.")
