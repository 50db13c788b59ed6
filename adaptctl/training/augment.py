"""Random views of a whole batch at once."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from adaptctl.data.images import Pixels
from adaptctl.settings.loop import Augmentation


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
    if settings.jitter or settings.grey:
        view = torch.stack([_recolour(image, settings, generator) for image in view])
    if settings.rotate:
        view = _rotate(view, (2 * torch.rand(count, generator=generator) - 1) * math.radians(settings.rotate))
    if settings.glare:  # last, so that it also covers the black that padding and turning bring in
        view = _with_glare(view, settings.glare, generator)
    return view


def random_crop(image: Image.Image, side: int, least_area: float, random: np.random.Generator) -> Pixels:
    """A box with an aspect between 3:4 and 4:3, as far as the image allows, resized to a square."""
    area, aspect = (
        random.uniform(least_area, 1) * image.width * image.height,
        (4 / 3) ** random.uniform(-1, 1),
    )
    width, height = min(math.sqrt(area * aspect), image.width), min(math.sqrt(area / aspect), image.height)
    left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
    box = (left, top, min(left + width, image.width), min(top + height, image.height))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, box))


def _recolour(pixels: Tensor, settings: Augmentation, generator: torch.Generator) -> Tensor:
    from torchvision.transforms.v2 import functional as colours  # slow to import

    image = pixels.permute(2, 0, 1).contiguous()
    changes = (
        (colours.adjust_brightness, 1),
        (colours.adjust_contrast, 1),
        (colours.adjust_saturation, 1),
        (colours.adjust_hue, 0),
    )
    amounts = (settings.jitter * (2 * torch.rand(len(changes), generator=generator) - 1)).tolist()
    for index in torch.randperm(len(changes), generator=generator).tolist():
        change, neutral = changes[index]
        image = change(image, neutral + amounts[index])
    if torch.rand((), generator=generator) < settings.grey:
        image = colours.rgb_to_grayscale(image, 3)
    return image.permute(1, 2, 0)


def _with_glare(pixels: Tensor, most: float, generator: torch.Generator) -> Tensor:
    count, height, width = pixels.shape[:3]
    corners = 255 * torch.rand(count, 1, 2, 2, generator=generator)
    light = functional.interpolate(corners, (height, width), mode="bilinear", align_corners=True)
    lost = most * torch.rand(count, 1, 1, 1, generator=generator)
    return pixels.float().lerp(light.permute(0, 2, 3, 1), lost).round().to(torch.uint8)


def _rotate(pixels: Tensor, radians: Tensor) -> Tensor:
    cos, sin, zero = radians.cos(), radians.sin(), torch.zeros_like(radians)
    matrices = torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)
    images = pixels.permute(0, 3, 1, 2).float()
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    rotated = functional.grid_sample(images, grid, align_corners=False)
    return rotated.round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()
