"""The stages that train the shipped model. scripts/train_default_model.py runs them in order."""
