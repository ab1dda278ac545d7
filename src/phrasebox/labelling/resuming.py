"""Whether a command may add to the results that a run already has."""

import hashlib
from pathlib import Path
from typing import Any

from phrasebox.errors import PhraseboxError
from phrasebox.files import read_bytes
from phrasebox.labelling.worker import VERSION_KEY, LabelSettings
from phrasebox.loading import DEFAULT_MODEL, fingerprint
from phrasebox.progress import log
from phrasebox.runtime.folder import SETTINGS_FILE
from phrasebox.upgrade import RETIRED_FINGERPRINT, warn_of_retired_model

_FIRST_VERSION = "0.1.0"


def check_resumable(settings: LabelSettings, before: dict[str, Any], folder: Path) -> None:
    """Other settings than `before` are refused, but an upgrade does not end a run."""
    model, version = before.get("model"), before.get(VERSION_KEY)
    now = settings.identity()
    if model == RETIRED_FINGERPRINT and now["model"] == fingerprint(DEFAULT_MODEL):
        warn_of_retired_model()
        now["model"] = model
    if version == _FIRST_VERSION != now[VERSION_KEY] and model == _first_fingerprint(Path(settings.model)):
        now["model"] = model
    changed = [key for key, value in now.items() if value != before.get(key)]
    if refused := [key for key in changed if key != VERSION_KEY]:
        raise PhraseboxError(
            f"{folder}: holds results that differ in {', '.join(refused)}; repeat that run's command, "
            "choose another --out, or start again with --overwrite"
        )
    if changed:
        log.warning(
            f"{folder}: its results so far are from phrasebox {version}, and this version may find other boxes; "
            "--overwrite labels them all again"
        )


def _first_fingerprint(model: Path) -> str:
    """As the first version took it, without an aligned model's tokenizer and labels."""
    files = sorted([*model.glob(SETTINGS_FILE), *model.glob(f"*/{SETTINGS_FILE}")])
    return hashlib.sha256(b"".join(map(read_bytes, files))).hexdigest()[:16]
