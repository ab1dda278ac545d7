"""The sizes and switches of the network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """The defaults are those of `--preset cpu`."""

    map_width: int = 768
    """Channels of the region source's feature map."""
    query_width: int = 512
    """Width of the source's text space. With 0, all that needs a text-reading detector is left out."""
    width: int = 128
    edge_width: int = 40
    hidden_width: int = 128
    """Of the score and offset networks."""
    spatial_width: int = 32
    roi_resolution: int = 7
    mask_resolution: int = 8
    proposals: int = 28
    """M."""
    candidates: int = 10
    """K."""

    # The paper's ablations.
    phrase_graph: bool = True
    pruning: bool = True
    object_graph: bool = True
    phrase_relations: bool = True
    object_relations: bool = True

    # Beyond the paper.
    cues: bool = True
    """Group boxes, place and number hints, overlap and order among boxes, and guidance of the object graph."""
    appraised: bool = False
    """The appraiser's logits shortlist the regions and are cues, and `presence` only corrects the appraiser's."""
    rival_layers: int = 2
    word_dropout: float = 0.15
    channel_dropout: float = 0.1
