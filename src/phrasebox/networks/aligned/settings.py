"""The encoder's sizes, and the plan of sublayers that makes it one of five architectures."""

from dataclasses import dataclass
from typing import NamedTuple

ONE_STREAM = ("visualbert", "uniter", "vl-bert")
ARCHITECTURES = (*ONE_STREAM, "vilbert", "lxmert")
TEXT, REGIONS = "text", "regions"


class Step(NamedTuple):
    """One sublayer."""

    sees: dict[str, tuple[str, ...]]
    """For each stream that it updates, the streams that this attends to. With none, it is a feed-forward."""
    shared: bool = False
    """Both streams use the same weights."""


@dataclass(frozen=True)
class Layout:
    architecture: str
    vocabulary_size: int
    width: int
    heads: int
    inner_width: int
    positions: int
    norm_epsilon: float
    text_layers: int
    region_layers: int
    cross_layers: int
    """Those in which the streams meet. An encoder with one stream has no others."""
    feature_width: int
    label_count: int = 0
    label_words: bool = False
    """Beyond the paper: a region's input includes the word embeddings of its labels."""
    supervised: bool = False

    def plan(self) -> list[list[Step]]:
        """The steps of each layer."""
        if self.architecture in ONE_STREAM:
            both = (TEXT, REGIONS)
            return [[Step({TEXT: both, REGIONS: both}, True), Step({TEXT: (), REGIONS: ()}, True)]] * self.cross_layers
        counts = {TEXT: self.text_layers, REGIONS: self.region_layers}
        apart = [_apart(*(name for name in counts if depth < counts[name])) for depth in range(max(counts.values()))]
        cross = Step({TEXT: (REGIONS,), REGIONS: (TEXT,)}, shared=self.architecture == "lxmert")
        self_attention, feed_forward = _apart(TEXT, REGIONS)
        joined = (
            [cross, self_attention, feed_forward]
            if cross.shared
            else [cross, feed_forward, self_attention, feed_forward]
        )
        return apart + [joined] * self.cross_layers


def layer_counts(architecture: str, depth: int) -> list[int]:
    """Of text, region and cross layers: the published counts at a depth of 12, and the same proportions at another."""
    published = {"vilbert": (6, 0, 6), "lxmert": (9, 5, 5)}.get(architecture, (0, 0, 12))
    return [count and max(1, round(count * depth / 12)) for count in published]


def _apart(*streams: str) -> list[Step]:
    return [Step({name: (name,) for name in streams}), Step(dict.fromkeys(streams, ()))]
