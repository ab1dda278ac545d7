"""Training, probing and transfer of the aligned encoder."""
