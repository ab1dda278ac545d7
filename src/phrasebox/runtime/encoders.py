"""The pre-trained encoders that a model's own weights were fitted on, by their roles.

On another encoder's features those weights would give confident nonsense. An encoder is named by its hub
weights alone, so the name is the same at every speed and precision.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from phrasebox.errors import PhraseboxError
from phrasebox.runtime.hub import DINOV2, MINILM, OWLVIT

KEY = "encoders"
"""The key in a folder's settings file under which it names its encoders."""
REGIONS, WORDS, DETAIL = "regions", "words", "detail"
_IN_USE = {REGIONS: OWLVIT.pinned_name, WORDS: MINILM.pinned_name, DETAIL: DINOV2.pinned_name}
# Assumed for a stored folder that names no encoders. Do not update these when an encoder is replaced.
_UNNAMED = {
    REGIONS: "google/owlvit-base-patch32@cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    WORDS: "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    DETAIL: "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
}


def encoder_names(roles: Iterable[str]) -> dict[str, str]:
    return {role: _IN_USE[role] for role in roles}


def check_encoders(header: Mapping[str, Any], roles_if_unnamed: Iterable[str] = (REGIONS, WORDS)) -> None:
    """`header` is the content of a folder's settings file."""
    fitted_on = header.get(KEY, {role: _UNNAMED[role] for role in roles_if_unnamed})
    for role, name in fitted_on.items():
        if name != _IN_USE.get(role):
            raise PhraseboxError(
                f"was fitted on another encoder, {name}, and this phrasebox has {_IN_USE.get(role, 'none such')}; "
                "teach or train it again, or use the phrasebox that made it"
            )
