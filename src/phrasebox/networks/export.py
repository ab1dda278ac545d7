"""Export a network as an ONNX graph without its weights, which `runtime.binding` puts back by name."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import onnx
import torch
from torch import Tensor, nn

OPSET = 17


def export_graph(
    network: nn.Module,
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    *,
    strip_prefix: str = "",
) -> bytes:
    """Trace `network` on `example` (its arguments, in order). Each weight becomes an input named as in the state dict.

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
            dynamic_axes={name: dict(axes) for name, axes in dynamic_axes.items()},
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


def export_function(
    network: nn.Module,
    function: Callable[[dict[str, Tensor]], dict[str, Tensor]],
    example: Mapping[str, Tensor],
    dynamic_axes: Mapping[str, Mapping[int, str]],
) -> bytes:
    """As `export_graph`, for a function that uses `network`, and whose inputs and outputs go by name."""

    class Wrapper(nn.Module):
        def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
            return tuple(function(dict(zip(example, inputs, strict=True))).values())

    wrapper = Wrapper().train(network.training)  # Exporting ends by giving all of the wrapper's parts its mode.
    wrapper.network = network
    return export_graph(wrapper, example, list(function(dict(example))), dynamic_axes, strip_prefix="network.")
