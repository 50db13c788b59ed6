"""What every stage writes down about itself."""

import json
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from adaptctl import __version__
from adaptctl.artifacts.description import Stage
from adaptctl.tracking.run import Run

RECORDED_PACKAGES = ("torch", "timm", "pillow", "onnx")


def lineage_stage(stage: str, run: Run | None, **facts: Any) -> Stage:
    versions = {name: found for name in RECORDED_PACKAGES if (found := installed_version(name))}
    versions |= {"adaptctl": __version__, "python": platform.python_version()}
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return Stage(stage=stage, created=created, run_id=run.id if run else None, versions=versions, **facts)


class MetricsLog:
    """Metrics by step, in a local file first and in MLflow second."""

    def __init__(self, file: Path, run: Run) -> None:
        self._file = file
        self._run = run
        file.touch()

    def __call__(self, metrics: Mapping[str, float], step: int = 0) -> None:
        with self._file.open("a", encoding="utf-8") as stream:
            print(json.dumps({"step": step, **metrics}), file=stream)
        self._run.metrics(metrics, step)


def installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
