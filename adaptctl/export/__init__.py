"""From weights to an ONNX graph. Only tracing imports torch."""
