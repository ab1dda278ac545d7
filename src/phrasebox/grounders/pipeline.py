"""Language, vision and a grounder joined into one: from regions and a caption to a result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from phrasebox.errors import PhraseboxError
from phrasebox.grounders.detector import THRESHOLD, Detector
from phrasebox.grounders.grounder import Grounder, Ranked
from phrasebox.grounders.negation import estimate_with_negation
from phrasebox.language.descriptions import read_description
from phrasebox.language.parser import FindPhrases, parse_spans, parse_text
from phrasebox.values.boxes import as_box, enclosing
from phrasebox.values.classes import ObjectClass, listed
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox
from phrasebox.values.photo import Photo
from phrasebox.values.phrase_graph import PhraseGraph
from phrasebox.values.scene import Regions
from phrasebox.vision.tiles import with_tiles

MAX_TOP_K = 100
Spans = Iterable[Sequence[int]]


@dataclass(frozen=True)
class Pipeline:
    grounder: Grounder
    finder: Callable[[], FindPhrases]
    """Opens the phrase finder when it is first needed: a caller who gives spans never loads its weights."""
    detector: Detector

    def parse(self, caption: str, spans: Spans | None = None) -> PhraseGraph:
        return parse_text(caption, self.finder()) if spans is None else parse_spans(caption, spans)

    def ground(
        self, photo: Photo, regions: Regions, graph: PhraseGraph, threshold: float | None, top_k: int | None
    ) -> Grounding:
        threshold = self.grounder.threshold if threshold is None else threshold
        estimates = estimate_with_negation(self.grounder, regions, graph, top_k or 1) if graph.mentions else []
        phrases = []
        for mention, estimate in zip(graph.mentions, estimates, strict=True):
            candidates = _in_pixels(estimate.candidates, photo)
            presence = round(estimate.presence, 4)  # First, so that the figure that is shown explains the decision.
            is_present = presence >= threshold
            phrases.append(
                Phrase(
                    text=graph.caption[slice(*mention.span)],
                    span=mention.span,
                    type=mention.type,
                    presence=presence,
                    score=candidates[0].score,
                    box=candidates[0].box if is_present else None,
                    instances=_in_pixels(estimate.instances, photo) if is_present else (),
                    candidates=candidates if top_k else None,
                )
            )
        return Grounding(
            self.grounder.name,
            photo.width,
            photo.height,
            graph.caption,
            graph.main,
            tuple(phrases),
            graph.relations,
            photo,
        )

    def detect(
        self,
        photo: Photo,
        regions: Regions,
        classes: Sequence[ObjectClass],
        threshold: float | None,
        tile: bool = False,
    ) -> Grounding:
        self.detector.check_source()
        regions = with_tiles(self.grounder.source, photo, regions) if tile else regions
        threshold = THRESHOLD if threshold is None else threshold
        caption, spans = listed(kind.name for kind in classes)
        phrases = []
        for kind, span, found in zip(classes, spans, self.detector.find(regions, classes), strict=True):
            scored, least = _in_pixels(found, photo), threshold if kind.threshold is None else kind.threshold
            instances = tuple(instance for instance in scored if instance.score >= least)
            box = as_box(enclosing(np.array([instance.box for instance in instances]))) if instances else None
            best, phrase_type = scored[0].score, read_description(kind.name).subject.type
            phrases.append(Phrase(kind.name, span, phrase_type, best, best, box, instances, class_id=kind.id))
        return Grounding(self.grounder.name, photo.width, photo.height, caption, 0, tuple(phrases), (), photo)


def check_options(threshold: object, top_k: object = None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise PhraseboxError(f"threshold must be a number from 0 to 1, not {threshold!r}")
    if top_k is not None and not (isinstance(top_k, Integral) and 1 <= int(top_k) <= MAX_TOP_K):
        raise PhraseboxError(f"top_k must be a whole number from 1 to {MAX_TOP_K}, not {top_k!r}")


def _in_pixels(ranked: Ranked, photo: Photo) -> tuple[ScoredBox, ...]:
    pixels_xyxy = (ranked.boxes_xyxy.astype(np.float64).clip(0, 1) * ([photo.width, photo.height] * 2)).round(1)
    return tuple(
        ScoredBox(as_box(box), round(float(score), 4)) for box, score in zip(pixels_xyxy, ranked.scores, strict=True)
    )
