"""How likely each region is to be the thing that some words name, and whether the photo has one at all.

The detector scores a yellow bus well for "a red bus", and a fox well for "a dog". The appraiser sets each score
against the region's colour and against what else the region could be. It knows a bank of common nouns, and has a
lesson for each of them; a noun that is far from them all gets no lesson, and is judged by the scores alone.
"""

import torch
from torch import Tensor, nn

from phrasebox.grounders.appraisal import COLOURS
from phrasebox.networks.context_graph.backbone import mlp
from phrasebox.networks.export import export_graph
from phrasebox.vision.text_tower import TEXT_WIDTH

_WIDTH = 32
_RANK = 48
_RIVAL_SETS = 3
_CUES = 14 + _RIVAL_SETS
_SAME_NOUN, _SHARPNESS = 0.94, 100  # The cosine at which a noun takes half of a known one's lesson.


class Appraiser(nn.Module):
    nouns: Tensor
    has_lesson: Tensor
    presence_line: Tensor
    """The slope and intercept that calibrate presence, chosen on val after training."""

    def __init__(self, noun_count: int) -> None:
        super().__init__()
        self.register_buffer("nouns", torch.zeros(noun_count, TEXT_WIDTH))
        self.register_buffer("has_lesson", torch.ones(noun_count))
        self.register_buffer("presence_line", torch.tensor([1.0, 0.0]))
        self.look = nn.Linear(TEXT_WIDTH, 2 * _RANK + _WIDTH)
        self.colour = nn.Linear(TEXT_WIDTH, len(COLOURS))
        self.attribute = nn.Linear(TEXT_WIDTH, _RANK, bias=False)
        self.lessons = nn.Parameter(torch.zeros(noun_count, _RANK + _WIDTH + noun_count))
        self.rivalry = mlp(1, 8, _RIVAL_SETS)
        self.cues, self.wording = nn.Linear(_CUES, _WIDTH), nn.Linear(4, _WIDTH)
        self.deeper, self.judge = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, 1)
        self.presence = mlp(2 * _WIDTH + 2, _WIDTH, 1)
        nn.init.zeros_(self.judge.weight)

    def forward(
        self,
        embeddings: Tensor,
        logit_shift: Tensor,
        logit_scale: Tensor,
        average_embeddings: Tensor,
        average_logit_shift: Tensor,
        average_logit_scale: Tensor,
        boxes_xyxy: Tensor,
        queries: Tensor,
        colours: Tensor,
        kinds: Tensor,
        hidden_nouns: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For R regions and Q wordings: logits (Q, R), presence logits (Q,), (R, COLOURS) log-probabilities, and
        the detector's own best logits (Q,).

        `queries` (Q, 2, E) are of the wording and of its bare noun. `colours` (Q, COLOURS) marks those that it names,
        and `kinds` (Q, B) the bank's nouns that a general word stands for. Training hides some of the bank from some
        wordings, with a (Q, B) mask, so that unknown nouns are learned too.
        """
        embeddings = embeddings.float()
        cosines, average_cosines = queries @ embeddings.T, queries @ average_embeddings.T
        phrase_logits, noun_logits = ((cosines + logit_shift) * logit_scale).unbind(1)
        bank_odds = ((self.nouns @ embeddings.T + logit_shift) * logit_scale).clamp(-20, 10).exp()
        kind_logits = (kinds @ bank_odds + noun_logits.clamp(min=-20).exp()).log()

        likeness = queries[:, 1] @ self.nouns.T
        known = torch.ones_like(likeness) if hidden_nouns is None else 1 - hidden_nouns
        nearness = (_SHARPNESS * (likeness - _SAME_NOUN)).exp() * known * self.has_lesson
        nearness = nearness / (1 + nearness.sum(1, keepdim=True))
        sizes = [_RANK, _WIDTH, self.nouns.shape[0]]
        looks_like, leaning, rival_bias = (4 * nearness @ self.lessons).split(sizes, dim=1)

        # Each set weighs the bank's nouns by how like the asked one they are: a synonym is no rival.
        rivals = self.rivalry(10 * likeness[..., None] - 8).transpose(1, 2) + rival_bias[:, None]
        rival_logits = ((rivals.sigmoid() * (known * (1 - kinds))[:, None]) @ bank_odds + 1e-9).log()

        seen = nn.functional.dropout(8 * embeddings, 0.1, self.training)
        thing_look, attribute_look, own_look = self.look(seen).split([_RANK, _RANK, _WIDTH], dim=1)
        colour_log_probs = self.colour(seen).log_softmax(1)
        colour_count = colours.sum(1, keepdim=True)
        colour_fit = (colours / colour_count.clamp(min=1)) @ colour_log_probs.T
        lesson = looks_like @ thing_look.T
        log_sides = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).clamp(min=1e-3).log() + 2
        best_logits = torch.maximum(phrase_logits, kind_logits)
        cues = [
            *((logits + 4) / 2 for logits in (phrase_logits, noun_logits, kind_logits)),
            *((logits - logits.amax(1, keepdim=True)) / 2 for logits in (phrase_logits, kind_logits)),
            *(10 * (cosines - average_cosines)).unbind(1),
            phrase_logits - noun_logits,
            *(best_logits[:, None] - rival_logits).unbind(1),
            colour_fit,
            lesson,
            self.attribute(8 * (queries[:, 0] - queries[:, 1])) @ attribute_look.T,
            *(part.expand_as(lesson) for part in (*log_sides.unbind(1), bank_odds.sum(0).log() / 2)),
        ]
        wording = [
            nearness.sum(1, keepdim=True),
            colour_count,
            10 * (queries[:, 0] * queries[:, 1]).sum(1, keepdim=True) - 9,
            ((average_cosines[:, 1] + average_logit_shift) * average_logit_scale + 8) / 2,
        ]
        about_wording = self.wording(torch.cat(wording, dim=1)) + leaning
        hidden = (self.cues(torch.stack(cues, dim=2).clamp(-6, 6)) + own_look / 4 + about_wording[:, None]).relu()
        hidden = hidden + self.deeper(hidden).relu()
        logits = self.judge(hidden)[..., 0] + 1.5 * best_logits + 2 + lesson + colour_fit / 2

        at_best = (logits.softmax(1)[:, None] @ hidden)[:, 0]
        best = torch.stack([logits.amax(1), logits.logsumexp(1)], dim=1)
        presence_logits = self.presence(torch.cat([at_best, about_wording, best / 2], dim=1))[:, 0] + best[:, 1] / 2
        calibrated_logits = self.presence_line[0] * presence_logits + self.presence_line[1]
        return logits, calibrated_logits, colour_log_probs, phrase_logits.amax(1)

    def export(self) -> bytes:
        example = {
            "embeddings": torch.ones(5, TEXT_WIDTH, dtype=torch.float16),
            "logit_shift": torch.ones(5),
            "logit_scale": torch.ones(5),
            "average_embeddings": torch.ones(1, TEXT_WIDTH),
            "average_logit_shift": torch.ones(1),
            "average_logit_scale": torch.ones(1),
            "boxes_xyxy": torch.ones(5, 4),
            "queries": torch.ones(3, 2, TEXT_WIDTH),
            "colours": torch.ones(3, len(COLOURS)),
            "kinds": torch.ones(3, len(self.nouns)),
        }
        outputs = {
            "logits": {0: "Q", 1: "R"},
            "presence_logits": {0: "Q"},
            "colour_log_probs": {0: "R"},
            "detector_logits": {0: "Q"},
        }
        axes = {name: {0: "R" if len(part) == 5 else "Q"} for name, part in example.items() if len(part) > 1}
        return export_graph(self, example, list(outputs), axes | outputs)
