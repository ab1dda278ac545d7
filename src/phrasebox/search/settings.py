"""What an index says of itself: its encoders, and where its photos are."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from phrasebox.encoders.siglip import SIGLIP
from phrasebox.encoders.source import SPEEDS
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import reading
from phrasebox.runtime.hub import OWLVIT
from phrasebox.search.store import Store

# Vectors of the same weights can be compared, whichever device or arithmetic made them.
ENCODERS = {"gist": SIGLIP.pinned_name, "regions": OWLVIT.pinned_name}


def settings_for(index: Path, photos: Path, speed: str) -> dict[str, Any]:
    places = [str(photos.resolve())]
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        places.insert(0, Path(os.path.relpath(photos.resolve(), index.resolve())).as_posix())
    return {"encoders": ENCODERS, "speed": speed, "photos": places}


def checked_speed(store: Store) -> str:
    """The speed at which the index was made. One that is empty, or from other encoders, is refused."""
    if not (settings := store.settings()):
        raise PhraseboxError(f"{store.folder}: holds no photos; run `phrasebox index` on them")
    with reading(store.folder):
        if settings["encoders"] != ENCODERS:
            raise PhraseboxError(
                f"made with other encoders ({', '.join(settings['encoders'].values())}); "
                "`phrasebox index --overwrite` makes it again"
            )
        check_choice("speed", settings["speed"], SPEEDS)
    return settings["speed"]


def photo_places(store: Store) -> list[Path]:
    """Where the photos lay as seen from the index, in case both were moved; and where they were."""
    with reading(store.folder):
        return [(store.folder.resolve() / place).resolve() for place in store.settings()["photos"]]


def photo_folder(store: Store) -> Path:
    places = photo_places(store)
    with reading(store.folder):
        first = next((store.name(ids[0]) for ids in map(store.ids, store.shard_numbers()) if ids), "")
        return next((place for place in places if os.path.exists(place / first)), places[0])  # noqa: PTH110
