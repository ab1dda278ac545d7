"""An index of a collection of photos, and search in it."""
