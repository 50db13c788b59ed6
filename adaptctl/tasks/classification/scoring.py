"""A classifier's scores on labelled images."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adaptctl.arrays import Indices
from adaptctl.artifacts.description import UNKNOWN, ClassifierDescription, VariantName
from adaptctl.data.images import all_readable
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import Manifest, Sample, class_key
from adaptctl.data.settings import DataSettings
from adaptctl.encoders.engines import choose_engine
from adaptctl.encoders.image_sets import FileSet
from adaptctl.errors import InputError, name_some
from adaptctl.metrics.accuracy import Scores, score
from adaptctl.progress import track
from adaptctl.records import StrPath
from adaptctl.runtime.classifier import OnnxClassifier
from adaptctl.runtime.head import Head
from adaptctl.runtime.model_file import ModelFile
from adaptctl.settings.profiles import Overrides
from adaptctl.tasks.classification.folder import ClassifierFolder
from adaptctl.tasks.scoring import CONFUSION_FILE, Scorer, Validation
from adaptctl.tasks.table import note_idle_settings


@dataclass(frozen=True)
class ValidateResult(Validation, Scores):
    pass


class ClassifierScorer(Scorer):
    result = ValidateResult

    def __init__(
        self, description: ClassifierDescription, profile: StrPath | None, settings: Overrides | None
    ) -> None:
        note_idle_settings(profile, settings)

    def read(self, data: LabelledData) -> Manifest:
        return data.classes(DataSettings(held_out=0, nested_classes=True), seed=0)

    def of_file(self, file: ModelFile, manifest: Manifest) -> Scores:
        model, paths = OnnxClassifier(file), [one.path for one in manifest.files(manifest.samples)]
        labels = _labels(manifest.samples, model.description)
        probabilities = np.stack(all_readable(track(model.probabilities(paths), "Predicting", len(paths))))
        return score(probabilities, labels, model.classes)

    def of_folder(
        self, folder: ClassifierFolder, variant: VariantName, manifest: Manifest, device: str
    ) -> Scores:
        weights, labels = folder.weights(variant), _labels(manifest.samples, folder.description)
        features = FileSet(manifest.files(manifest.samples)).features(
            weights, choose_engine(device, "fp32", int8=False)
        )
        probabilities = Head.of(weights).probabilities(features, folder.description.variants[variant])
        return score(probabilities, labels, folder.description.labels)

    def draw(self, scores: Scores, folder: Path) -> None:
        if importlib.util.find_spec("matplotlib"):  # a slim install lacks it
            from adaptctl.reports.confusion import draw_confusion

            draw_confusion(scores, folder / CONFUSION_FILE)


def _labels(samples: Sequence[Sample], description: ClassifierDescription) -> Indices:
    classes = description.labels
    index = {class_key(name): position for position, name in enumerate(classes)}
    if description.variants[description.deployed].unknown_entropy is not None:
        return np.array([index.get(class_key(sample.label), index[UNKNOWN]) for sample in samples])
    if unknown := sorted({sample.label for sample in samples if class_key(sample.label) not in index}):
        raise InputError(
            f"The model does not know the class {name_some(unknown)}. Rename or remove that folder; "
            f"its classes are {name_some(classes, 40)}."
        )
    return np.array([index[class_key(sample.label)] for sample in samples])
