"""Liu, Wan, Zhu and He, "Learning Cross-Modal Context Graph for Visual Grounding" (AAAI 2020).

Shapes: N phrases, E edges, M proposals for each phrase, K candidates after pruning, width D. Boxes are fractions of
the photo. `network.py` is the paper's forward pass, and `additions/` holds all that is not in the paper.
"""
