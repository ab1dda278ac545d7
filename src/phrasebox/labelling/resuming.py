"""Whether a command may add to the results that a run already has."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from phrasebox.errors import PhraseboxError
from phrasebox.grounders.loading import DEFAULT_MODEL, FORMER_MODEL, fingerprint
from phrasebox.labelling.worker import VERSION_KEY, LabelSettings
from phrasebox.progress import log


def settings_to_resume(settings: LabelSettings, before: dict[str, Any], folder: Path) -> LabelSettings:
    """Those with which to go on. Other settings than `before` are refused, but an upgrade does not end a run."""
    if settings.model == DEFAULT_MODEL and fingerprint(DEFAULT_MODEL) != before.get("model") == fingerprint(
        FORMER_MODEL
    ):
        log.info(f"{folder}: goes on with the model {FORMER_MODEL}, which was the default when it began")
        settings = replace(settings, model=FORMER_MODEL)
    changed = [key for key, value in settings.identity().items() if value != before.get(key)]
    if refused := [key for key in changed if key != VERSION_KEY]:
        raise PhraseboxError(
            f"{folder}: holds results that differ in {', '.join(refused)}; repeat that run's command, "
            "choose another --out, or start again with --overwrite"
        )
    if changed:
        log.warning(
            f"{folder}: its results so far are from phrasebox {before.get(VERSION_KEY)}, which may have read some "
            "captions differently; --overwrite labels them again"
        )
    return settings
