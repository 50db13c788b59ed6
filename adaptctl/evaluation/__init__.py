"""Metrics, calibration and the verdict."""
