"""What each stage does with a detector."""
