"""Photos that are only lists of (noun, box), and models that see them perfectly. No network runs."""

import re

import numpy as np

from phrasebox import Model
from phrasebox.encoders.regions import Regions, TextMatch, regions_of
from phrasebox.grounding.similarity import Similarity
from phrasebox.scoring.zero_shot import ZeroShotScorer
from phrasebox.solving.scorer import Scorer
from phrasebox.values.instances import Instances
from phrasebox.values.scene import scene_without_pixels

NOUNS = ["dog", "cat", "cup", "person", "helmet", "horse", "sofa", "hair", "anything else"]
SYNONYMS = {"couch": "sofa", "worker": "person", "man": "person", "people": "person"}
SIDE = 1000


class ListScorer(Scorer):
    """All that a Scorer needs. It knows nothing of OWL-ViT, regions or logits."""

    GENERAL = (("animal", {"dog", "cat", "horse"}), ("thing", set(NOUNS)), ("object", set(NOUNS)))

    def __init__(self, things):
        self.things = things

    def instances(self, entities):
        return [self._named(entity.readings) for entity in entities]

    def _named(self, readings):
        words = {SYNONYMS.get(word, word) for reading in readings for word in reading.prompt.split()}
        words = words.union(*(nouns for word, nouns in self.GENERAL if word in words))
        boxes_xyxy = [box for noun, box in self.things if noun in words]
        return Instances.of(boxes_xyxy, [0.99] * len(boxes_xyxy))


class NounSource:
    """A detector with a text space, as OWL-ViT has, that knows a few nouns perfectly and no other word."""

    name, reads_text = "made up", True

    def embed(self, texts):
        def row(text):
            words = [SYNONYMS.get(word, word).removesuffix("s") for word in text.split()]
            return next((NOUNS.index(word) for word in words if word in NOUNS), -1)

        return np.eye(len(NOUNS), dtype=np.float32)[list(map(row, texts))]

    def is_word(self, text):
        return True


class Seen:
    """A model, and the scene of some things. "list" has no grounder, so its Scorer alone drives it."""

    SCORERS = ("list", "zero-shot")

    def __init__(self, scorer, things):
        source, self.things = NounSource(), things
        # A region's logit is 0 for its noun and -10 for any other.
        embeddings = source.embed([noun for noun, _ in things])
        match = TextMatch(embeddings, np.full(len(things), -1.0), np.full(len(things), 10.0))
        regions = Regions(np.array([box for _, box in things], np.float32), np.zeros((1, 1, 1)), text_match=match)
        self.scene = scene_without_pixels(SIDE, SIDE, source.name, regions)
        parts = {
            "list": {"scorer": lambda scene: ListScorer(things)},
            "zero-shot": {"scorer": lambda scene: ZeroShotScorer(source, regions_of(scene)), "grounder": Similarity()},
        }
        self.model = Model(encoder=source, finder=None, **parts[scorer])

    def ground(self, text):
        caption, spans = marked(text)
        return self.model.ground(self.scene, caption, spans=spans)

    def detect(self, *classes):
        return self.model.detect(self.scene, classes)

    def indices(self, result):
        """For each phrase, those of the things that its instances lie on."""
        boxes_xyxy = SIDE * np.array([box for _, box in self.things])
        nearest = [[np.abs(boxes_xyxy - one.box).sum(1).argmin() for one in p.instances] for p in result.phrases]
        return list(map(sorted, nearest))


def cell(column, row=0, side=0.15):
    return (0.2 * column, 0.3 * row, 0.2 * column + side, 0.3 * row + side)


def marked(text):
    """The caption and the spans of a text whose phrases are in square brackets."""
    found = enumerate(re.finditer(r"\[.*?\]", text))
    return re.sub(r"[\[\]]", "", text), [(m.start() - 2 * n, m.end() - 2 * n - 2) for n, m in found]
