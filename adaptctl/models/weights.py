"""Between a classifier's weights and torch's modules. The trunk is built only where pixels are needed."""

from collections.abc import Container

import torch
from torch import Tensor

from adaptctl.artifacts.description import Architecture
from adaptctl.artifacts.weights import Arrays, Weights
from adaptctl.errors import InputError
from adaptctl.models.backbones import empty_backbone, initial_backbone
from adaptctl.models.classifier import Classifier, Trunk
from adaptctl.models.settings import ModelSettings


def trunk_of(weights: Weights) -> Trunk:
    # Building draws random numbers, which must not depend on whether the cache spared us a trunk.
    with torch.random.fork_rng(devices=[]):
        trunk = Trunk(empty_backbone(weights.architecture), weights.preprocessing)
    load_tensors(trunk, weights.trunk_tensors)
    return trunk.eval()


def classifier_of(weights: Weights, *, takes_pixels: bool) -> Classifier:
    with torch.random.fork_rng(devices=[]):
        classifier = Classifier(weights.architecture, weights.classes, None)
    load_tensors(classifier, weights.head_tensors)
    if takes_pixels:
        classifier.trunk = trunk_of(weights)
    return classifier.eval()


def updated(weights: Weights, classifier: Classifier) -> Weights:
    """`weights`, with whatever `classifier` holds taken from it."""
    return weights.with_tensors(arrays_of(classifier))


def with_new_head(weights: Weights, dropout: float, seed: int) -> Weights:
    torch.manual_seed(seed)
    head = arrays_of(Classifier(weights.architecture, weights.classes, None))
    return weights.with_tensors(head, architecture=weights.architecture.replace(dropout=dropout))


def initial_weights(settings: ModelSettings, classes: int, seed: int) -> Weights:
    torch.manual_seed(seed)
    backbone = initial_backbone(settings)
    trunk = Trunk(backbone.module, backbone.preprocessing).eval()
    try:
        with torch.no_grad():
            width = trunk(torch.zeros(1, settings.size, settings.size, 3, dtype=torch.uint8)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"{settings.backbone} cannot take model.size {settings.size}: {error}") from error
    architecture = Architecture(
        backbone=backbone.name,
        backbone_options=backbone.options,
        feature_width=width,
        neck=settings.neck,
        neck_width=settings.bottleneck_width if settings.neck == "bottleneck" else width,
        dropout=settings.dropout,
    )
    classifier = Classifier(architecture, classes, trunk)
    return Weights(architecture, backbone.preprocessing, classes, arrays_of(classifier))


def tensors_of(module: torch.nn.Module, layers: Container[str] | None = None) -> dict[str, Tensor]:
    """Copies on the CPU: of everything, or of the named `layers`."""
    state = [
        item for item in module.state_dict().items() if layers is None or item[0].rpartition(".")[0] in layers
    ]
    return {name: value.to("cpu", memory_format=torch.contiguous_format, copy=True) for name, value in state}


def load_tensors(module: torch.nn.Module, tensors: Arrays) -> None:
    try:
        module.load_state_dict({name: torch.from_numpy(value) for name, value in tensors.items()})
    except RuntimeError as error:
        raise InputError(
            f"The model's weights do not fit its model.json: {str(error)[:300]}\nCopy the folder again."
        ) from error


def arrays_of(module: torch.nn.Module) -> Arrays:
    return {name: value.numpy() for name, value in tensors_of(module).items()}
