"""Views of an image in which nothing moves: the strong view, and the target-like one."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as transforms

from adaptctl.training.views import View

# The chance, the smallest and largest share of the area, and the range of aspect ratios.
ERASURES = ((0.7, 0.05, 0.2, 0.3, 3.3), (0.5, 0.02, 0.2, 0.1, 6.0), (0.3, 0.02, 0.2, 0.05, 8.0))


def strong_view(weak: View, random: Generator) -> View:
    """Other colours, blur and erasures. Nothing moves, so the weak view's boxes hold."""
    pixels = weak.pixels
    if random.random() < 0.8:
        brightness, contrast, saturation = random.uniform(0.6, 1.4, 3).tolist()
        pixels = transforms.adjust_contrast(transforms.adjust_brightness(pixels, brightness), contrast)
        pixels = _recoloured(pixels, saturation, random.uniform(-0.1, 0.1))
    if random.random() < 0.2:
        pixels = transforms.rgb_to_grayscale(pixels, num_output_channels=3)
    if random.random() < 0.5:
        pixels = _blurred(pixels, random.uniform(0.1, 2.0))
    pixels = pixels.clone()
    height, width = pixels.shape[1:]
    erased = []
    for chance, least, most, flattest, tallest in ERASURES:
        area = height * width * random.uniform(least, most)
        ratio = math.exp(random.uniform(math.log(flattest), math.log(tallest)))
        down, across = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if random.random() < chance and down < height and across < width:
            top, left = int(random.integers(height - down + 1)), int(random.integers(width - across + 1))
            noise = random.integers(0, 256, (3, down, across), dtype=np.uint8)
            pixels[:, top : top + down, left : left + across] = torch.from_numpy(noise)
            erased.append((left, top, left + across, top + down))
    return weak._replace(pixels=pixels, erased_xyxy=torch.tensor(erased, dtype=torch.float32).view(-1, 4))


_TO_YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def _recoloured(pixels: Tensor, saturation: float, hue_turns: float) -> Tensor:
    """Scale and turn the chroma in one matrix product; a trip through HSV costs ten times as much."""
    cos, sin = (saturation * part(2 * math.pi * hue_turns) for part in (math.cos, math.sin))
    matrix = _TO_YIQ.inverse() @ torch.tensor([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ _TO_YIQ
    return _to_bytes(matrix @ pixels.flatten(1).float()).view(pixels.shape)


def _blurred(pixels: Tensor, sigma: float) -> Tensor:
    reach = math.ceil(2.5 * sigma)
    bell = (-0.5 * (torch.arange(-reach, reach + 1) / sigma) ** 2).softmax(dim=0).expand(3, 1, 1, -1)
    padded = functional.pad(pixels.float(), (reach,) * 4, mode="replicate")
    return _to_bytes(functional.conv2d(functional.conv2d(padded, bell, groups=3), bell.mT, groups=3))


def fourier_transfer(source: Tensor, site: Tensor, beta: float) -> Tensor:
    """uint8 [3, ...] each -> the source's phase with the site's low amplitudes (Yang and Soatto 2020)."""
    height, width = source.shape[1:]
    spectrum = torch.fft.rfft2(source.float())
    style = torch.fft.rfft2(transforms.resize(site, [height, width]).float())
    half = math.floor(beta * min(height, width))
    low = (slice(None), torch.arange(-half, half + 1) % height, slice(half + 1))
    spectrum[low] = torch.polar(style[low].abs(), spectrum[low].angle())
    return _to_bytes(torch.fft.irfft2(spectrum, s=(height, width)))


def _to_bytes(values: Tensor) -> Tensor:
    return values.round_().clamp_(0, 255).to(torch.uint8)
