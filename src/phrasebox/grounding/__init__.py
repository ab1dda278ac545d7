"""Grounders: a first answer for all of a caption's phrases together, which `solve` takes as its prior."""
