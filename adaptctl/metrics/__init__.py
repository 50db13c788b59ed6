"""Accuracy, average precision and calibration, in numpy."""
