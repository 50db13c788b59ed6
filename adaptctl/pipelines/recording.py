"""What every stage writes down about itself."""

import json
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from adaptctl import __version__
from adaptctl.errors import InputError
from adaptctl.records import Record
from adaptctl.runtime.description import Stage
from adaptctl.settings.profiles import flatten
from adaptctl.tracking.run import Run


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed {seed} is out of range. Use 0 to {2**32 - 1}.")


def record_settings(run: Run, settings: Record, **others: object) -> None:
    run.params(dict(flatten(settings.model_dump())) | others)


def lineage_stage(stage: str, run: Run, **facts: Any) -> Stage:
    versions = {name: version(name) for name in ("torch", "timm", "pillow")}
    versions |= {"adaptctl": __version__, "python": platform.python_version()}
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return Stage(stage=stage, created=created, run_id=run.id, versions=versions, **facts)


class History:
    """Metrics by step, in a local file first and in MLflow second."""

    def __init__(self, file: Path, run: Run) -> None:
        self._file = file
        self._run = run
        file.touch()

    def __call__(self, metrics: Mapping[str, float], step: int = 0) -> None:
        with self._file.open("a", encoding="utf-8") as stream:
            print(json.dumps({"step": step, **metrics}), file=stream)
        self._run.metrics(metrics, step)
