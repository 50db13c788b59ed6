"""A classifier at rest. Modules are built from it on demand, the trunk only where pixels are needed."""

import hashlib
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError
from adaptctl.models.backbones import empty_backbone, initial_backbone
from adaptctl.models.classifier import CalibratedClassifier, Classifier, Trunk
from adaptctl.records import digest_of
from adaptctl.runtime.description import Architecture, Variant
from adaptctl.settings.schema import ModelSettings

TRUNK = "trunk."


@dataclass(frozen=True)
class Weights:
    architecture: Architecture
    preprocessing: Preprocessing
    classes: int
    tensors: dict[str, Tensor]

    def trunk(self) -> Trunk:
        trunk = Trunk(empty_backbone(self.architecture), self.preprocessing)
        load_tensors(
            trunk, {k.removeprefix(TRUNK): v for k, v in self.tensors.items() if k.startswith(TRUNK)}
        )
        return trunk.eval()

    def classifier(self, *, takes_pixels: bool) -> Classifier:
        # Building draws random numbers, which must not depend on whether the cache spared us a trunk.
        with torch.random.fork_rng(devices=[]):
            classifier = Classifier(self.architecture, self.classes, None)
            load_tensors(classifier, {k: v for k, v in self.tensors.items() if not k.startswith(TRUNK)})
            if takes_pixels:
                classifier.trunk = self.trunk()
        return classifier.eval()

    def calibrated(self, scoring: Variant, *, takes_pixels: bool) -> CalibratedClassifier:
        classifier = self.classifier(takes_pixels=takes_pixels)
        return CalibratedClassifier(classifier, scoring.temperature, scoring.unknown_entropy)

    def updated(self, classifier: Classifier) -> Self:
        """These weights, with whatever `classifier` holds taken from it."""
        return self.with_tensors(tensors_of(classifier))

    def with_tensors(self, changed: dict[str, Tensor]) -> Self:
        result = replace(self, tensors=self.tensors | changed)
        if "trunk_digest" in vars(self) and not any(name.startswith(TRUNK) for name in changed):
            vars(result)["trunk_digest"] = (
                self.trunk_digest
            )  # hashing a trunk takes longer than training a head
        return result

    def with_new_head(self, dropout: float, seed: int) -> Self:
        torch.manual_seed(seed)
        result = self.updated(Classifier(self.architecture, self.classes, None))
        vars(result)["architecture"] = self.architecture.replace(dropout=dropout)
        return result

    @cached_property
    def trunk_digest(self) -> str:
        """Equal for any two models that turn an image file into the same features."""
        values = hashlib.sha256()
        for name in sorted(self.tensors):
            if name.startswith(TRUNK):
                values.update(self.tensors[name].numpy().data)
        backbone = (self.architecture.backbone, self.architecture.backbone_options)
        return digest_of(values.hexdigest(), backbone, self.preprocessing.model_dump())

    @cached_property
    def digest(self) -> str:
        """Equal for any two models that give an image file the same answer."""
        head = {
            name: hashlib.sha256(value.numpy().data).hexdigest()
            for name, value in self.tensors.items()
            if not name.startswith(TRUNK)
        }
        return digest_of(self.trunk_digest, head)


@dataclass(frozen=True)
class SameTrunk:
    """A key under which what was made of one model's trunk serves every model that shares it."""

    digest: str
    weights: Weights = field(compare=False)

    @classmethod
    def of(cls, weights: Weights) -> Self:
        return cls(weights.trunk_digest, weights)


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
    return Weights(architecture, backbone.preprocessing, classes, tensors_of(classifier))


def tensors_of(module: torch.nn.Module, layers: Container[str] | None = None) -> dict[str, Tensor]:
    """Copies on the CPU: of everything, or of the named `layers`."""
    state = [
        item for item in module.state_dict().items() if layers is None or item[0].rpartition(".")[0] in layers
    ]
    return {name: value.to("cpu", memory_format=torch.contiguous_format, copy=True) for name, value in state}


def load_tensors(module: torch.nn.Module, tensors: dict[str, Tensor]) -> None:
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(
            f"The model's weights do not fit its model.json: {str(error)[:300]}\nCopy the folder again."
        ) from error
