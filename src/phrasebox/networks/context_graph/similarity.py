"""The score and offset networks of pruning (eq. 7) and of the graph similarity network (eq. 10–11)."""

from torch import Tensor, nn


class Matcher(nn.Module):
    """Two layers over [p⊙v; p−v; p; v], for a text feature p and a visual one v.

    The first layer is linear, so p−v adds nothing to p and v, and p's term is computed once for all of its boxes.
    The last layer starts at zero: an untrained network gives the detector's answer.
    """

    def __init__(self, width: int, hidden_width: int, outputs: int) -> None:
        super().__init__()
        self.text = nn.Linear(width, hidden_width)
        self.visual, self.product = (nn.Linear(width, hidden_width, bias=False) for _ in range(2))
        self.out = nn.Linear(hidden_width, outputs)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, texts: Tensor, visuals: Tensor) -> tuple[Tensor, Tensor]:
        """(A, D) and (A, B, D) to outputs (A, B, outputs) and the hidden layer."""
        texts = texts[:, None]
        hidden = (self.text(texts) + self.visual(visuals) + self.product(texts * visuals)).relu()
        return self.out(hidden), hidden
