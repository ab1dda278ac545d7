"""From a Scorer's probabilities to a result. Nothing here knows which detector gave them."""
