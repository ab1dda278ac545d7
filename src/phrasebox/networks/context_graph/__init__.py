"""Liu, Wan, Zhu and He, "Learning Cross-Modal Context Graph for Visual Grounding" (AAAI 2020).

Shapes: N phrases, E edges, M proposals for each phrase, K candidates after pruning, width D. Boxes are fractions of
the photo. `network.py` puts the parts together.
"""
