"""TDD's Target Proposal Perceiver (He et al., CVPR 2022): the SA branch asks, and the TL branch answers."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaptctl.models.settings import PERCEIVER_HEADS

WAVES = 8
GEOMETRY_WIDTH = 4 * 2 * WAVES
WEIGHT_FLOOR = 1e-6


def pair_geometry(asking_xyxy: Tensor, answering_xyxy: Tensor) -> Tensor:
    """[n, 4], [m, 4] -> [n, m, 64]: sines and cosines of how each pair of boxes lies and compares."""
    (centre, size), (other_centre, other_size) = (
        ((boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1)
        for boxes in (asking_xyxy, answering_xyxy)
    )
    offsets = ((centre[:, None] - other_centre).abs() / size[:, None] + 1e-3).log()
    relations = torch.cat([offsets, (size[:, None] / other_size).log()], dim=2)
    frequencies = 100 / 1000 ** (torch.arange(WAVES, device=relations.device) / WAVES)
    angles = (relations[..., None] * frequencies).flatten(2)
    return torch.cat([angles.sin(), angles.cos()], dim=2)


class Perceiver(nn.Module):
    """One round of cross-attention between the proposals of one image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.geometry = nn.Linear(GEOMETRY_WIDTH, PERCEIVER_HEADS)
        for layer in (self.query, self.key, self.output):
            nn.init.uniform_(layer.weight, -math.sqrt(3 / width), math.sqrt(3 / width))
        for layer in (self.value, self.geometry):
            nn.init.normal_(layer.weight, std=0.01)
        for layer in (self.query, self.key, self.value, self.output, self.geometry):
            nn.init.zeros_(layer.bias)

    def forward(self, asking: Tensor, answering: Tensor, geometry: Tensor) -> Tensor:
        """[n, width], [m, width], `pair_geometry` -> [n, width]."""
        if not len(asking) or not len(answering):
            return asking
        # The floor is below half precision's normal range.
        with torch.autocast(asking.device.type, enabled=False):
            asking, answering = asking.float(), answering.float()
            query, key, value = (
                part.unflatten(1, (PERCEIVER_HEADS, -1)).transpose(0, 1)
                for part in (self.query(asking), self.key(answering), self.value(answering))
            )
            prior = (self.geometry(geometry).relu() + WEIGHT_FLOOR).log().permute(2, 0, 1)
            context = functional.scaled_dot_product_attention(query, key, value, attn_mask=prior)
            return asking + self.output(context.transpose(0, 1).flatten(1))
