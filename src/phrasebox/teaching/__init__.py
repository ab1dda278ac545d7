"""`phrasebox teach`: from photos with boxes to a model that knows their classes. It needs no torch."""
