"""From the parts of someone else's classifier to a whole model."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from adaptctl.arrays import Floats
from adaptctl.artifacts.description import Architecture, Scoring
from adaptctl.artifacts.weights import Weights, identity_neck
from adaptctl.data.class_lists import read_class_list
from adaptctl.data.images import Preprocessing
from adaptctl.export.images import generate_images
from adaptctl.export.trunks import graph_only
from adaptctl.methods.settings import Settings
from adaptctl.models.importers.onnx_file.reading import read_onnx_classifier
from adaptctl.models.settings import ModelSettings
from adaptctl.tasks.classification.folder import ClassifierFolder, LoadedClassifier, classifier_draft
from adaptctl.tasks.importing import ImportRequest

CHECKED_IMAGES = 8
Taken = tuple[ClassifierFolder, float | None]
"""The model, and its largest difference from the original's probabilities, where that was run."""


def from_onnx(request: ImportRequest) -> Taken:
    with generated_images() as images:
        parts = read_onnx_classifier(Path(request.weights), listed_classes(request), request.stated, images)
    weights = weights_around(parts.trunk, "onnx", parts.weight, parts.bias, parts.preprocessing)
    return as_model(request, weights, parts.classes, "onnx"), parts.largest_difference


def weights_around(
    trunk: onnx.ModelProto, name: str, weight: Floats, bias: Floats, preprocessing: Preprocessing
) -> Weights:
    width = weight.shape[1]
    head = identity_neck(width) | {"hypothesis.weight": weight.copy(), "hypothesis.bias": bias.copy()}
    neck = Architecture(
        backbone=name, backbone_options={}, feature_width=width, neck="affine", neck_width=width, dropout=0
    )
    return graph_only(trunk, head, neck, preprocessing)


def as_model(request: ImportRequest, weights: Weights, classes: list[str], backbone: str) -> LoadedClassifier:
    view = weights.preprocessing.model_dump(include={"size", "resize", "keep_aspect", "interpolation"})
    settings = Settings(
        model=ModelSettings(backbone=backbone, weights=request.weights, int8_features=False, **view)
    )
    draft = classifier_draft(classes, {"source": (weights, Scoring())})
    return LoadedClassifier.of(Path(request.weights), draft, settings, settings)


def listed_classes(request: ImportRequest) -> list[str] | None:
    return read_class_list(request.classes) if request.classes else None


@contextmanager
def generated_images() -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory() as scratch:
        yield generate_images(Path(scratch), CHECKED_IMAGES)
