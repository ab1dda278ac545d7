"""The tools. An agent reads their docstrings and the descriptions of their arguments."""

from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Annotated

from mcp.types import CallToolResult
from PIL import Image
from pydantic import Field

from phrasebox.datasets.photos import is_photo_or_video_name
from phrasebox.datasets.walk import is_bin_or_thumbnails
from phrasebox.drawing.sheet import CELL_SIDE, Cell, draw_sheet
from phrasebox.errors import on_item_fault
from phrasebox.mcp import replies
from phrasebox.mcp.folder import Folder
from phrasebox.mcp.index import open_index_in
from phrasebox.mcp.replies import reply
from phrasebox.model import Model
from phrasebox.runtime.session import Compute
from phrasebox.search.files import stamp_of
from phrasebox.search.hits import Hit, photo_of
from phrasebox.values.scene import Scene

PAGE_NAMES = 200
_KEPT_SCENES = 16
_MOST_DRAWN = 10

PhotoName = Annotated[
    str,
    Field(
        description="A photo's path in the folder, as list_photos and search give it. "
        "A video's frame is named by its seconds, as in 'clip.mp4#t=1.5'."
    ),
]
Threshold = Annotated[float | None, Field(ge=0, le=1, description="The least score to report. 0 gives best guesses.")]
Picture = Annotated[bool, Field(description="Also return a picture with the boxes drawn. It may be scaled.")]


class Tools:
    def __init__(self, folder: Folder, model: Model, compute: Compute, index: Path | None = None) -> None:
        self.model, self._folder = model, folder
        self._encode = lru_cache(_KEPT_SCENES)(lambda path, _stamp: model.encode(path))
        # A failure is not cached, so an index that is made later is found.
        self._index = cache(partial(open_index_in, folder, index, model, compute))
        if index:
            self._index()

    def list_photos(
        self,
        subfolder: Annotated[str, Field(description="By default, the top of the folder.")] = "",
        offset: Annotated[int, Field(ge=0, description=f"How many names to skip. A page has {PAGE_NAMES}.")] = 0,
    ) -> Annotated[CallToolResult, replies.Listing]:
        """List the subfolders, photos and videos at one level of the folder."""
        paths, name_of = self._folder.entries(subfolder), self._folder.name_of
        names = [f"{name_of(path)}/" for path in paths if path.is_dir() and not is_bin_or_thumbnails(path)]
        names += [name_of(path) for path in paths if is_photo_or_video_name(path.name) and path.is_file()]
        return reply(replies.Listing(names=names[offset : offset + PAGE_NAMES], total=len(names)))

    def ground(
        self,
        photo: PhotoName,
        caption: Annotated[str, Field(description="English text, such as 'a girl in a red hat feeds two goats'.")],
        threshold: Threshold = None,
        picture: Picture = False,
    ) -> Annotated[CallToolResult, replies.Grounding]:
        """Box each thing that a caption mentions in a photo, and judge whether the caption is true of it."""
        result = self.model.ground(self._scene(photo), caption, threshold=threshold)
        return reply(replies.Grounding.model_validate(result), result.draw() if picture else None)

    def detect(
        self,
        photo: PhotoName,
        classes: Annotated[
            list[str] | None, Field(description="English nouns, or descriptions such as 'worker without a helmet'.")
        ] = None,
        threshold: Threshold = None,
        tile: Annotated[bool, Field(description="Look closer, for small things. It is several times slower.")] = False,
        picture: Picture = False,
    ) -> Annotated[CallToolResult, replies.Detection]:
        """Box every instance of each class in a photo. The result has one phrase for each class."""
        result = self.model.detect(self._scene(photo), classes or None, threshold=threshold, tile=tile)
        return reply(replies.Detection.model_validate(result), result.draw() if picture else None)

    def search(
        self,
        query: Annotated[str, Field(description="Text such as 'two dogs but no people', or a photo's path.")],
        top: Annotated[int, Field(ge=1, le=100, description="The most photos to give.")] = 10,
        threshold: Threshold = None,
        picture: Picture = False,
    ) -> Annotated[CallToolResult, replies.Hits]:
        """Find the photos and moments of videos, in the folder's index, that fit a text or are like a photo."""
        asked = self._folder.photo(query) if is_photo_or_video_name(query) else query
        hits = self._index().search(asked, top=top, threshold=threshold)
        found = [
            replies.Hit(
                photo=self._folder.name_of(hit.photo),
                video=hit.video and self._folder.name_of(hit.path),
                seconds=hit.seconds,
                start_seconds=hit.start_seconds,
                end_seconds=hit.end_seconds,
                score=hit.score,
                grounding=replies.Detection.model_validate(hit.grounding),
            )
            for hit in hits
        ]
        return reply(replies.Hits(hits=found, note=hits.note), self._sheet(hits) if picture and hits else None)

    def _scene(self, photo: str) -> Scene:
        path = self._folder.photo(photo)
        return self._encode(path, stamp_of(path))

    def _sheet(self, hits: list[Hit]) -> Image.Image:
        cells = []
        for rank, hit in enumerate(hits[:_MOST_DRAWN], start=1):
            thumbnail = None
            with on_item_fault():
                thumbnail = photo_of(hit).thumbnail(CELL_SIDE)
            cells.append(Cell(thumbnail, hit.grounding, f"{rank}.", self._folder.name_of(hit.path), hit.seconds))
        return draw_sheet(cells)
