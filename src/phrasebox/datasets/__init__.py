"""Readers of annotated data sets. Each gives the same `Example` type."""
