"""What versions 0.1 and 0.2 stored, in today's terms. The class head of 0.1 is in `scoring.class_head`."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from phrasebox.grounding import gate
from phrasebox.progress import log

RETIRED_MODEL, RETIRED_FINGERPRINT = "graph-1", "e26f324ad6005011"
"""The default model of 0.1. Runs record it by the fingerprint, and taught folders by the name."""
RETIRED_MODELS = {RETIRED_FINGERPRINT: RETIRED_MODEL, "a76947b9803a1ded": "graph-2"}
"""The default models that are no longer shipped, by their fingerprints."""
STORED_FINGERPRINTS = {"62e83db68dc0da15": "e09a454f4251f791", "887f0f884c6a6993": "0158d5d29c4fad68"}
"""Runs know `graph` and `graph-open` by those of an earlier export of the same weights, which gave the same results."""
RETIRED_DECISION = {"beta": 0.1, "threshold": 0.45, "presence_slope": 1.1222, "presence_intercept": 0.2591}
RETIRED_DECISION |= {"score_slope": 0.8358, "score_intercept": -0.0803}
"""The calibration of graph-1, for a checkpoint that was fine-tuning it."""


def upgraded_decision(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The `decision` of a graph model's settings.

    In place of a gate, version 0.1 took the detector's box for a noun of under 5 training photos, or of under 300 if
    it stood alone. A gate's weights can say just that.
    """
    decision = {name: value for name, value in stored.items() if name != "worn_weight"}
    if decision.get("familiar") is not None and not decision.get("gate"):
        in_sentence, alone = gate.log_photos(4.5), gate.log_photos(299.5)
        weights = {"bias": -in_sentence, "log_photos": 1, "is_alone": in_sentence - alone}
        decision["gate"] = [weights.get(name, 0) for name in gate.FEATURES]
    return decision


@cache
def warn_of_retired_model(name: str = RETIRED_MODEL) -> None:
    """Once, where the default model takes its place."""
    log.warning(f"The model {name} is no longer shipped, so this goes on with graph, which finds other boxes")
