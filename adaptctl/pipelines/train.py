"""Train a source model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from adaptctl.artifacts.layout import SOURCE_ENTRIES
from adaptctl.data.labelled import LabelledData
from adaptctl.outputs import Output
from adaptctl.records import StrPath, as_paths
from adaptctl.settings.profiles import Overrides
from adaptctl.settings.search import check_seed
from adaptctl.tasks.interface import TrainRequest
from adaptctl.tasks.table import task_of_data

if TYPE_CHECKING:
    from adaptctl.tasks.classification.training import TrainResult
    from adaptctl.tasks.detection.training import TrainDetectorResult


def train(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    algorithm: str = "erm",
    hparams: Mapping[str, object] | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> TrainResult | TrainDetectorResult:
    """Train on one or more domains. Class folders make a classifier, and boxes a detector."""
    sources = as_paths(data)
    check_seed(seed)
    output = Output(Path(out), force, sources, SOURCE_ENTRIES)
    labelled = LabelledData(sources)
    request = TrainRequest(algorithm, hparams, profile, settings, seed, device)
    return task_of_data(labelled, profile).train(labelled, output, request)
