"""Adapt a vision model to an unlabelled camera site. See docs/python.md for the API."""

import importlib
import os
from typing import TYPE_CHECKING

from adaptctl.errors import AdaptctlError, CheckFailed, InputError

__version__ = "0.2.0"

# These libraries read their switch once, at import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("FLWR_TELEMETRY_ENABLED", "0")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# By default torch's threads spin for so long that one busy neighbour makes training many times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

if TYPE_CHECKING:
    from adaptctl.pipelines.adapt import adapt
    from adaptctl.pipelines.decide import decide
    from adaptctl.pipelines.demo import demo
    from adaptctl.pipelines.export import export_onnx
    from adaptctl.pipelines.features import features
    from adaptctl.pipelines.federate import federate
    from adaptctl.pipelines.federate_keys import federate_keys
    from adaptctl.pipelines.federate_node import federate_node
    from adaptctl.pipelines.import_model import import_model
    from adaptctl.pipelines.predict import predict
    from adaptctl.pipelines.prepare import prepare
    from adaptctl.pipelines.train import train
    from adaptctl.pipelines.validate import validate
    from adaptctl.pipelines.sweep import sweep
    from adaptctl.pipelines.results import results
    from adaptctl.pipelines.pick import pick
    from adaptctl.pipelines.download import download
    from adaptctl.pipelines.train_trial import train_trial
    from adaptctl.runtime.classifier import OnnxClassifier
    from adaptctl.runtime.detector import OnnxDetector

# Imported on first use, so that `--help` and `predict` never pay for torch.
_HOMES = {
    "OnnxClassifier": "runtime.classifier",
    "OnnxDetector": "runtime.detector",
    "adapt": "pipelines.adapt",
    "decide": "pipelines.decide",
    "demo": "pipelines.demo",
    "download": "pipelines.download",
    "export_onnx": "pipelines.export",
    "features": "pipelines.features",
    "federate": "pipelines.federate",
    "federate_keys": "pipelines.federate_keys",
    "federate_node": "pipelines.federate_node",
    "import_model": "pipelines.import_model",
    "pick": "pipelines.pick",
    "predict": "pipelines.predict",
    "prepare": "pipelines.prepare",
    "results": "pipelines.results",
    "sweep": "pipelines.sweep",
    "train": "pipelines.train",
    "train_trial": "pipelines.train_trial",
    "validate": "pipelines.validate",
}

__all__ = [
    "AdaptctlError",
    "CheckFailed",
    "InputError",
    "OnnxClassifier",
    "OnnxDetector",
    "adapt",
    "decide",
    "demo",
    "export_onnx",
    "features",
    "federate",
    "federate_keys",
    "federate_node",
    "import_model",
    "predict",
    "prepare",
    "train",
    "sweep",
    "results",
    "pick",
    "download",
    "train_trial",
    "validate",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'adaptctl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"adaptctl.{_HOMES[name]}"), name)
