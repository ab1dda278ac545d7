"""Dou and Peng, "Improving Pre-trained Vision-and-Language Embeddings for Phrase Grounding" (EMNLP 2021).

Shapes: B sequences of T word pieces and R regions, N phrases, and states of width D.
"""
