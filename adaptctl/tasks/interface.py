"""What the pipelines ask of a task. They never ask which one it is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from adaptctl.artifacts.description import Description
from adaptctl.records import StrPath
from adaptctl.runtime.layouts import Layout
from adaptctl.runtime.model_file import Runner

if TYPE_CHECKING:  # `predict` starts sooner without them
    from adaptctl.artifacts.folder import AnyFolder
    from adaptctl.data.labelled import LabelledData
    from adaptctl.data.manifest import BoxManifest, Manifest
    from adaptctl.outputs import Output
    from adaptctl.settings.profiles import Overrides, Profile
    from adaptctl.tasks.adapting import Adaptation, Request
    from adaptctl.tasks.exporting import Exporter
    from adaptctl.tasks.importing import Imported, ImportRequest
    from adaptctl.tasks.scoring import Scorer


class TrainRequest(NamedTuple):
    algorithm: str
    hparams: Mapping[str, object] | None
    profile: StrPath | None
    settings: Overrides | None
    seed: int
    device: str


class Task(ABC):
    """Each method imports its stage when it is called: torch and torchvision take seconds to load."""

    name: ClassVar[str]
    title: ClassVar[str]
    """With its article, for messages."""
    formats_by_ending: ClassVar[Sequence[str]]
    """Those that `predict` writes without --format."""
    layout: ClassVar[type[Layout]]
    labels_outlive_models: ClassVar[bool]
    """Whether a spot check's answer is true of its image, or only of the two models that it compared."""

    @property
    @abstractmethod
    def runner(self) -> type[Runner]: ...

    @property
    @abstractmethod
    def settings(self) -> type[Profile]: ...

    @abstractmethod
    def open_folder(self, path: Path, description: Any) -> AnyFolder: ...

    @abstractmethod
    def read_data(
        self, data: LabelledData, profile: StrPath | None, settings: Overrides | None, seed: int
    ) -> Manifest | BoxManifest:
        """With its held-out split."""

    @abstractmethod
    def fingerprint(self, data: LabelledData) -> str:
        """Of every image and its labels."""

    @abstractmethod
    def train(self, data: LabelledData, output: Output, request: TrainRequest) -> Any: ...

    @abstractmethod
    def take_in(self, request: ImportRequest) -> Imported: ...

    @abstractmethod
    def plan(self, source: Any, deployed: Any, request: Request) -> Adaptation[Any, Any]:
        """Both models are folders of this task. `deployed` may be None."""

    @abstractmethod
    def spot_check_choices(self, description: Description) -> list[str]: ...

    @abstractmethod
    def exporter(self, folder: Any, device: str) -> Exporter: ...

    @abstractmethod
    def scorer(self, description: Any, profile: StrPath | None, settings: Overrides | None) -> Scorer: ...

    @abstractmethod
    def check_prediction(self, form: str | None, top_k: int, *, draws: bool) -> None:
        """Refuse the options of `predict` that are for the other task."""
