"""Runs the example head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from phrasebox.encoders.colours import Colours
from phrasebox.files import ASSETS
from phrasebox.language import lexicon
from phrasebox.runtime.folder import ModelFolder, Run
from phrasebox.runtime.session import Compute, Product
from phrasebox.scoring.few_shot.features import Details
from phrasebox.scoring.few_shot.matching import KIND, Descriptors, Shown, descriptors_of, head_inputs
from phrasebox.scoring.prompts import noun_vectors
from phrasebox.scoring.views import SceneViews
from phrasebox.values.instances import Instances
from phrasebox.values.probability import sigmoid
from phrasebox.values.scene import layers_of
from phrasebox.values.views import View, fuse


@dataclass(frozen=True, eq=False)
class Matcher:
    details: Details
    compute: Compute

    @cached_property
    def product(self) -> Product:
        return Product(self.compute)

    @cached_property
    def _head(self) -> Run:
        return ModelFolder.open(ASSETS / "models" / KIND, KIND).runner(self.compute.on_cpu())

    def describe(self, views: SceneViews) -> list[Descriptors]:
        """For each view, of the regions that it holds."""
        scene, nouns = views.scene, noun_vectors(lexicon.COMMON_NOUNS, views.source.embed)
        colours, digest = layers_of(scene).get(Colours()).feature_map, layers_of(scene).pixels().digest
        each = [
            descriptors_of(layers, colours, digest, scene.width / scene.height, nouns, self.product)
            for layers in self.details.of(views)
        ]
        return [regions[view.holds(regions.boxes_xyxy)] for view, regions in zip(views.views, each, strict=True)]

    def match(
        self, views: Sequence[View], by_view: Sequence[Descriptors], shown: Shown, named: Instances | None
    ) -> Instances:
        """The things like the examples, best first. `named` is what their class's name finds."""
        found = []
        for view, regions in zip(views, by_view, strict=True):
            things = Instances.of([])
            if len(regions):
                candidates, inputs = head_inputs(regions, shown, named, self.product)
                things = candidates.with_scores(sigmoid(self._head(**inputs)["logits"][0])).best_first()
            found.append(replace(things, boxes_xyxy=view.from_photo(things.boxes_xyxy)))
        return fuse(views, found)
