"""Adapt a vision model to an unlabelled camera site. See docs/python.md for the API."""

import importlib
import os
from typing import TYPE_CHECKING

from adaptctl.errors import AdaptctlError, CheckFailed, InputError, needs_full_install

__version__ = "0.6.0"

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
    from adaptctl.pipelines.cache import cache
    from adaptctl.pipelines.compare import compare
    from adaptctl.pipelines.decide import decide
    from adaptctl.pipelines.demo import demo
    from adaptctl.pipelines.deploy import deploy
    from adaptctl.pipelines.doctor import doctor
    from adaptctl.pipelines.download import download
    from adaptctl.pipelines.export_onnx import export_onnx
    from adaptctl.pipelines.features import features
    from adaptctl.pipelines.federate import federate
    from adaptctl.pipelines.federate_keys import federate_keys
    from adaptctl.pipelines.federate_node import federate_node
    from adaptctl.pipelines.fetch import fetch
    from adaptctl.pipelines.gate import gate
    from adaptctl.pipelines.history import history
    from adaptctl.pipelines.import_model import import_model
    from adaptctl.pipelines.pick import pick
    from adaptctl.pipelines.predict import predict
    from adaptctl.pipelines.prepare import prepare
    from adaptctl.pipelines.register import register
    from adaptctl.pipelines.results import results
    from adaptctl.pipelines.rollout import rollout
    from adaptctl.pipelines.sweep import sweep
    from adaptctl.pipelines.train import train
    from adaptctl.pipelines.train_trial import train_trial
    from adaptctl.pipelines.ui import ui
    from adaptctl.pipelines.validate import validate
    from adaptctl.runtime.classifier import OnnxClassifier
    from adaptctl.runtime.detector import OnnxDetector
    from adaptctl.tasks.predictor import Predictor

# Imported on first use, so that `--help` and `predict` never pay for torch.
_HOMES = {
    "OnnxClassifier": "runtime.classifier",
    "OnnxDetector": "runtime.detector",
    "Predictor": "tasks.predictor",
    "adapt": "pipelines.adapt",
    "cache": "pipelines.cache",
    "compare": "pipelines.compare",
    "decide": "pipelines.decide",
    "demo": "pipelines.demo",
    "deploy": "pipelines.deploy",
    "doctor": "pipelines.doctor",
    "download": "pipelines.download",
    "export_onnx": "pipelines.export_onnx",
    "features": "pipelines.features",
    "federate": "pipelines.federate",
    "federate_keys": "pipelines.federate_keys",
    "federate_node": "pipelines.federate_node",
    "fetch": "pipelines.fetch",
    "gate": "pipelines.gate",
    "history": "pipelines.history",
    "import_model": "pipelines.import_model",
    "pick": "pipelines.pick",
    "predict": "pipelines.predict",
    "prepare": "pipelines.prepare",
    "register": "pipelines.register",
    "results": "pipelines.results",
    "rollout": "pipelines.rollout",
    "sweep": "pipelines.sweep",
    "train": "pipelines.train",
    "train_trial": "pipelines.train_trial",
    "ui": "pipelines.ui",
    "validate": "pipelines.validate",
}

__all__ = [
    "AdaptctlError",
    "CheckFailed",
    "InputError",
    "OnnxClassifier",
    "OnnxDetector",
    "Predictor",
    "adapt",
    "cache",
    "compare",
    "decide",
    "demo",
    "deploy",
    "doctor",
    "download",
    "export_onnx",
    "features",
    "federate",
    "federate_keys",
    "federate_node",
    "fetch",
    "gate",
    "history",
    "import_model",
    "pick",
    "predict",
    "prepare",
    "register",
    "results",
    "rollout",
    "sweep",
    "train",
    "train_trial",
    "ui",
    "validate",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'adaptctl' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"adaptctl.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        raise needs_full_install(error) from error
