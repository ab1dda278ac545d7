"""All that goes into finding things by their names, joined into one Scorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from phrasebox.encoders.source import RegionSource
from phrasebox.scoring.class_head import ClassHead, ClassHeadScorer
from phrasebox.scoring.detector import DetectorScorer, OutsideDetector
from phrasebox.scoring.high_recall import HighRecallScorer
from phrasebox.scoring.views import SceneViews, Viewer
from phrasebox.scoring.zero_shot import over_regions
from phrasebox.solving.constraints import find
from phrasebox.solving.scorer import Scorer
from phrasebox.values.instances import Instances
from phrasebox.values.query import Entity
from phrasebox.values.scene import Scene, layers_of


@dataclass(frozen=True)
class NameFinder:
    source: RegionSource
    scorer_of_view: Callable[[Scene], Scorer]
    viewer: Viewer
    class_head: ClassHead
    detector: OutsideDetector | None

    def views(self, scene: Scene, tile: bool = False) -> SceneViews:
        return self.viewer.views(scene, self.source, tile)

    def scorer(self, scene: Scene, tile: bool = False) -> Scorer:
        """For classes."""
        fused = self.views(scene, tile).scorer(lambda seen: ClassHeadScorer(self.scorer_of_view(seen), self.class_head))
        return self.with_detector(fused, scene, tile)

    def with_detector(self, scorer: Scorer, scene: Scene, tile: bool = False) -> Scorer:
        has_pixels = layers_of(scene).photo is not None
        return DetectorScorer(scorer, self.detector, scene, tile) if self.detector and has_pixels else scorer

    def with_high_recall(self, scorer: Scorer, scene: Scene, threshold: float | None = None) -> HighRecallScorer:
        views = self.views(scene, tile=True)
        scorers = [over_regions(self.scorer_of_view(views.scene_in(view))) for view in views.views]
        is_detected = self.detector.knows if self.detector else lambda _: False
        return HighRecallScorer(scorer, views.views, scorers, threshold, self.class_head.names, is_detected)


def find_by_name(entities: Sequence[Entity], scorer: Scorer) -> list[Instances | None]:
    """What each class's name finds by itself, with its constraints. None where the name cannot be read."""
    found = iter(find([replace(entity, is_few_shot=False) for entity in entities if entity.prompt], scorer))
    return [next(found).things if entity.prompt else None for entity in entities]
