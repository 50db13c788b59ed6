"""What `validate` asks of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from adaptctl.artifacts.description import VariantName
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import BoxManifest, Manifest
from adaptctl.metrics.accuracy import Scores
from adaptctl.metrics.average_precision import BoxScores
from adaptctl.runtime.model_file import ModelFile

CONFUSION_FILE = "confusion.png"


@dataclass(frozen=True)
class Validation:
    split: str
    """`held-out` or `all`."""
    source: dict[str, float] | None
    """For an adapted model folder: its source model's headline scores on the same images."""
    unreadable: dict[str, str]
    run_id: str | None


class Scorer(ABC):
    result: ClassVar[Callable[..., Any]]
    """A `Validation` that is also the task's scores."""

    @abstractmethod
    def read(self, data: LabelledData) -> Manifest | BoxManifest:
        """All of it, in the model's classes."""

    @abstractmethod
    def of_file(self, file: ModelFile, manifest: Any) -> Scores | BoxScores: ...

    @abstractmethod
    def of_folder(self, folder: Any, variant: VariantName, manifest: Any, device: str) -> Scores | BoxScores:
        """In fp32, like the exported file, so that the two score alike."""

    def draw(self, scores: Any, folder: Path) -> None:  # noqa: B027
        """Any figures of the scores."""
