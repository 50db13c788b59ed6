"""A detector at rest."""

from dataclasses import dataclass, replace
from typing import Self

import torch

from adaptctl.artifacts.description import DetectorArchitecture, DetectorParts
from adaptctl.artifacts.weights import Arrays
from adaptctl.data.frames import Framing
from adaptctl.errors import InputError
from adaptctl.models.backbones import initial_feature_maps
from adaptctl.models.detector import Detector, faster_rcnn
from adaptctl.models.settings import DetectorModelSettings
from adaptctl.models.weights import arrays_of, load_tensors

RARE_LOGIT = -3.0


@dataclass(frozen=True)
class DetectorWeights:
    architecture: DetectorArchitecture
    framing: Framing
    classes: int
    tensors: Arrays

    def detector(self, rois: int | None = None) -> Detector:
        with torch.random.fork_rng(devices=[]):
            network = faster_rcnn(self.architecture, self.classes, rois)
        detector = Detector(network, self.framing, live_norm=self.architecture.norm == "live")
        load_tensors(detector, self.tensors)
        return detector.eval()

    def updated(self, detector: Detector) -> Self:
        return replace(self, tensors=arrays_of(detector))


def initial_detector(settings: DetectorModelSettings, classes: int, seed: int) -> DetectorWeights:
    """`settings` must have their sizes and anchors resolved."""
    assert settings.size and settings.max_size
    torch.manual_seed(seed)
    body, name, options = initial_feature_maps(settings)
    if options:
        raise InputError(f"{settings.backbone} changes timm's {name}. Give a detector a plain backbone.")
    colours = {key: body.pretrained_cfg[key] for key in ("mean", "std")}
    framing = Framing(size=settings.size, max_size=settings.max_size, stretch="robust", **colours)
    parts = DetectorParts(**settings.model_dump(include=set(DetectorParts.model_fields)))
    architecture = DetectorArchitecture(library="timm", backbone=name, norm=settings.norm, parts=parts)
    detector = Detector(faster_rcnn(architecture, classes, body=body), framing, live_norm=True)
    # Most regions are background. Starting there spares a short run its first steps.
    predictor = detector.roi_heads.box_predictor
    torch.nn.init.normal_(predictor.cls_score.weight, std=0.01)
    torch.nn.init.constant_(predictor.cls_score.bias[1:], RARE_LOGIT)
    torch.nn.init.normal_(predictor.bbox_pred.weight, std=0.001)
    torch.nn.init.zeros_(predictor.bbox_pred.bias)
    return DetectorWeights(architecture, framing, classes, arrays_of(detector))
