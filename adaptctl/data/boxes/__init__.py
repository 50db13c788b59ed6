"""Readers for data sets of boxes."""
