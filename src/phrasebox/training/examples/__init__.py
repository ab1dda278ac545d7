"""Training of the head that matches regions with example boxes."""
