"""Algorithms that train a source model."""
