"""Inference with onnxruntime. Nothing here imports torch or MLflow."""
