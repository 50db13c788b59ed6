"""Splitting an ONNX classifier into its trunk and its last linear layer, without torch."""
