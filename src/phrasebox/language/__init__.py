"""From a caption to its phrase graph."""
