"""Detectors other than OWL-ViT: those of transformers, and a user's own."""
