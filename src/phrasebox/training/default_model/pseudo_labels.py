"""Box the phrases of COCO's captions. COCO's own boxes serve where a phrase names one, and OWL-ViT's elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from phrasebox.encoders.regions import Regions
from phrasebox.grounding.grounder import members
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.scoring.prompts import Embed, rescoring_texts
from phrasebox.values.boxes import area, enclosing, iou, share_inside
from phrasebox.values.query import Entity, Query

_NO_BOXES = np.zeros((0, 4), np.float32)
_LEAST_LOGIT = -4  # Under this the detector's box is too often wrong to learn from.
_AREA_WEIGHT = 0.3  # People speak of large things: a region's logit gains this much of its log area.
_MEMBER_SHARE = 0.35
_LEAST_AREA_SHARE = 0.1  # Of its largest member's, for a thing to be part of a plural.
_SAME_BOX = 0.6  # The IoU at which the detector's box for "kitten" is taken for COCO's of a cat.


def texts_of(entity: Entity) -> tuple[str, str]:
    """Those that the detector is asked: "two brown dogs" and "a brown dog"."""
    return entity.text, rescoring_texts(entity.prompt)[0]


@dataclass(frozen=True)
class BoxedPhoto:
    regions: Regions
    class_boxes: Mapping[str, np.ndarray]
    """Each class's (I, 4) boxes as fractions. They are all such things that the photo has."""
    embed: Embed

    def boxes_of(self, query: Query) -> list[np.ndarray]:
        """For each phrase its (I, 4) boxes as fractions. I is 0 where it gets no label."""
        logits = list(map(self._logits, query.entities))
        boxes = [self._detected(entity, row) for entity, row in zip(query.entities, logits, strict=True)]
        free = dict(self.class_boxes)
        for index, entity in enumerate(query.entities):
            if name := self._class_of(entity, boxes[index]):
                # Of several people, "a man with a racket" is the one at the racket.
                related = [boxes[link.object] for link in query.relations if link.subject == index]
                chosen = self._chosen(entity, logits[index], free[name], related)
                boxes[index], free[name] = free[name][chosen], np.delete(free[name], chosen, axis=0)
        for link in query.relations:
            part, owner = query.entities[link.object], boxes[link.subject]
            is_on_owner = part.type in ("clothing", "bodyparts") and query.entities[link.subject].type == "people"
            if is_on_owner and len(owner) and not self._class_of(part, _NO_BOXES):
                boxes[link.object] = self.boxes_inside(part, enclosing(owner))
        return boxes

    def boxes_inside(self, entity: Entity, owner_xyxy: np.ndarray) -> np.ndarray:
        """(I, 4): the detector's, of those that lie in the box of their owner."""
        is_inside = share_inside(self.regions.boxes_xyxy, owner_xyxy) > 0.7
        return self._detected(entity, np.where(is_inside, self._logits(entity), -np.inf))

    def _logits(self, entity: Entity) -> np.ndarray:
        return self.regions.logits(self.embed(texts_of(entity))).mean(axis=0)

    def _detected(self, entity: Entity, logits: np.ndarray) -> np.ndarray:
        if logits.max() < _LEAST_LOGIT or entity.negated or singular(entity.noun) in lexicon.NO_THINGS:
            return _NO_BOXES
        logits = logits + _AREA_WEIGHT * np.log(area(self.regions.boxes_xyxy) + 1e-4)
        scored = self.regions.scored(np.exp(logits - logits.max()))
        if entity.type == "scene":  # The detector sees grass or water in pieces.
            return enclosing(members(scored, None, _MEMBER_SHARE).boxes_xyxy)[None]
        return members(scored, entity.count, _MEMBER_SHARE).boxes_xyxy

    def _class_of(self, entity: Entity, detected_xyxy: np.ndarray) -> str | None:
        """The class of the photo's boxes that the phrase names, if any."""
        if entity.negated or entity.type == "scene":
            return None
        if entity.type == "people":
            return "person" if "person" in self.class_boxes else None
        things = {name: boxes for name, boxes in self.class_boxes.items() if name != "person"}
        named = (name for name in things if name.split()[-1] == singular(entity.noun))
        seen = (name for name in things if (iou(things[name], detected_xyxy[:1, None]) > _SAME_BOX).any())
        return next(named, None) or next(seen, None)

    def _chosen(
        self, entity: Entity, logits: np.ndarray, boxes_xyxy: np.ndarray, related: list[np.ndarray]
    ) -> np.ndarray:
        """The indices of the boxes that the phrase speaks of."""
        areas = area(boxes_xyxy)
        # Each box gets the logit of a region that lies on it.
        fits = (logits + 2 * np.log(iou(boxes_xyxy[:, None], self.regions.boxes_xyxy) + 1e-3)).max(axis=1)
        scores = fits + 2 * _AREA_WEIGHT * np.log(areas + 1e-4)
        for others_xyxy in filter(len, related):
            scores += share_inside(others_xyxy[:, None], boxes_xyxy).max(axis=0)
        if entity.count:
            return np.argsort(-scores)[: entity.count]
        return np.flatnonzero(areas >= _LEAST_AREA_SHARE * areas.max(initial=0))
