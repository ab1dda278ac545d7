"""The views that a model takes of a scene, and the Scorer that fuses what is found in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from phrasebox.encoders import views as geometry
from phrasebox.encoders.owlvit_spec import INSTANCE_RIGHT
from phrasebox.encoders.regions import Regions, regions_of
from phrasebox.encoders.source import RegionSource
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.scorer import Scorer, ScorerWrapper
from phrasebox.values.instances import Instances
from phrasebox.values.nms import MAX_INSTANCES, SAME_THING, nms
from phrasebox.values.query import Entity, Quantifier
from phrasebox.values.scene import AnyLayer, LayerEncoder, Scene, layers_of
from phrasebox.values.views import MIRROR, WHOLE, View, fuse

_CROPS = 2


@dataclass(frozen=True)
class Viewer:
    """Which views a model takes. They follow from the photo alone, so no class changes what another finds."""

    further: LayerEncoder[Regions] | None = None
    """Encodes all views but the first, where that is not the scene's own source."""
    is_accurate: bool = False

    def whole(self, scene: Scene, source: RegionSource) -> "SceneViews":
        return SceneViews(scene, (WHOLE,), source, self.further or source)

    def views(self, scene: Scene, source: RegionSource, tile: bool = False) -> "SceneViews":
        """The whole photo comes first. A scene without pixels has no other, unless tiles are demanded."""
        size, views = (scene.width, scene.height), [WHOLE]
        if tile or (layers_of(scene).photo and source.reads_text):
            views = geometry.whole_and_strips(*size)
            if self.is_accurate:
                views += [] if geometry.is_long(*size) else [MIRROR, *_crops(scene, source)]
                views += geometry.closer_tiles(*size)
            views += geometry.fine_tiles(*size) if tile else []
        return replace(self.whole(scene, source), views=tuple(dict.fromkeys(views)))


def _crops(scene: Scene, source: RegionSource) -> list[View]:
    scorer = ZeroShotScorer(source, regions_of(scene))
    things = scorer.regions.scored(INSTANCE_RIGHT.probabilities(scorer.logits("object")))
    return geometry.crops_around(nms(things, SAME_THING, MAX_INSTANCES), _CROPS)


@dataclass(frozen=True, eq=False)
class SceneViews:
    """Each view is encoded when it is first needed, as one more layer of the scene."""

    scene: Scene
    views: tuple[View, ...]
    source: RegionSource
    further: LayerEncoder[Regions]

    @cached_property
    def image(self) -> Image.Image:
        return layers_of(self.scene).pixels().decode(geometry.SHARP_SIZE)

    def layer(self, encoder: LayerEncoder[AnyLayer], view: View) -> AnyLayer:
        return layers_of(self.scene).get(self._in_view(encoder, view))

    def scene_in(self, view: View) -> Scene:
        """The scene whose regions are the view's own, in fractions of the view. The two share their layers."""
        if view == WHOLE:
            return self.scene
        layers_of(self.scene).get(encoder := self._in_view(self.further, view))
        return replace(self.scene, encoder=encoder.name)

    def scorer(self, scorer_of: Callable[[Scene], Scorer]) -> Scorer:
        scorers = [scorer_of(self.scene_in(view)) for view in self.views]
        return FusedScorer(scorers[0], self.views, scorers) if len(scorers) > 1 else scorers[0]

    def _in_view(self, encoder: LayerEncoder[AnyLayer], view: View) -> LayerEncoder[AnyLayer]:
        return encoder if view == WHOLE else geometry.InView(encoder, view, lambda: self.image)


@dataclass(frozen=True)
class FusedScorer(ScorerWrapper):
    """Each view has a Scorer of its own. Relations and descriptions are left to the whole photo's."""

    views: Sequence[View]
    scorers: Sequence[Scorer]

    def takes(self, entity: Entity) -> bool:
        return True

    def own_instances(self, entities: Sequence[Entity]) -> list[Instances]:
        # A caption's thing is somewhere in the photo, but no one view may take it for granted.
        classes = [replace(entity, quantifier=Quantifier.EVERY) for entity in entities]
        by_view = [scorer.instances(classes) for scorer in self.scorers]
        return [fuse(self.views, found) for found in zip(*by_view, strict=True)]

    def presence(self, entities: Sequence[Entity]) -> list[float]:
        """The mean of the views that hold the best instance."""
        best_xyxy = np.reshape([found.boxes_xyxy[0] for found in self.instances(entities)], (-1, 4))
        weights = [view.weights(best_xyxy) for view in self.views]
        return np.average([scorer.presence(entities) for scorer in self.scorers], axis=0, weights=weights).tolist()

    def candidates(self, entity: Entity) -> Instances:
        pairs = zip(self.views, self.scorers, strict=True)
        return Instances.joined([view.whole_things(scorer.candidates(entity)) for view, scorer in pairs])

    def sees_more(self, entity: Entity) -> bool:
        return True
