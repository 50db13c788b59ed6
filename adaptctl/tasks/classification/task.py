"""Each stage of a classifier, by what the pipelines call it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptctl.artifacts.description import UNKNOWN, ClassifierDescription, Description
from adaptctl.data.settings import DataSettings
from adaptctl.errors import InputError
from adaptctl.records import StrPath
from adaptctl.runtime.layouts import ClassLayout
from adaptctl.runtime.model_file import Runner
from adaptctl.runtime.prediction_files import COCO_FORMATS
from adaptctl.tasks.interface import Task, TrainRequest

if TYPE_CHECKING:
    from adaptctl.data.labelled import LabelledData
    from adaptctl.data.manifest import Manifest
    from adaptctl.methods.settings import Settings
    from adaptctl.outputs import Output
    from adaptctl.settings.profiles import Overrides
    from adaptctl.tasks.adapting import Adaptation, Request
    from adaptctl.tasks.classification.folder import ClassifierFolder
    from adaptctl.tasks.exporting import Exporter
    from adaptctl.tasks.importing import Imported, ImportRequest
    from adaptctl.tasks.scoring import Scorer


class Classification(Task):
    name = "classification"
    title = "a classifier"
    formats_by_ending = ("csv", "jsonl")  # a .json would be a guess at what its reader expects
    layout = ClassLayout
    labels_outlive_models = True

    @property
    def runner(self) -> type[Runner]:
        from adaptctl.runtime.classifier import OnnxClassifier

        return OnnxClassifier

    @property
    def settings(self) -> type[Settings]:
        from adaptctl.methods.settings import Settings

        return Settings

    def open_folder(self, path: Path, description: ClassifierDescription) -> ClassifierFolder:
        from adaptctl.tasks.classification.folder import ClassifierFolder

        return ClassifierFolder.read(path, description, self.settings)

    def read_data(
        self, data: LabelledData, profile: StrPath | None, settings: Overrides | None, seed: int
    ) -> Manifest:
        return data.classes(self.settings.load(profile, settings, "data").data, seed)

    def fingerprint(self, data: LabelledData) -> str:
        return data.classes(DataSettings(held_out=0, nested_classes=True), 0).fingerprint

    def train(self, data: LabelledData, output: Output, request: TrainRequest) -> Any:
        from adaptctl.tasks.classification.training import train_classifier

        return train_classifier(data, output, request)

    def take_in(self, request: ImportRequest) -> Imported:
        from adaptctl.tasks.classification.importing import import_classifier

        return import_classifier(request)

    def plan(
        self, source: ClassifierFolder, deployed: ClassifierFolder | None, request: Request
    ) -> Adaptation[Any, Any]:
        from adaptctl.tasks.classification.adapting import ClassifierAdaptation

        return ClassifierAdaptation(source, deployed, request)

    def spot_check_choices(self, description: Description) -> list[str]:
        return [UNKNOWN, *description.classes]

    def exporter(self, folder: ClassifierFolder, device: str) -> Exporter:
        from adaptctl.tasks.classification.exporting import ClassifierExporter

        return ClassifierExporter(folder, device)

    def scorer(
        self, description: ClassifierDescription, profile: StrPath | None, settings: Overrides | None
    ) -> Scorer:
        from adaptctl.tasks.classification.scoring import ClassifierScorer

        return ClassifierScorer(description, profile, settings)

    def check_prediction(self, form: str | None, top_k: int, *, draws: bool) -> None:
        if form in COCO_FORMATS:
            raise InputError("COCO JSON holds boxes. For a classifier, use --format megadetector.")
        if draws:
            raise InputError("--draw is for detectors. Leave it out.")
