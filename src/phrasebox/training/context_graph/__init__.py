"""Training of the context graph model, from scratch or as fine-tuning."""
