"""The public model, which is also the only way in for the command line, the server, labelling and evaluation."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral, Real
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from phrasebox import masking
from phrasebox.encoders.ahead import encode_ahead
from phrasebox.encoders.ocr import TextReader
from phrasebox.encoders.source import RegionSource
from phrasebox.encoders.store import SceneStore
from phrasebox.encoders.views import is_long
from phrasebox.errors import PhraseboxError, has_extra, how_to_install, loading_opencv, require_extra
from phrasebox.grounding.closer import estimate_closely
from phrasebox.grounding.grounder import Grounder
from phrasebox.language import lexicon
from phrasebox.language.class_names import in_words
from phrasebox.language.descriptions import with_attributes_only_picking, with_nouns_described
from phrasebox.language.finder import PhraseFinder
from phrasebox.language.parser import parse_spans, parse_text
from phrasebox.progress import warn_once
from phrasebox.runtime.session import Compute
from phrasebox.scoring.class_head import ClassHead
from phrasebox.scoring.class_reader import Classes, ClassReader
from phrasebox.scoring.detector import OutsideDetector
from phrasebox.scoring.few_shot.scorer import FewShot, FewShotScorer
from phrasebox.scoring.high_recall import phrases_for_all
from phrasebox.scoring.names import NameFinder
from phrasebox.scoring.views import Viewer
from phrasebox.scoring.writing import WritingScorer
from phrasebox.scoring.zero_shot import over_regions
from phrasebox.solving.match import match_score, relation_scores
from phrasebox.solving.results import build_result
from phrasebox.solving.scorer import Scorer
from phrasebox.solving.solve import Prior, solve
from phrasebox.tracking.targets import Targets
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import Photo, PhotoSource, open_photo
from phrasebox.values.query import Query
from phrasebox.values.scene import Scene, layers_of, scene_of
from phrasebox.values.tracked_frame import TrackedFrame

MAX_TOP_K = 100


@dataclass(eq=False, repr=False, kw_only=True)
class Model:
    """Made by `phrasebox.load`. It holds no current photo, and is safe to share between threads.

    docs/reference.md has its public members. The others are for search, teaching and training, and may change.
    """

    name: str = ""
    threshold: float = 0.5
    """The `presence` below which a phrase gets no box, unless `ground` is given another."""
    encoder: RegionSource
    scorer: Callable[[Scene], Scorer]
    """Of things by their names."""
    finder: Callable[[], PhraseFinder]
    """Opens the phrase finder when it is first needed: a caller who gives spans never loads its weights."""
    grounder: Grounder | None = None
    """Gives `solve` its prior for a caption."""
    familiar_nouns: Callable[[], Collection[str]] = lambda: lexicon.COMMON_NOUNS
    """Those on which its Scorer is most reliable."""
    verifies_nouns: bool = False
    """A caption's nouns are put to the Scorer as descriptions too."""
    looks_closely: bool = False
    """The grounder is also asked about crops around parts and small things."""
    reader: TextReader = field(default_factory=lambda: TextReader(Compute()))
    viewer: Viewer = field(default_factory=Viewer)
    detector: OutsideDetector | None = None
    few_shot: FewShot = field(default_factory=FewShot)
    class_head: ClassHead = field(default_factory=ClassHead)
    segmenter: masking.OpenSegmenter = field(default_factory=lambda: masking.segmenter_opener("balanced", Compute()))

    def __repr__(self) -> str:
        return f"<phrasebox.Model {self.title} on {self.encoder.name}>"

    @property
    def title(self) -> str:
        """For a report."""
        return f"{self.name} with {self.detector_name}" if self.detector else self.name

    @property
    def detector_name(self) -> str | None:
        return self.detector.run.name if self.detector else None

    @property
    def classes(self) -> tuple[ObjectClass, ...]:
        """Those that it was taught, with their ids and thresholds."""
        return tuple(one.category for one in self.few_shot.taught.classes)

    @property
    def names(self) -> NameFinder:
        return NameFinder(self.encoder, self.scorer, self.viewer, self.class_head, self.detector)

    @cached_property
    def _store(self) -> SceneStore:
        return SceneStore()

    def encode(self, photo: PhotoSource | Scene, *, cache: bool = False) -> Scene:
        """The costly step.

        Args:
            photo: A path, a file's bytes, a PIL image or a (height, width, 3) RGB array.
            cache: Keep the scene on disk, so that no later call or process encodes this photo again.
        """
        if not isinstance(photo, Scene):
            opened = open_photo(photo)
            if cache:
                return scene_of(opened, self.encoder.name, self._store.layer(self.encoder, opened), self._store.layer)
            return scene_of(opened, self.encoder.name, self.encoder.encode(opened))
        if photo.encoder != self.encoder.name:
            raise PhraseboxError(
                f"the scene was encoded by {photo.encoder}, and this model uses {self.encoder.name}: encode it again"
            )
        return photo

    def encode_many(self, photos: Iterable[PhotoSource | Scene]) -> Iterator[Scene | PhraseboxError]:
        """A scene for each photo in turn, or the error of a bad one. Photos are decoded ahead of the encoder."""
        return encode_ahead(self.encoder, photos)

    def ground(
        self,
        photo: PhotoSource | Scene,
        caption: str,
        *,
        spans: Iterable[Sequence[int]] | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
        masks: bool = False,
        high_recall: bool = False,
    ) -> Grounding:
        """Find each thing that `caption` mentions.

        Args:
            photo: A scene, or anything that `encode` takes.
            caption: English text.
            spans: The phrases to ground, as (start, end) code points. By default they are found in the caption.
            threshold: The least `presence` that gets a box. 0 gives a best guess for every phrase.
            top_k: Adds up to this many ranked `candidates` to each phrase.
            masks: Adds a `mask` to each instance.
            high_recall: For `blur`. A phrase for all of a category, such as "faces", is sought as in `detect`.
        """
        check_options(threshold, top_k)
        query, scene = self.read_caption(caption, spans), self.encode(photo)
        result = self.ground_query(scene, query, threshold, top_k, high_recall)
        return self.add_masks(scene, result) if masks else result

    def ground_query(
        self, scene: Scene, query: Query, threshold: float | None, top_k: int | None = None, high_recall: bool = False
    ) -> Grounding:
        query = with_nouns_described(query) if self.verifies_nouns else query
        query = with_attributes_only_picking(query) if high_recall else query
        whole, reads_text = self.scorer(scene), self.encoder.reads_text
        # A grounder reads one view at a time, so it is no judge of a photo that only its strips show well.
        fused = self.names.views(scene).scorer(self.scorer) if is_long(scene.width, scene.height) else whole
        scorer = self._with_writing(self.names.with_detector(fused, scene), scene, query)
        thresholds = [self.threshold if threshold is None else threshold] * len(query.entities)
        estimates = solve(query, scorer, thresholds, self._prior(scene, whole), top_k or 1)
        if high_recall and reads_text and (phrases := phrases_for_all(query)):
            on_tiles = self.names.with_high_recall(scorer, scene)
            for index, entity in phrases.items():
                if found := on_tiles.all_named(entity):
                    estimates[index] = replace(estimates[index].with_instances(found), is_present=True)
        relations = relation_scores(query, estimates, scorer)
        match = match_score(query, estimates, relations, scorer if reads_text else None)
        return build_result(
            self.name,
            scene,
            query,
            estimates,
            relation_scores=relations,
            match=match,
            unchecked=scorer.unchecked,
            with_candidates=bool(top_k),
            detector=self.detector_name,
        )

    def _prior(self, scene: Scene, whole: Scorer) -> Prior | None:
        if not (grounder := self.grounder):
            return None
        if self.looks_closely and layers_of(scene).photo:
            return Prior(
                partial(estimate_closely, grounder, self.scorer, self.viewer.whole(scene, self.encoder), whole)
            )
        return Prior(partial(grounder.estimate, over_regions(whole)), grounder.is_final)

    def _with_writing(self, scorer: Scorer, scene: Scene, query: Query) -> Scorer:
        if not any(entity.writing for entity in query.entities) or not layers_of(scene).photo:
            return scorer
        if not has_extra("ocr"):
            warn_once(how_to_install("ocr", "Reading the writing in a photo"))
            return scorer
        return WritingScorer(scorer, lambda: layers_of(scene).get(self.reader))

    def detect(
        self,
        photo: PhotoSource | Scene,
        classes: Classes | None = None,
        *,
        threshold: float | None = None,
        tile: bool = False,
        masks: bool = False,
        high_recall: bool = False,
    ) -> Grounding:
        """Find every instance of each class. The result has one phrase for each, in the same order.

        Args:
            photo: A scene, or anything that `encode` takes.
            classes: Nouns, or descriptions such as "worker without a helmet". By default, those that were taught.
            threshold: The least score of an instance, for classes without their own. By default 0.25, or as taught.
            tile: Also look at 4 to 25 tiles, which finds small things and takes as many times longer.
            masks: Adds a `mask` to each instance, and draws in to it the box of a class that goes by its name.
            high_recall: For `blur`. It tiles, knows the names of faces and plates, and keeps small doubtful boxes.
        """
        check_options(threshold)
        query, scene = self.read_classes(classes), self.encode(photo)
        scorer, thresholds = self._detecting(scene, query, threshold, tile, high_recall)
        estimates = solve(query, scorer, thresholds)
        result = build_result(
            self.name, scene, query, estimates, unchecked=scorer.unchecked, detector=self.detector_name
        )
        if not masks:
            return result
        # A mask's extent beats the detector's box, but a learned box follows the user's own.
        # Box voting, or a regressor trained on COCO, would gain half a point of AP at most, so neither is done.
        keeps_box = [high_recall or self.few_shot.knows(entity.category) for entity in query.entities]
        return masking.tightened(self.add_masks(scene, result), keeps_box)

    def _detecting(
        self, scene: Scene, query: Query, threshold: float | None, tile: bool, high_recall: bool
    ) -> tuple[Scorer, list[float]]:
        """The Scorer for a list of classes, and the least score of each one's instances."""
        tile = tile or high_recall or (self.few_shot.needs_tiles(query.entities) and layers_of(scene).photo is not None)
        scorer = self._with_writing(self.class_scorer(scene, tile), scene, query)
        thresholds = [self.few_shot.threshold(entity.category, threshold) for entity in query.entities]
        if not high_recall:
            return scorer, thresholds
        scorer = self.names.with_high_recall(scorer, scene, threshold)
        return scorer, np.where(list(map(scorer.takes, query.entities)), 0, thresholds).tolist()

    def track(
        self,
        video: str | PathLike[str],
        classes: Classes | None = None,
        *,
        threshold: float | None = None,
        tile: bool = False,
        high_recall: bool = False,
        detections_per_second: float = 4,
    ) -> Iterator[TrackedFrame]:
        """Follow every instance of each class through a video. It yields a result for every frame, in order.

        A thing's class is settled over its whole track, so a frame comes only when all the tracks in it have ended.

        Args:
            video: The path of a local file.
            classes: As for `detect`.
            threshold: The least mean score of a track. By default 0.25 and half of its class's best, or as taught.
            tile: As for `detect`.
            high_recall: For `blur`. As for `detect`; doubtful things are hidden, but neither reported nor counted.
            detections_per_second: How often the detector looks. Optical flow follows things in between.
        """
        require_extra("video", "tracking")
        check_options(threshold)
        if not (isinstance(detections_per_second, Real) and 1 <= detections_per_second <= 1000):
            raise PhraseboxError(f"detections_per_second must be from 1 to 1000, not {detections_per_second!r}")
        with loading_opencv():
            from phrasebox.tracking.job import track_video

        query = self.read_classes(classes)

        def open_scorer(photo: Photo) -> tuple[Scorer, list[float] | None]:
            scorer, least = self._detecting(self.encode(photo), query, threshold, tile, high_recall)
            return scorer, least if high_recall else None

        chosen = [self.few_shot.chosen_threshold(entity.category, threshold) for entity in query.entities]
        return track_video(
            video, Targets(query, chosen), open_scorer, detections_per_second, self.name, self.detector_name
        )

    def read_caption(self, caption: str, spans: Iterable[Sequence[int]] | None = None) -> Query:
        if spans is not None:
            return parse_spans(caption, spans)
        return parse_text(caption, self.finder().find, self.finder().is_known)

    def read_classes(self, classes: Classes | None, *, are_few_shot: bool = False) -> Query:
        """Without `classes`, those that were taught. With `are_few_shot`, they are about to be taught."""
        return self._class_reader.read(classes, are_few_shot)

    @cached_property
    def _class_reader(self) -> ClassReader:
        return ClassReader(self.names, self.few_shot)

    def class_scorer(self, scene: Scene, tile: bool = False) -> Scorer:
        """For classes by their names, their lessons and their examples."""
        return FewShotScorer(self.names.scorer(scene, tile), self.few_shot, self.names, scene, tile)

    def segment(self, photo: PhotoSource | Scene, boxes: ArrayLike) -> np.ndarray:
        """(n, height, width) bool: the mask of the thing in each [left, top, right, bottom] on the upright photo."""
        return masking.segment(photo, boxes, self.segmenter)

    def add_masks(self, photo: PhotoSource | Scene, result: Grounding) -> Grounding:
        """The result with a mask for each instance that has none, as after `Grounding.from_dict`. No box changes."""
        return masking.with_masks(photo, result, self.segmenter)

    def explain(self, classes: Classes | None = None) -> list[str]:
        """How `detect` reads each class, in words: "person, without helmet" for "no-helmet"."""
        return list(map(in_words, self.read_classes(classes).entities))

    def class_vectors(self, classes: Classes) -> np.ndarray:
        """(n, 512) unit vectors among the regions' embeddings, from each class's examples, its lesson or its name."""
        return self.few_shot.class_vectors(self.read_classes(classes).entities, self.names)

    def ground_many(
        self,
        pairs: Iterable[tuple[PhotoSource | Scene, str]],
        *,
        threshold: float | None = None,
        top_k: int | None = None,
        masks: bool = False,
    ) -> Iterator[Grounding | PhraseboxError]:
        """A result for each (photo, caption) in turn, or the error of a bad pair, which does not end the stream.

        `pairs` is read a few photos ahead of the encoder. Pairs in a row with the same photo share one encoding.
        """
        check_options(threshold, top_k)
        return self._ground_many(pairs, threshold, top_k, masks)

    def _ground_many(
        self, pairs: Iterable[tuple[PhotoSource | Scene, str]], threshold: float | None, top_k: int | None, masks: bool
    ) -> Iterator[Grounding | PhraseboxError]:
        captions: deque[str | PhraseboxError] = deque()

        def photos() -> Iterator[PhotoSource | Scene]:
            for pair in pairs:
                is_pair = isinstance(pair, tuple | list) and len(pair) == 2
                captions.append(
                    pair[1] if is_pair else PhraseboxError(f"each item is a pair (photo, caption), not {pair!r:.60}")
                )
                yield pair[0] if is_pair else b""

        for scene in self.encode_many(photos()):
            caption = captions.popleft()
            if isinstance(caption, PhraseboxError):
                yield caption
            elif isinstance(scene, PhraseboxError):
                yield scene
            else:
                try:
                    yield self.ground(scene, caption, threshold=threshold, top_k=top_k, masks=masks)
                except PhraseboxError as error:
                    yield error


def check_options(threshold: object, top_k: object = None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise PhraseboxError(f"threshold must be a number from 0 to 1, not {threshold!r}")
    if top_k is not None and not (isinstance(top_k, Integral) and 1 <= int(top_k) <= MAX_TOP_K):
        raise PhraseboxError(f"top_k must be a whole number from 1 to {MAX_TOP_K}, not {top_k!r}")
