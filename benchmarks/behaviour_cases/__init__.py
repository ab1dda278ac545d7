"""The cases of benchmarks/behaviour.py. The wordings are model-written; the truth comes from the data sets' boxes."""
