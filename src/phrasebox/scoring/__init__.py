"""The implementations of `solving.scorer.Scorer`. No raw logit leaves them."""
