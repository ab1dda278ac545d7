"""Tracking by detection: from a video and a Scorer for some of its frames, to a result for every frame."""
