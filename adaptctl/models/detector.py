"""Faster R-CNN from torchvision's parts. Its tensors have the names of torchvision's own."""

import re
from collections import OrderedDict
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from adaptctl.artifacts.description import DetectorArchitecture, DetectorParts
from adaptctl.data.frames import Framing
from adaptctl.errors import InputError
from adaptctl.models.backbones import empty_network
from adaptctl.models.classifier import batch_norms

LARGEST_STRIDE = 32
POOLED_SIDE = 7
TORCHVISION_DETECTORS = (
    *(f"fasterrcnn_resnet{depth}_fpn" for depth in (18, 34, 50, 101, 152)),
    "fasterrcnn_resnet50_fpn_v2",
    "fasterrcnn_mobilenet_v3_large_fpn",
    "fasterrcnn_mobilenet_v3_large_320_fpn",
)


class Pyramid(nn.Module):
    """A timm backbone's feature maps at `strides`, joined top down."""

    def __init__(self, body: Any, strides: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.body = body
        self.out_channels = width
        at_stride = {stride: index for index, stride in enumerate(body.feature_info.reduction())}
        pooled = strides[-1] == 2 * LARGEST_STRIDE and len(strides) > 1
        if missing := set(strides[: -1 if pooled else None]) - at_stride.keys():
            raise InputError(
                f"The backbone has no feature map at stride {min(missing)}; it has {list(at_stride)}. "
                "Choose a convolutional backbone, or change model.strides."
            )
        self.levels = [at_stride[stride] for stride in strides if stride <= LARGEST_STRIDE]
        channels = [body.feature_info.channels()[level] for level in self.levels]
        self.fpn = FeaturePyramidNetwork(channels, width, LastLevelMaxPool() if pooled else None)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.body(images)
        return self.fpn(OrderedDict((str(name), maps[level]) for name, level in enumerate(self.levels)))


class Detections(NamedTuple):
    boxes_xyxy: Tensor
    scores: Tensor
    labels: Tensor
    """Indices into the class list, which has no background."""


def channel_means(maps: dict[str, Tensor]) -> Tensor:
    """[1, width], in which drift shows."""
    return torch.cat([functional.adaptive_avg_pool2d(level, 1).flatten(1) for level in maps.values()], dim=1)


class Detector(nn.Module):
    """uint8 pixels [1, height, width, 3], already framed -> detections in those pixels."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Any, framing: Framing, *, live_norm: bool) -> None:
        super().__init__()
        self.backbone: Any = network.backbone
        self.rpn: Any = network.rpn
        self.roi_heads: Any = network.roi_heads
        self.live_norm = live_norm
        self.register_buffer("mean", 255 * torch.tensor(framing.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(framing.std), persistent=False)

    def padded(self, pixels: Tensor) -> Tensor:
        """uint8 [n, height, width, 3] -> normalised [n, 3, ...], in whole cells of the coarsest map."""
        down, right = (
            (LARGEST_STRIDE - side % LARGEST_STRIDE) % LARGEST_STRIDE for side in pixels.shape[1:3]
        )
        # The permuted view is channels-last, the faster layout.
        values = (pixels.permute(0, 3, 1, 2).float() - self.mean[:, None, None]) / self.std[:, None, None]
        return functional.pad(values, (0, right, 0, down))

    def maps(self, padded: Tensor) -> dict[str, Tensor]:
        # Half precision would round the anchors and regions that take their type from the maps.
        maps = {name: level.float() for name, level in self.backbone(padded).items()}
        pooler = self.roi_heads.box_roi_pool
        if pooler.scales is None:
            # It guesses the strides once, from its first image. Only the padded size makes that exact.
            pooler(maps, [padded.new_zeros(1, 4)], [padded.shape[2:]])
        return maps

    def forward(self, pixels: Tensor) -> tuple[Detections, Tensor]:
        """And the maps' `channel_means`."""
        images = ImageList(self.padded(pixels), [(pixels.shape[1], pixels.shape[2])])
        maps = self.maps(images.tensors)
        proposals, _ = self.rpn(images, maps)
        (found,), _ = self.roi_heads(maps, proposals, images.image_sizes)
        return Detections(found["boxes"], found["scores"], found["labels"] - 1), channel_means(maps)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in batch_norms(self):
            layer.train(mode and self.live_norm)
        return self

    def freeze(self, up_to_stride: int) -> None:
        """Stop the early layers from learning, and BatchNorm where it is frozen."""
        side = 4 * LARGEST_STRIDE

        def freeze_if_early(layer: nn.Module, _inputs: object, output: Tensor) -> None:
            if side <= up_to_stride * output.shape[-2]:
                layer.requires_grad_(False)

        owners = [layer for layer in self.backbone.body.modules() if list(layer.parameters(recurse=False))]
        hooks = [layer.register_forward_hook(freeze_if_early) for layer in owners]
        with torch.no_grad():
            self.eval().backbone.body(torch.zeros(1, 3, side, side))
        for hook in hooks:
            hook.remove()
        for layer in () if self.live_norm else batch_norms(self):
            layer.requires_grad_(False)


def faster_rcnn(
    architecture: DetectorArchitecture, classes: int, rois: int | None = None, body: Any = None
) -> Any:
    """Untrained, but for a given `body`. `rois` are the regions that training samples in a view."""
    # torchvision's mobilenets have 0.05. Stored models have always run with none, and keep their answers.
    options: dict[str, Any] = {"rpn_score_thresh": 0.0}
    if rois:
        options |= {
            "box_batch_size_per_image": rois,
            "rpn_pre_nms_top_n_train": 4 * rois,
            "rpn_post_nms_top_n_train": 2 * rois,
        }
    if architecture.parts is None:
        return _torchvision_network(architecture.backbone, classes + 1, options)
    if body is None:
        body = empty_network("timm", architecture.backbone, {"features_only": True})
    return _assemble(body, architecture.parts, classes + 1, options)


def _assemble(body: Any, parts: DetectorParts, outputs: int, options: dict[str, Any]) -> Any:
    pyramid = Pyramid(body, parts.strides, parts.pyramid_width)
    each = len(parts.anchor_sizes) // len(parts.strides)
    sizes = tuple(
        parts.anchor_sizes[start : start + each] for start in range(0, len(parts.anchor_sizes), each)
    )
    # With fewer points a cell, a region is read from a coarser map, so that no feature falls between them.
    pooling = MultiScaleRoIAlign(
        [str(name) for name in range(len(pyramid.levels))],
        POOLED_SIDE,
        parts.roi_samples,
        canonical_scale=16 * POOLED_SIDE * parts.roi_samples,
    )
    return FasterRCNN(
        pyramid,
        rpn_anchor_generator=AnchorGenerator(sizes, (parts.anchor_ratios,) * len(sizes)),
        rpn_pre_nms_top_n_test=parts.proposals,
        rpn_post_nms_top_n_test=parts.proposals,
        box_roi_pool=pooling,
        box_head=TwoMLPHead(parts.pyramid_width * POOLED_SIDE**2, parts.head_width),
        box_predictor=FastRCNNPredictor(parts.head_width, outputs),
        **options,
    )


def _torchvision_network(name: str, outputs: int, options: dict[str, Any]) -> Any:
    if name not in TORCHVISION_DETECTORS:
        raise InputError(f"This adaptctl has no detector '{name}'. Upgrade adaptctl.")
    if resnet := re.fullmatch(r"fasterrcnn_(resnet\d+)_fpn", name):
        backbone = resnet_fpn_backbone(
            backbone_name=resnet[1], weights=None, norm_layer=nn.BatchNorm2d, trainable_layers=5
        )
        return FasterRCNN(backbone, outputs, **options)
    return models.get_model(name, weights=None, weights_backbone=None, num_classes=outputs, **options)
