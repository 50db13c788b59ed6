"""A classifier is a trunk, a neck and a last layer, the hypothesis. The last two are its head."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from adaptctl.artifacts.description import Architecture
from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError
from adaptctl.models.backbones import blocks_of
from adaptctl.settings.loop import LoopSettings

LUMA = (0.299, 0.587, 0.114)


class Trunk(nn.Module):
    """uint8 pixels [n, side, side, 3] -> features [n, width]."""

    # The exporter gives a graph's values such names as `mean`, which a buffer's must not repeat.
    pixel_mean: Tensor
    pixel_std: Tensor
    luma: Tensor

    def __init__(self, backbone: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.backbone = backbone
        self.grey = preprocessing.grey
        channels = 1 if self.grey else 3
        self.register_buffer(
            "pixel_mean", 255 * torch.tensor(preprocessing.mean[:channels]), persistent=False
        )
        self.register_buffer("pixel_std", 255 * torch.tensor(preprocessing.std[:channels]), persistent=False)
        self.register_buffer("luma", torch.tensor(LUMA).unsqueeze(1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        values = pixels.float()
        if self.grey:
            values = values @ self.luma
        # Neither library vectorises over an axis of three, so onnxruntime gets planes, and torch whole rows.
        if torch.onnx.is_in_onnx_export():
            return self.backbone(
                (values.permute(0, 3, 1, 2) - self.pixel_mean[:, None, None]) / self.pixel_std[:, None, None]
            )
        side = values.shape[2]
        rows = (values.flatten(2) - self.pixel_mean.repeat(side)).div_(self.pixel_std.repeat(side))
        # The permuted view is channels-last in memory, the faster layout for convolutions.
        return self.backbone(rows.view(values.shape).permute(0, 3, 1, 2))


class LinearNeck(nn.Linear):
    """A square map that starts as the identity."""

    def __init__(self, width: int, *, unit_length: bool) -> None:
        super().__init__(width, width)
        self.unit_length = unit_length
        self.skipped = False
        """For training that leaves it the identity, where the product would be most of a head's work."""

    def reset_parameters(self) -> None:
        nn.init.eye_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        scaled = functional.normalize(features, dim=1) if self.unit_length else features
        return scaled if self.skipped else super().forward(scaled)

    def is_identity(self) -> bool:
        return torch.equal(self.weight.cpu(), torch.eye(self.in_features)) and not self.bias.any()


class WeightNormLinear(nn.Linear):
    """Row k of the weights is gain_k * v_k / |v_k|."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes)
        _initialise_as_shot(self)
        self.gain = nn.Parameter(self.weight.detach().norm(dim=1, keepdim=True))

    def forward(self, embeddings: Tensor) -> Tensor:
        return functional.linear(embeddings, self.gain * functional.normalize(self.weight, dim=1), self.bias)


def _initialise_as_shot(layer: nn.Linear) -> nn.Linear:
    nn.init.xavier_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Classifier(nn.Module):
    """Takes pixels. With `trunk=None` it takes the trunk's features, and is otherwise the same."""

    def __init__(self, architecture: Architecture, classes: int, trunk: Trunk | None) -> None:
        super().__init__()
        self.trunk: nn.Module = trunk or nn.Identity()
        self.neck: nn.Module
        self.hypothesis: nn.Linear
        width = architecture.neck_width
        if architecture.neck == "bottleneck":
            projection = _initialise_as_shot(nn.Linear(architecture.feature_width, width))
            self.neck = nn.Sequential(projection, nn.BatchNorm1d(width))
            self.hypothesis = WeightNormLinear(width, classes)
        else:
            self.neck = LinearNeck(width, unit_length=architecture.neck == "linear")
            self.hypothesis = nn.Linear(width, classes)
        self.dropout = nn.Dropout(architecture.dropout)
        self.frozen_statistics = False

    def embed(self, inputs: Tensor) -> Tensor:
        """What the hypothesis sees."""
        return self.through_neck(self.trunk(inputs))

    def through_neck(self, features: Tensor) -> Tensor:
        # The head is cheap, and pseudo-labels and entropies need its precision.
        with torch.autocast(features.device.type, enabled=False):
            return self.dropout(self.neck(features.float()))

    def classify(self, embeddings: Tensor) -> Tensor:
        with torch.autocast(embeddings.device.type, enabled=False):
            return self.hypothesis(embeddings)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.classify(self.embed(inputs))

    def set_trainable(self, settings: LoopSettings, *, neck: bool, hypothesis: bool) -> None:
        self.neck.requires_grad_(neck)
        self.hypothesis.requires_grad_(hypothesis)
        self.trunk.requires_grad_(settings.trainable == "all")
        if not isinstance(self.trunk, Trunk) or settings.trainable in ("head", "all"):
            return
        if settings.trainable == "norm":
            chosen = norm_parameters(self.trunk)
            if not chosen:
                raise InputError("This backbone has no normalisation layers. Choose another `trainable`.")
        else:
            chosen = [p for block in blocks_of(self.trunk.backbone)[-settings.last_blocks :] for p in block]
        for parameter in chosen:
            parameter.requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        """What is frozen stays in inference mode, so its BatchNorm statistics are frozen too."""
        super().train(mode)
        for part in (self.trunk, *batch_norms(self)):
            if not any(parameter.requires_grad for parameter in part.parameters()):
                part.eval()
        for layer in batch_norms(self.trunk) if self.frozen_statistics else ():
            layer.eval()
        return self


def batch_norms(module: nn.Module) -> list[_BatchNorm]:
    return [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]


def norm_parameters(module: nn.Module) -> list[nn.Parameter]:
    """The scales and shifts of the normalisation layers."""
    # By name, since timm has many norm classes and no common base. "ConvNormAct" blocks own no parameter.
    named = (layer for layer in module.modules() if "Norm" in type(layer).__name__)
    return [p for layer in named if not isinstance(layer, nn.Linear) for p in layer.parameters(recurse=False)]
