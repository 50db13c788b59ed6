"""Random views of a whole batch at once."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.settings.schema import Augmentation


def random_view(pixels: Tensor, size: int, settings: Augmentation, generator: torch.Generator) -> Tensor:
    """uint8 [n, side, side, 3] -> uint8 [n, size, size, 3]."""
    count, pad = len(pixels), settings.pad
    padded = functional.pad(pixels, (0, 0, pad, pad, pad, pad))
    slack = padded.shape[1] - size
    if settings.crop:
        top, left = torch.randint(slack + 1, (2, count), generator=generator)
    else:
        top = left = torch.full((count,), round(slack / 2))
    windows = padded.unfold(1, size, 1).unfold(2, size, 1).permute(0, 1, 2, 4, 5, 3)
    view = windows[torch.arange(count), top, left]
    if settings.flip:
        flipped = torch.rand(count, generator=generator) < 0.5
        view[flipped] = view[flipped].flip(2)
    if settings.rotate:
        view = _rotate(view, (2 * torch.rand(count, generator=generator) - 1) * math.radians(settings.rotate))
    return view


def _rotate(pixels: Tensor, radians: Tensor) -> Tensor:
    cos, sin, zero = radians.cos(), radians.sin(), torch.zeros_like(radians)
    matrices = torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)
    images = pixels.permute(0, 3, 1, 2).float()
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    rotated = functional.grid_sample(images, grid, align_corners=False)
    return rotated.round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()
