"""Windows of images, zoomed and flipped, and where the boxes land in them."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torchvision.ops import box_area
from torchvision.transforms.v2 import functional as transforms

LEAST_VISIBLE = 0.4
"""Of a box that a window cuts or an erasure hides. With less, it is neither object nor background."""
ENLARGING = 0.6
"""Of the range of zoom. Shrinking teaches more: it makes real small objects, where enlarging only blurs."""


class Targets(NamedTuple):
    boxes_xyxy: Tensor
    labels: Tensor
    """Indices into the class list."""
    ignored_xyxy: Tensor
    """Regions that are neither objects nor background."""

    def to(self, device: torch.device) -> Targets:
        return Targets(*(part.to(device) for part in self))


NO_TARGETS = Targets(torch.zeros(0, 4), torch.zeros(0, dtype=torch.long), torch.zeros(0, 4))


class View(NamedTuple):
    pixels: Tensor
    """uint8 [3, height, width]."""
    window_xyxy: tuple[int, int, int, int]
    """What it shows of the image that it was cut from."""
    flipped: bool
    erased_xyxy: Tensor = torch.zeros(0, 4)

    def place(self, targets: Targets) -> Targets:
        """From the pixels of that image into the view's."""
        (height, width), (left, top, right, bottom) = self.pixels.shape[1:], self.window_xyxy
        corner, stretch, limit = targets.boxes_xyxy.new_tensor(
            [[left, top] * 2, [width / (right - left), height / (bottom - top)] * 2, [width, height] * 2]
        )
        boxes, ignored = ((part - corner) * stretch for part in (targets.boxes_xyxy, targets.ignored_xyxy))
        if self.flipped:
            boxes, ignored = _mirrored(boxes, width), _mirrored(ignored, width)
        inside = boxes.clamp(min=0).minimum(limit)
        unerased = 1 - covered_share(inside, self.erased_xyxy.to(inside.device))
        visible = box_area(inside) * unerased > LEAST_VISIBLE * box_area(boxes)
        ignored = torch.cat([ignored.clamp(min=0).minimum(limit), inside[~visible]])
        return Targets(inside[visible], targets.labels[visible], ignored[box_area(ignored) > 0])


def random_view(
    pixels: Tensor, crop: int, most_zoom: float, random: Generator, around_xyxy: Tensor | None = None
) -> View:
    """At most `crop` pixels a side, or with 0 the whole image. It holds `around_xyxy`, if that fits."""
    zoom = most_zoom ** random.uniform(-1, ENLARGING)
    whole = np.array([pixels.shape[2], pixels.shape[1]])
    window = np.minimum(whole, math.ceil(crop / zoom)) if crop else whole
    first, last = np.zeros(2), whole - window
    if around_xyxy is not None:
        first, last = around_xyxy[2:].numpy() - window, around_xyxy[:2].numpy()
    corner = np.clip(first + random.uniform(0, 1, 2) * (last - first), 0, whole - window)
    (left, top), (across, down) = corner.round().astype(int).tolist(), window.tolist()
    height, width = (min(max(1, round(side * zoom)), crop or 2**31) for side in (down, across))
    shown = transforms.resize(pixels[:, top : top + down, left : left + across].contiguous(), [height, width])
    flipped = random.random() < 0.5
    return View(shown.flip(2) if flipped else shown, (left, top, left + across, top + down), flipped)


def covered_share(boxes_xyxy: Tensor, regions_xyxy: Tensor) -> Tensor:
    """[n, 4], [m, 4] -> [n]: the largest share of each box that lies in one region."""
    if not len(regions_xyxy):
        return boxes_xyxy.new_zeros(len(boxes_xyxy))
    near = torch.maximum(boxes_xyxy[:, None, :2], regions_xyxy[:, :2])
    far = torch.minimum(boxes_xyxy[:, None, 2:], regions_xyxy[:, 2:])
    return (far - near).clamp(min=0).prod(dim=2).amax(dim=1) / box_area(boxes_xyxy).clamp(min=1e-6)


def _mirrored(boxes_xyxy: Tensor, width: float) -> Tensor:
    x1, y1, x2, y2 = boxes_xyxy.unbind(dim=1)
    return torch.stack([width - x2, y1, width - x1, y2], dim=1)
