"""Each stage of a detector, by what the pipelines call it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptctl.artifacts.description import Description, DetectorDescription
from adaptctl.data.settings import BoxDataSettings
from adaptctl.errors import InputError
from adaptctl.records import StrPath
from adaptctl.runtime.layouts import BoxLayout
from adaptctl.runtime.model_file import Runner
from adaptctl.tasks.interface import Task, TrainRequest
from adaptctl.verdict.spot_check import PICTURE_CHOICES

if TYPE_CHECKING:
    from adaptctl.data.labelled import LabelledData
    from adaptctl.data.manifest import BoxManifest
    from adaptctl.methods.detection.settings import DetectorSettings
    from adaptctl.outputs import Output
    from adaptctl.settings.profiles import Overrides
    from adaptctl.tasks.adapting import Adaptation, Request
    from adaptctl.tasks.detection.folder import DetectorFolder
    from adaptctl.tasks.exporting import Exporter
    from adaptctl.tasks.importing import Imported, ImportRequest
    from adaptctl.tasks.scoring import Scorer


class Detection(Task):
    name = "detection"
    title = "a detector"
    formats_by_ending = ("csv", "jsonl", "coco")
    layout = BoxLayout
    labels_outlive_models = False

    @property
    def runner(self) -> type[Runner]:
        from adaptctl.runtime.detector import OnnxDetector

        return OnnxDetector

    @property
    def settings(self) -> type[DetectorSettings]:
        from adaptctl.methods.detection.settings import DetectorSettings

        return DetectorSettings

    def open_folder(self, path: Path, description: DetectorDescription) -> DetectorFolder:
        from adaptctl.tasks.detection.folder import DetectorFolder

        return DetectorFolder.read(path, description, self.settings)

    def read_data(
        self, data: LabelledData, profile: StrPath | None, settings: Overrides | None, seed: int
    ) -> BoxManifest:
        return data.boxes(self.settings.load(profile, settings, "data").data, seed)

    def fingerprint(self, data: LabelledData) -> str:
        return data.boxes(BoxDataSettings(held_out=0), 0).fingerprint

    def train(self, data: LabelledData, output: Output, request: TrainRequest) -> Any:
        from adaptctl.tasks.detection.training import train_detector

        return train_detector(data, output, request)

    def take_in(self, request: ImportRequest) -> Imported:
        from adaptctl.tasks.detection.importing import import_detector

        return import_detector(request)

    def plan(
        self, source: DetectorFolder, deployed: DetectorFolder | None, request: Request
    ) -> Adaptation[Any, Any]:
        from adaptctl.tasks.detection.adapting import DetectorAdaptation

        return DetectorAdaptation(source, deployed, request)

    def spot_check_choices(self, description: Description) -> list[str]:
        return [*PICTURE_CHOICES]

    def exporter(self, folder: DetectorFolder, device: str) -> Exporter:
        from adaptctl.tasks.detection.exporting import DetectorExporter

        return DetectorExporter(folder, device)

    def scorer(
        self, description: DetectorDescription, profile: StrPath | None, settings: Overrides | None
    ) -> Scorer:
        from adaptctl.tasks.detection.scoring import DetectorScorer

        return DetectorScorer(description, profile, settings)

    def check_prediction(self, form: str | None, top_k: int, *, draws: bool) -> None:
        if top_k > 1:
            raise InputError("--top-k is for classifiers. Leave it out.")
