"""Training. It needs the `train` extra."""
