"""A detector in training: one backbone and RPN, and one or two ROI branches."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers

from adaptctl.methods.detection.perceiver import Perceiver, pair_geometry
from adaptctl.models.detector import Detections, Detector
from adaptctl.training.pooling import pool_regions
from adaptctl.training.views import View

SA, TL = 0, 1


class Seen(NamedTuple):
    """What the shared parts made of some views. Every branch works from it, so each view passes once."""

    maps: dict[str, Tensor]
    sizes: list[tuple[int, int]]
    anchors_xyxy: Tensor
    objectness: Tensor
    """[views, anchors]."""
    offsets: Tensor
    """[views, anchors, 4]."""
    proposals_xyxy: list[Tensor]

    def part(self, views: slice) -> Seen:
        return Seen(
            {name: values[views] for name, values in self.maps.items()},
            self.sizes[views],
            self.anchors_xyxy,
            self.objectness[views],
            self.offsets[views],
            self.proposals_xyxy[views],
        )


class Answer(NamedTuple):
    """A branch's output for the regions of all views, in order. Class 0 is background."""

    logits: Tensor
    offsets: Tensor


class Branches(nn.Module):
    """The SA branch is the detector's own head, so the detector alone is what gets deployed."""

    def __init__(self, detector: Detector, *, second_branch: bool = False, perceiver: bool = False) -> None:
        super().__init__()
        self.detector = detector
        own = detector.roi_heads
        self.target_like: Any = nn.ModuleDict(
            copy.deepcopy({"box_head": own.box_head, "box_predictor": own.box_predictor})
            if second_branch
            else {}
        )
        rounds = len(_layers(own.box_head)) if second_branch and perceiver else 0
        width = own.box_predictor.cls_score.in_features
        self.perceivers = nn.ModuleList(Perceiver(width) for _ in range(rounds))

    @property
    def count(self) -> int:
        return 2 if self.target_like else 1

    def batch(self, views: Sequence[View]) -> ImageList:
        sizes = [(view.pixels.shape[1], view.pixels.shape[2]) for view in views]
        mean = self.detector.mean
        pixels = mean.round().to(torch.uint8).repeat(len(views), *map(max, zip(*sizes, strict=True)), 1)
        for canvas, view, (height, width) in zip(pixels, views, sizes, strict=True):
            canvas[:height, :width] = view.pixels.to(mean.device).permute(1, 2, 0)
        return ImageList(self.detector.padded(pixels), sizes)

    def look(self, views: Sequence[View]) -> Seen:
        images, rpn = self.batch(views), self.detector.rpn
        maps = self.detector.maps(images.tensors)
        by_level = rpn.head(list(maps.values()))
        objectness, offsets = (part.float() for part in concat_box_prediction_layers(*by_level))
        with torch.no_grad(), torch.autocast(objectness.device.type, enabled=False):
            anchors = rpn.anchor_generator(images, list(maps.values()))
            decoded = rpn.box_coder.decode(offsets, anchors).view(len(views), -1, 4)
            counts = [level[0].numel() for level in by_level[0]]
            proposals, _ = rpn.filter_proposals(decoded, objectness, images.image_sizes, counts)
        objectness, offsets = objectness.view(len(views), -1), offsets.view(len(views), -1, 4)
        return Seen(maps, images.image_sizes, anchors[0], objectness, offsets, proposals)

    def answer(self, seen: Seen, regions_xyxy: list[Tensor], branch: int) -> Answer:
        """One branch on its own, as on labelled images."""
        head = self._head(branch)
        return _predict(head, head.box_head(self._pool(seen, regions_xyxy)))

    def answer_together(
        self, seen: Seen, regions_xyxy: Sequence[list[Tensor]], perceive: bool
    ) -> list[Answer]:
        """Every branch on its regions of site images. With `perceive`, SA attends to TL in each image."""
        pooled = [self._pool(seen, regions_xyxy[SA])]
        if self.count > 1:
            shared = regions_xyxy[TL] is regions_xyxy[SA]
            pooled.append(pooled[SA] if shared else self._pool(seen, regions_xyxy[TL]))
        heads = [self._head(branch) for branch in range(self.count)]
        if not (perceive and self.perceivers):
            return [_predict(head, head.box_head(part)) for head, part in zip(heads, pooled, strict=True)]
        asking, answering = pooled
        counts = [[len(regions) for regions in branch] for branch in regions_xyxy]
        geometry = list(map(pair_geometry, *regions_xyxy, strict=True))
        layers = (_layers(head.box_head) for head in heads)
        for perceiver, sa_layer, tl_layer in zip(self.perceivers, *layers, strict=True):
            answering = tl_layer(answering)
            by_image = sa_layer(asking).split(counts[SA]), answering.split(counts[TL]), geometry
            asking = torch.cat(list(map(perceiver, *by_image, strict=True)))
        return [_predict(heads[SA], asking), _predict(heads[TL], answering)]

    def detect(self, views: Sequence[View], perceive: bool) -> list[list[Detections]]:
        """For each branch and view, what passes NMS."""
        seen = self.look(views)
        finish = self.detector.roi_heads.postprocess_detections
        answers = self.answer_together(seen, [seen.proposals_xyxy] * self.count, perceive)
        with torch.autocast(seen.objectness.device.type, enabled=False):
            found = [finish(*answer, seen.proposals_xyxy, seen.sizes) for answer in answers]
        return [
            [Detections(boxes, scores, labels - 1) for boxes, scores, labels in zip(*branch, strict=True)]
            for branch in found
        ]

    def _head(self, branch: int) -> Any:
        return self.target_like if branch == TL and self.target_like else self.detector.roi_heads

    def _pool(self, seen: Seen, regions_xyxy: list[Tensor]) -> Tensor:
        pooler = self.detector.roi_heads.box_roi_pool
        if not seen.objectness.is_cpu:
            return pooler(seen.maps, regions_xyxy, seen.sizes)
        levels = [level for name, level in seen.maps.items() if name in pooler.featmap_names]
        return pool_regions(pooler, levels, regions_xyxy)


def _predict(head: Any, features: Tensor) -> Answer:
    return Answer(*(part.float() for part in head.box_predictor(features)))


def _layers(box_head: Any) -> list[Callable[[Tensor], Tensor]]:
    """The head, cut after each of its linear layers. torchvision's v2 head has only one."""
    if not isinstance(box_head, TwoMLPHead):
        return [box_head]
    return [lambda pooled: box_head.fc6(pooled.flatten(1)).relu(), lambda hidden: box_head.fc7(hidden).relu()]
