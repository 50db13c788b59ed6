"""What each stage does with a classifier."""
