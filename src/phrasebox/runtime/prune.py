"""Take idle neurons out of a transformer's feed-forward blocks."""

import numpy as np

from phrasebox.runtime.binding import Weights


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
