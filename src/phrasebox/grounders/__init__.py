"""Grounders: from a scene and a phrase graph to a box for each phrase."""
