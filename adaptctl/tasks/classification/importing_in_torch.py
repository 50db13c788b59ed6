"""The imports that need torch: a checkpoint, and a Hugging Face model."""

from pathlib import Path

import numpy as np

from adaptctl.artifacts.description import Scoring
from adaptctl.data.class_lists import read_class_list
from adaptctl.data.images import all_readable
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.features import run_trunk
from adaptctl.errors import CheckFailed
from adaptctl.export.trunk_tracing import checked_on, weightless_graph
from adaptctl.export.trunks import filled
from adaptctl.export.verify import TOLERANCE
from adaptctl.models.importers.checkpoint.classifiers import convert
from adaptctl.models.importers.checkpoint.reading import read_state
from adaptctl.models.importers.hugging_face import read_hub_classifier
from adaptctl.models.weights import arrays_of
from adaptctl.runtime.head import Head
from adaptctl.tasks.classification.folder import ClassifierFolder
from adaptctl.tasks.classification.foreign import (
    Taken,
    as_model,
    generated_images,
    listed_classes,
    weights_around,
)
from adaptctl.tasks.importing import ImportRequest


def from_checkpoint(request: ImportRequest) -> ClassifierFolder:
    request.refuse("bgr", cause="is for ONNX files")
    names, arch = read_class_list(request.class_list()), request.arch or ""
    weights = convert(read_state(Path(request.weights)), arch, len(names), request.stated)
    with generated_images() as images:
        return as_model(request, checked_on(weights, images), names, arch)


def from_hub(request: ImportRequest) -> Taken:
    request.refuse("bgr", cause="is for ONNX files")
    with generated_images() as images:
        parts = read_hub_classifier(request.weights, listed_classes(request), request.stated, images)
        trunk = filled(weightless_graph(parts.trunk, parts.preprocessing.size), arrays_of(parts.trunk))
        weights = weights_around(trunk, parts.name, parts.weight, parts.bias, parts.preprocessing)
        features = np.stack(all_readable(run_trunk(weights, images, Engine())))
    difference = float(
        np.abs(Head.of(weights).probabilities(features, Scoring()) - parts.probabilities).max()
    )
    if not difference <= TOLERANCE:
        raise CheckFailed(
            f"The imported model's probabilities differ from {request.weights}'s own by {difference:.3g} "
            f"(allowed: {TOLERANCE}), so nothing was written. Export it to ONNX, and import that."
        )
    return as_model(request, weights, parts.classes, parts.name), difference
