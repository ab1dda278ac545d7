"""A pruned linear layer, with the low-rank correction that makes up for the pruning."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from phrasebox.training.distillation.statistics import Statistics

_DAMPING = 0.03  # Of a matrix's mean eigenvalue. Directions that were hardly seen are not trusted.
_RIGHT_GAIN = 8  # The right factor's entries are about so much larger than the left's, and need steps to match.


class Corrected(nn.Module):
    """A frozen linear layer with only the `kept` of its inputs, plus a trainable correction of low rank.

    The correction starts as the reduced-rank regression of what was lost on what is left. Its factors are held
    whitened by the inputs' covariance and the outputs' Fisher information, as in K-FAC, so that a step of one size
    matters alike in every direction and layer.
    """

    weight: Tensor
    mean: Tensor
    mean_output: Tensor
    from_inputs: Tensor
    to_outputs: Tensor

    def __init__(self, linear: nn.Linear, statistics: Statistics, kept: Tensor, rank: int) -> None:
        super().__init__()
        mean, covariance, fisher, _ = statistics
        self.kept = kept
        from_inputs, to_outputs = _inverse_root(covariance[kept][:, kept]), _inverse_root(fisher)
        frozen = {"weight": linear.weight[:, kept], "mean": mean[kept], "mean_output": linear(mean)}
        for name, tensor in (frozen | {"from_inputs": from_inputs, "to_outputs": to_outputs}).items():
            self.register_buffer(name, tensor, persistent=False)
        lost = linear.weight.index_fill(1, kept, 0)
        regression = torch.linalg.solve(to_outputs, lost @ covariance[:, kept] @ from_inputs)
        left, sizes, right = torch.linalg.svd(regression, full_matrices=False)
        self.left, self.right = nn.Parameter(left[:, :rank] * sizes[:rank]), nn.Parameter(right[:rank] / _RIGHT_GAIN)
        self.shift = nn.Parameter(torch.zeros(len(fisher)))

    def forward(self, inputs: Tensor) -> Tensor:
        left, right, bias = self.factors()
        return functional.linear(inputs, self.weight, bias) + inputs @ right.T @ left.T

    def factors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The layer is (weight + left @ right) @ inputs + bias."""
        left, right = self.to_outputs @ self.left, _RIGHT_GAIN * self.right @ self.from_inputs
        bias = self.mean_output + self.to_outputs @ self.shift - self.weight @ self.mean - left @ (right @ self.mean)
        return left, right, bias


def _inverse_root(matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * (values.clamp(min=0) + _DAMPING * values.mean()).rsqrt() @ vectors.T
