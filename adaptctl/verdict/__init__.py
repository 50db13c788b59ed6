"""Whether a candidate should be deployed: the checks, the estimates and the spot check."""
