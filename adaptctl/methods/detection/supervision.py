"""Faster R-CNN's losses, for true labels and for a teacher's alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from adaptctl.methods.detection.branches import Answer, Branches, Seen
from adaptctl.methods.losses import focal
from adaptctl.training.frames import Example
from adaptctl.training.views import Targets, covered_share

IGNORED_SHARE = 0.5
"""Of an anchor or region that lies in an ignored one, above which it is not taken as background."""
SMOOTH_BELOW = 1 / 9


class Sample(NamedTuple):
    """The regions that a branch learns from."""

    regions_xyxy: list[Tensor]
    labels: Tensor
    """Of all views, in order. 0 is background."""
    offsets: Tensor


def proposal_losses(rpn: Any, seen: Seen, targets: Sequence[Targets]) -> dict[str, Tensor]:
    anchors = seen.anchors_xyxy
    labels, matched = rpn.assign_targets_to_anchors([anchors] * len(targets), _as_dicts(targets))
    for one, view_labels in zip(targets, labels, strict=True):
        view_labels[(view_labels == 0) & (covered_share(anchors, one.ignored_xyxy) > IGNORED_SHARE)] = -1
    positive, negative = (torch.stack(masks).bool() for masks in rpn.fg_bg_sampler(labels))
    sampled = positive | negative
    wanted = rpn.box_coder.encode_single(torch.stack(matched)[positive], anchors[positive.nonzero()[:, 1]])
    count = sampled.sum().clamp(min=1)
    objectness = functional.binary_cross_entropy_with_logits(
        seen.objectness[sampled], positive[sampled].float(), reduction="sum"
    )
    return {
        "objectness": objectness / count,
        "proposal_box": _box_loss(seen.offsets[positive], wanted) / count,
    }


def sample_regions(roi_heads: Any, seen: Seen, targets: Sequence[Targets]) -> Sample:
    proposals = []
    for regions, one in zip(seen.proposals_xyxy, targets, strict=True):
        is_object = (box_iou(regions, one.boxes_xyxy) >= roi_heads.proposal_matcher.high_threshold).any(dim=1)
        proposals.append(regions[is_object | (covered_share(regions, one.ignored_xyxy) <= IGNORED_SHARE)])
    # torchvision's matcher refuses a view with no proposal, which an ignored region can cause.
    proposals = [
        kept if len(kept) else regions[-1:]
        for kept, regions in zip(proposals, seen.proposals_xyxy, strict=True)
    ]
    regions, _, labels, offsets = roi_heads.select_training_samples(proposals, _as_dicts(targets))
    return Sample(regions, torch.cat(labels), torch.cat(offsets))


def region_losses(answer: Answer, sample: Sample, gamma: float) -> dict[str, Tensor]:
    objects = sample.labels.nonzero().squeeze(1)
    offsets = answer.offsets.unflatten(1, (-1, 4))[objects, sample.labels[objects]]
    count = max(1, len(sample.labels))
    return {
        "class": focal(answer.logits, sample.labels, gamma).sum() / count,
        "box": _box_loss(offsets, sample.offsets[objects]) / count,
    }


def labelled_losses(
    network: Branches, seen: Seen, examples: Sequence[Example], branch: int, gamma: float
) -> dict[str, Tensor]:
    targets = [view.place(targets).to(seen.objectness.device) for view, targets in examples]
    sample = sample_regions(network.detector.roi_heads, seen, targets)
    answer = network.answer(seen, sample.regions_xyxy, branch)
    return proposal_losses(network.detector.rpn, seen, targets) | region_losses(answer, sample, gamma)


def named(prefix: str, losses: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": value for name, value in losses.items()}


def _box_loss(offsets: Tensor, wanted: Tensor) -> Tensor:
    return functional.smooth_l1_loss(offsets, wanted, beta=SMOOTH_BELOW, reduction="sum")


def _as_dicts(targets: Sequence[Targets]) -> list[dict[str, Tensor]]:
    return [{"boxes": one.boxes_xyxy, "labels": one.labels + 1} for one in targets]
