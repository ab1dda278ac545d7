"""All that is not in the paper, as parts that plug into its forward pass."""

from phrasebox.networks.context_graph.additions import context, heads, inputs, proposals
from phrasebox.networks.context_graph.additions.addition import Addition
from phrasebox.networks.context_graph.settings import Architecture


def additions_for(architecture: Architecture) -> dict[str, Addition]:
    """By name, in the order in which they run."""
    hand_made, reads_text = architecture.cues, architecture.query_width > 0
    parts = {
        "dropout": (inputs.Dropout, True),
        "group_proposals": (proposals.GroupProposals, hand_made),
        "proposal_features": (proposals.ProposalFeatures, hand_made),
        "detector": (inputs.Detector, reads_text),
        "hints": (inputs.Hints, hand_made),
        "rescoring": (inputs.RescoredLogits, architecture.appraised),
        "pruning_features": (context.PruningFeatures, hand_made),
        "guided_messages": (context.GuidedMessages, hand_made and architecture.object_graph),
        "candidate_attention": (context.CandidateAttention, architecture.pruning and architecture.rival_layers > 0),
        "instances": (heads.InstanceHead, True),
        "confidence": (heads.ConfidenceHead, True),
        "presence": (heads.PresenceHead, reads_text and architecture.presence),
    }
    return {name: part(architecture) for name, (part, is_used) in parts.items() if is_used}
