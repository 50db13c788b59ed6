"""Classification and detection: the only place that tells them apart."""
