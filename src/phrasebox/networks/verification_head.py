"""Says whether a box shows what a text says, from SigLIP 2's embeddings of the two.

A cosine alone says little, since every text has a level of its own. So it is set against that of a baseline, which is
the text without the words in question, and against that of an average box.
"""

import torch
from torch import Tensor, nn

from phrasebox.encoders.siglip import WIDTH
from phrasebox.networks.export import Shape, export_network
from phrasebox.scoring.verification import Question

FEATURES = 9


class VerificationHead(nn.Module):
    """A logistic regression for each `Question`."""

    average: Tensor
    """(768,): the mean embedding of the training boxes."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("average", torch.zeros(WIDTH))
        self.out = nn.Linear(FEATURES, len(Question))

    def features(self, text: Tensor, baseline: Tensor, boxes: Tensor, photo: Tensor, areas: Tensor) -> Tensor:
        """(B, FEATURES) for B boxes with their (B,) shares of the photo. The other inputs have B rows, or one."""
        cosines = [100 * (one * other).sum(1) for one in (text, baseline) for other in (boxes, photo, self.average)]
        change, size = 10 * (text - baseline).norm(dim=1), (areas + 1e-3).log()
        small = cosines[0] * (size / 4)  # A box of a few patches says less.
        return torch.stack(torch.broadcast_tensors(*cosines, change, size, small), dim=1)

    def forward(self, text: Tensor, baseline: Tensor, boxes: Tensor, photo: Tensor, areas: Tensor) -> list[Tensor]:
        """(B, questions) logits."""
        return [self.out(self.features(text, baseline, boxes, photo, areas))]

    def export(self) -> bytes:
        one = (1, WIDTH)
        inputs: dict[str, Shape] = {"text": one, "baseline": one, "boxes": ("B", WIDTH), "photo": one, "areas": ("B",)}
        return export_network(self, inputs, {"logits": "B"}, {})
