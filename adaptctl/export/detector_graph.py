"""A detector as one ONNX graph: its layers traced, and the steps between them written as nodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import onnx
import torch
from onnxscript import GraphBuilder, OpBuilder, ir
from timm.layers import padding
from torch import Tensor, nn
from torch.export import Dim

from adaptctl.data.frames import Framing
from adaptctl.export.framing import frame_inside
from adaptctl.export.regions import Level, Regions
from adaptctl.export.tracing import in_half, trace, without_notes
from adaptctl.models.detector import LARGEST_STRIDE, Detector, channel_means
from adaptctl.runtime.detector import OUTPUTS
from adaptctl.runtime.session import INPUT_NAME

HALVED = ("backbone", "roi_heads.box_head")
EXAMPLE_CELLS = (3, 5)
"""Unequal, and more than one even at stride 64, so that the trace takes neither side for a constant."""


def trace_detector(module: Detector, framing: Framing, *, half: bool = False) -> onnx.ModelProto:
    """The graph takes uint8 [1, height, width, 3], of any size. With `half`, its bulk runs in fp16."""
    model, level_names = _traced_layers(module, half)
    graph, builder = model.graph, GraphBuilder(model.graph)
    op, ends = builder.op, {one.name: one for one in (*graph.inputs, *graph.outputs)}
    graph.inputs.clear()
    graph.outputs.clear()
    levels = {name: Level(*(ends[f"{part}_{name}"] for part in Level._fields)) for name in level_names}
    pooler = module.roi_heads.box_roi_pool

    pixels = builder.input(INPUT_NAME, ir.DataType.UINT8, [1, "height", "width", 3])
    sides = op.Shape(pixels, start=1, end=3)
    padded = _padded(op, module, pixels, sides)
    ends["padded"].replace_all_uses_with(padded)
    regions = Regions(op, sides, op.Shape(padded, start=2))
    proposals = regions.proposals(module.rpn, list(levels.values()))
    maps = [level.features for name, level in levels.items() if name in pooler.featmap_names]
    pooled, rows = regions.pooled(pooler, maps, proposals)
    ends["pooled"].replace_all_uses_with(pooled)
    # The order decides ties. Restoring it costs far less after the box head than before.
    logits, deltas = (op.Gather(ends[name], rows) for name in ("logits", "deltas"))
    boxes, scores, labels = regions.detections(module.roi_heads, proposals, logits, deltas)

    boxes.shape = ir.Shape(["detections", 4])
    scores.shape = labels.shape = ir.Shape(["detections"])
    for name, value in zip(OUTPUTS, (boxes, scores, labels, ends["means"]), strict=True):
        builder.add_output(value, name)
    graph.sort()
    joined = without_notes(model)
    frame_inside(joined.graph, framing)
    return joined


class _Layers(nn.Module):
    """All that has weights, under the detector's names. The two inputs do not meet."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.backbone, self.rpn, self.roi_heads = detector.backbone, detector.rpn, detector.roi_heads

    def forward(self, padded: Tensor, pooled: Tensor) -> tuple[Tensor, ...]:
        maps = {name: level.float() for name, level in self.backbone(padded).items()}
        objectness, deltas = self.rpn.head(list(maps.values()))
        answers = self.roi_heads.box_predictor(self.roi_heads.box_head(pooled))
        return *maps.values(), *objectness, *deltas, *answers, channel_means(maps)


def _traced_layers(module: Detector, half: bool) -> tuple[ir.Model, list[str]]:
    """And the names of the pyramid's levels."""
    padded = torch.zeros(1, 3, *(LARGEST_STRIDE * cells for cells in EXAMPLE_CELLS))
    pooled = torch.zeros(2, module.backbone.out_channels, *module.roi_heads.box_roi_pool.output_size)
    with torch.no_grad():
        names = list(module.eval().maps(padded))  # which also gives the pooler its strides
    layers = _Layers(module)
    with _constant_same_padding():
        traced = trace(
            in_half(layers, *HALVED) if half else layers,
            (padded, pooled),
            ["padded", "pooled"],
            [*(f"{part}_{name}" for part in Level._fields for name in names), "logits", "deltas", "means"],
            [{2: LARGEST_STRIDE * Dim("rows"), 3: LARGEST_STRIDE * Dim("columns")}, {0: Dim("regions")}],
        )
    return ir.from_proto(traced), names


@contextmanager
def _constant_same_padding() -> Iterator[None]:
    """timm's `tf_` backbones pad by a formula of the side, which torch.export takes minutes to carry along.

    It depends only on the side's remainder, and that is constant for whole cells.
    """
    formula = padding.get_same_padding

    def of_remainder(side: int, kernel: int, stride: int, dilation: int) -> int:
        return formula(int(side % stride), kernel, stride, dilation)

    with patch.object(padding, "get_same_padding", of_remainder):
        yield


def _padded(op: OpBuilder, module: Detector, pixels: ir.Value, sides: ir.Value) -> ir.Value:
    """As `Detector.padded`. Left out of the trace, so that the layers are known to get whole cells."""
    mean, std = (op.Reshape(one.tolist(), [3, 1, 1]) for one in (module.mean, module.std))
    # The axes move first: onnxruntime's arithmetic and padding are slow along an axis of three.
    values = op.Cast(op.Transpose(pixels, perm=[0, 3, 1, 2]), to=ir.DataType.FLOAT)
    missing = op.Mod(op.Neg(sides), LARGEST_STRIDE)
    return op.Pad(op.Div(op.Sub(values, mean), std), op.Concat([0] * 6, missing, axis=0))
