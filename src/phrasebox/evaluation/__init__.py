"""Measuring a model, or anyone's predictions, on an annotated data set."""
