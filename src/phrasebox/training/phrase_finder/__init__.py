"""Training of the phrase finder."""
