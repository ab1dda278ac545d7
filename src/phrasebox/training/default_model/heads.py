"""What the heads' training shares."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from phrasebox.networks.learned_nms import LearnedNms
from phrasebox.networks.relation_head import RelationHead
from phrasebox.networks.rescoring_head import RescoringHead
from phrasebox.networks.verification_head import VerificationHead
from phrasebox.training.checkpoint import finish

_CARD = """# {title}

{job}
It is part of the model two folders above, whose card gives its data and terms.
"""


def matched_ious(logits: np.ndarray, ious: np.ndarray, iou_weight: float) -> np.ndarray:
    """Match I true boxes one to one with R scored boxes, given their (I, R) IoUs. Returns (R,) IoUs, 0 if unmatched.

    Each true box in turn takes the free box with the highest `logit + iou_weight × IoU`, among those at IoU ≥ 0.5.
    """
    matched = np.zeros(len(logits), np.float32)
    for row in ious:
        if (fits := (row >= 0.5) & (matched == 0)).any():
            chosen = np.where(fits, logits + iou_weight * row, -np.inf).argmax()
            matched[chosen] = row[chosen]
    return matched


def write_head(
    out: Path,
    network: RescoringHead | LearnedNms | RelationHead | VerificationHead,
    title: str,
    job: str,
    settings: Mapping[str, Any],
    encoders: Collection[str],
) -> None:
    """A head's folder is named after its kind."""
    card = _CARD.format(title=title, job=job)
    finish(out, network, kind=out.name, settings=settings, encoders=encoders, graph=network.export(), card=card)
