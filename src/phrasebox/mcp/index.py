"""Finding the folder's index, and opening it so that a search stays in the folder and writes nothing."""

from pathlib import Path

from phrasebox.errors import PhraseboxError
from phrasebox.mcp.folder import Folder
from phrasebox.model import Model
from phrasebox.runtime.session import Compute
from phrasebox.search.index import Index
from phrasebox.search.store import DATABASE_FILE, checked_speed, open_store, photo_folder

_HOW_TO_INDEX = "make one with `phrasebox index FOLDER --out FOLDER/photos.index`"


def open_index_in(folder: Folder, given: Path | None, model: Model, compute: Compute) -> Index:
    """The `given` one, or else the only one that lies directly in the folder."""
    place = given or _only_index(folder)
    if not folder.find(place / DATABASE_FILE):
        raise PhraseboxError(f"{place}: not an index inside the folder; {_HOW_TO_INDEX}")
    with open_store(place, immutable=True) as store:
        checked_speed(store)
        if not folder.find(photo_folder(store)):
            raise PhraseboxError(f"{folder.name_of(place)}: its photos are not in the folder; {_HOW_TO_INDEX}")
    return Index(place, model, compute, immutable=True, may_read=folder.offers)


def _only_index(folder: Folder) -> Path:
    places = [path for path in folder.entries() if folder.find(path / DATABASE_FILE)]
    if not places:
        raise PhraseboxError(f"the folder has no index to search; {_HOW_TO_INDEX}")
    if len(places) > 1:
        names = ", ".join(map(folder.name_of, places))
        raise PhraseboxError(f"the folder has several indexes ({names}); start `phrasebox mcp` with --index")
    return places[0]
