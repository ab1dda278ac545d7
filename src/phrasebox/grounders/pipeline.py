"""Language, vision and a grounder joined into one: from regions and a caption to a result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.grounders.detector import THRESHOLD, Detector
from phrasebox.grounders.grounder import Grounder
from phrasebox.grounders.negation import estimate_with_negation
from phrasebox.language.checks import check_class
from phrasebox.language.descriptions import read_description
from phrasebox.language.parser import FindPhrases, parse_spans, parse_text
from phrasebox.values.boxes import as_box, enclosing
from phrasebox.values.classes import ObjectClass, checked_classes, listed
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox, as_scored_boxes
from phrasebox.values.instances import Instances
from phrasebox.values.query import Query
from phrasebox.values.scene import Scene, layers_of, regions_of
from phrasebox.vision.tiles import Tiles

MAX_TOP_K = 100
Spans = Iterable[Sequence[int]]


@dataclass(frozen=True)
class Pipeline:
    grounder: Grounder
    finder: Callable[[], FindPhrases]
    """Opens the phrase finder when it is first needed: a caller who gives spans never loads its weights."""
    detector: Detector

    def parse(self, caption: str, spans: Spans | None = None) -> Query:
        return parse_text(caption, self.finder()) if spans is None else parse_spans(caption, spans)

    def parse_classes(self, classes: Iterable[str | ObjectClass]) -> tuple[ObjectClass, ...]:
        self.detector.check_source()
        checked = checked_classes(classes)
        for kind in checked:
            check_class(kind)
        return checked

    def ground(self, scene: Scene, query: Query, threshold: float | None, top_k: int | None) -> Grounding:
        threshold = self.grounder.threshold if threshold is None else threshold
        estimates = (
            estimate_with_negation(self.grounder, regions_of(scene), query, top_k or 1) if query.mentions else []
        )
        phrases = []
        for mention, estimate in zip(query.mentions, estimates, strict=True):
            candidates = _in_pixels(estimate.candidates, scene)
            presence = round(estimate.presence, 4)  # First, so that the figure that is shown explains the decision.
            is_present = presence >= threshold
            phrases.append(
                Phrase(
                    text=query.caption[slice(*mention.span)],
                    span=mention.span,
                    type=mention.type,
                    presence=presence,
                    score=candidates[0].score,
                    box=candidates[0].box if is_present else None,
                    instances=_in_pixels(estimate.instances, scene) if is_present else (),
                    candidates=candidates if top_k else None,
                )
            )
        return Grounding(
            self.grounder.name,
            scene.width,
            scene.height,
            query.caption,
            query.main,
            tuple(phrases),
            query.relations,
            layers_of(scene).photo,
        )

    def detect(
        self,
        scene: Scene,
        classes: Sequence[ObjectClass],
        threshold: float | None,
        tile: bool = False,
    ) -> Grounding:
        regions = regions_of(scene)
        if tile:
            regions = layers_of(scene).get(Tiles(self.grounder.source, regions))
        threshold = THRESHOLD if threshold is None else threshold
        caption, spans = listed(kind.name for kind in classes)
        phrases = []
        for kind, span, found in zip(classes, spans, self.detector.find(regions, classes), strict=True):
            scored, least = _in_pixels(found, scene), threshold if kind.threshold is None else kind.threshold
            instances = tuple(instance for instance in scored if instance.score >= least)
            box = as_box(enclosing(np.array([instance.box for instance in instances]))) if instances else None
            best, phrase_type = scored[0].score, read_description(kind.name).subject.type
            phrases.append(Phrase(kind.name, span, phrase_type, best, best, box, instances, class_id=kind.id))
        return Grounding(
            self.grounder.name, scene.width, scene.height, caption, 0, tuple(phrases), (), layers_of(scene).photo
        )


def check_options(threshold: object, top_k: object = None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise PhraseboxError(f"threshold must be a number from 0 to 1, not {threshold!r}")
    if top_k is not None and not (isinstance(top_k, Integral) and 1 <= int(top_k) <= MAX_TOP_K):
        raise PhraseboxError(f"top_k must be a whole number from 1 to {MAX_TOP_K}, not {top_k!r}")


def _in_pixels(found: Instances, scene: Scene) -> tuple[ScoredBox, ...]:
    inside = replace(found, boxes_xyxy=found.boxes_xyxy.clip(0, 1))
    return as_scored_boxes(inside.scaled(scene.width, scene.height))
