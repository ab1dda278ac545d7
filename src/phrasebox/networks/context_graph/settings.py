"""The sizes and switches of the network. Model folders store them under these names."""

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

    # Beyond the paper. Only `additions.additions_for` reads these.
    cues: bool = True
    """Group proposals, hand-made features, hints of place and number, and guided messages."""
    appraised: bool = False
    """The rescoring head's logits are inputs."""
    presence: bool = True
    """It has a presence head. Where it is `appraised`, that head adds to the rescoring head's logit."""
    rival_layers: int = 2
    """Of candidate attention."""
    word_dropout: float = 0.15
    channel_dropout: float = 0.1
