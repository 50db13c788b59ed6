"""Training and adapting detectors."""
