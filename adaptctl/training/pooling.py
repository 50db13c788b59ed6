"""ROI pooling for training on a CPU, where torchvision's backward pass costs more than the pyramid."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def pool_regions(pooler: Any, maps: Sequence[Tensor], regions_xyxy: list[Tensor]) -> Tensor:
    """What the MultiScaleRoIAlign `pooler` gives, as one weighted look-up in all levels' channel vectors."""
    side, samples = pooler.output_size[0], pooler.sampling_ratio
    table = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in maps])
    level = (
        pooler.map_levels(regions_xyxy) if len(maps) > 1 else torch.zeros(sum(map(len, regions_xyxy))).long()
    )
    view = torch.arange(len(regions_xyxy)).repeat_interleave(torch.tensor(list(map(len, regions_xyxy))))
    shapes = torch.tensor([(len(one), one.shape[3], one.shape[2]) for one in maps])
    cells = shapes.prod(dim=1)
    extent = shapes[level, 1:]
    first_row = (cells.cumsum(0) - cells)[level] + view * extent.prod(dim=1)

    boxes = torch.cat(regions_xyxy) * torch.tensor(pooler.scales)[level, None]
    along = (torch.arange(side * samples) + 0.5) / (side * samples)
    points = boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)[..., None] * along
    last = extent[..., None] - 1
    inside = points <= last + 1
    points = points.clamp(min=0).minimum(last)
    low = points.long()
    # [regions, x or y, cells, the two neighbours of each point in the cell]
    shape = (len(boxes), 2, side, 2 * samples)
    places = torch.stack([low, (low + 1).minimum(last)], dim=3).view(shape)
    shares = (torch.stack([1 - (points - low), points - low], dim=3) * inside[..., None] / samples).view(
        shape
    )

    row_starts = first_row[:, None, None] + places[:, 1] * extent[:, :1, None]
    rows = row_starts[:, :, None, :, None] + places[:, 0, None, :, None, :]
    weights = shares[:, 1, :, None, :, None] * shares[:, 0, None, :, None, :]
    pooled = _WeightedRows.apply(table, rows.view(-1, 4 * samples**2), weights.view(-1, 4 * samples**2))
    return pooled.view(len(boxes), side, side, table.shape[1]).permute(0, 3, 1, 2)


class _WeightedRows(torch.autograd.Function):
    """`embedding_bag` both ways: its own backward pass adds the rows one at a time."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weights)
        ctx.table_rows = len(table)
        return functional.embedding_bag(rows, table.detach(), mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rows, weights = ctx.saved_tensors
        order = rows.flatten().argsort(stable=True)
        uses = rows.flatten().bincount(minlength=ctx.table_rows)
        by_row = functional.embedding_bag(
            order // rows.shape[1],
            gradient.contiguous(),
            uses.cumsum(0) - uses,
            mode="sum",
            per_sample_weights=weights.flatten()[order],
        )
        return by_row, None, None
