"""The features of labelled photos, from the model that is being taught."""

from collections.abc import Callable, Sequence

import numpy as np

from phrasebox.model import Model
from phrasebox.progress import Skipped, log, progress
from phrasebox.runtime.parallel import ahead
from phrasebox.scoring.few_shot.features import View, Viewer
from phrasebox.scoring.few_shot.scorer import find_by_name
from phrasebox.teaching.labelled import LabelledPhoto
from phrasebox.values.boxes import iou
from phrasebox.values.classes import ObjectClass
from phrasebox.values.instances import Instances
from phrasebox.values.query import Query
from phrasebox.values.scene import Scene

MOST_MIRRORED = 100
"""With more photos than this, their mirror images are not worth the time."""
_MANY_UNSEEN = 0.25


class FeatureExtractor:
    """Encoded photos are kept in the scene store, and not in memory."""

    def __init__(self, model: Model, tile: bool, checkpoint: Callable[[], None]) -> None:
        self._model, self._tile, self._is_mirrored = model, tile, False
        self._checkpoint = checkpoint
        self._viewer = Viewer(model.encoder, model.few_shot.detail, tile)

    def encode(self, photos: Sequence[LabelledPhoto]) -> list[LabelledPhoto]:
        """The costly step. Gives the photos that can be read."""
        self._is_mirrored = len(photos) <= MOST_MIRRORED
        readable, is_seen, skipped = [], [], Skipped("photos that cannot be read")
        started = progress(ahead(photos, self._encode, 2), "Encoding", unit="photo", total=len(photos))
        for future, photo in zip(started, photos, strict=True):
            with skipped.on_fault():
                is_seen += future.result()
                readable.append(photo)
        skipped.report(is_any_left=bool(readable), otherwise="none of the photos can be read")
        if is_seen and (share := 1 - np.mean(is_seen)) > _MANY_UNSEEN:
            advice = "" if self._tile else "; if they are small, teach with --tile"
            log.warning(f"The model sees no thing at {share:.0%} of the boxes, and will miss most like them{advice}")
        return readable

    def views(self, photo: LabelledPhoto) -> list[View]:
        return self._viewer.views(self._scene(photo))

    def mirror_view(self, photo: LabelledPhoto) -> View | None:
        return self._viewer.mirror_view(self._scene(photo)) if self._is_mirrored else None

    def read(self, classes: Sequence[ObjectClass]) -> Query:
        return self._model.read_classes(classes, are_few_shot=True)

    def find_by_name(self, photo: LabelledPhoto, query: Query) -> list[Instances | None]:
        return find_by_name(query.entities, self._model.class_scorer(self._scene(photo), self._tile))

    def _scene(self, photo: LabelledPhoto) -> Scene:
        self._checkpoint()
        return self._model.encode(photo.source, cache=True)

    def _encode(self, photo: LabelledPhoto) -> list[bool]:
        """For each of its boxes, whether a region fits it."""
        self.mirror_view(photo)
        regions_xyxy = np.vstack([view.regions.boxes_xyxy for view in self.views(photo)])
        return [iou(box, regions_xyxy).max() >= 0.5 for boxes in photo.boxes_xyxy.values() for box in boxes]
