"""The steps between Faster R-CNN's layers, as ONNX nodes. Each follows torchvision's inference.

torch.export cannot trace torchvision's own, whose shapes depend on the scores.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxscript import OpBuilder
from onnxscript.ir import DataType, Value

SMALLEST_DETECTION = 0.01
"""A side in pixels, which torchvision's `postprocess_detections` fixes."""
XYXY = [1, 0, 1, 0]
"""Turns a height and a width into a box's order."""


class Level(NamedTuple):
    """One map of the pyramid, and what the RPN's head says of it. All are [1, channels, rows, columns]."""

    features: Value
    objectness: Value
    deltas: Value


class Regions:
    """Of one image. `sides` and `padded_sides` are its height and width, before and after padding."""

    def __init__(self, op: OpBuilder, sides: Value, padded_sides: Value) -> None:
        self.op = op
        self.padded_sides = padded_sides
        self.far_corner = op.Cast(op.Gather(sides, XYXY), to=DataType.FLOAT)

    def proposals(self, rpn: Any, levels: Sequence[Level]) -> Value:
        """[regions, 4], best first."""
        op = self.op
        best = [
            self._best_anchors(level, cell.flatten().tolist(), rpn.pre_nms_top_n())
            for level, cell in zip(levels, rpn.anchor_generator.cell_anchors, strict=True)
        ]
        logits, deltas, anchors = (op.Concat(*parts, axis=0) for parts in zip(*best, strict=True))
        origins = [op.Expand(number, op.Shape(one)) for number, (one, _, _) in enumerate(best)]
        # onnxruntime's Sigmoid is too coarse near 0 to keep the order of weak proposals.
        scores = op.Reciprocal(op.Add(op.Exp(op.Neg(logits)), 1.0))
        boxes = self._decoded(rpn.box_coder, deltas, anchors)
        wanted = op.And(op.GreaterOrEqual(scores, rpn.score_thresh), self._is_large(boxes, rpn.min_size))
        boxes, scores, groups = self._where(wanted, boxes, scores, op.Concat(*origins, axis=0))
        return self._survivors(boxes, scores, groups, rpn.nms_thresh, rpn.post_nms_top_n())[0]

    def pooled(self, pooler: Any, maps: Sequence[Value], proposals: Value) -> tuple[Value, Value]:
        """The regions' features, map after map, and the row that each proposal has among them."""
        op, mapper = self.op, pooler.map_levels
        side = op.Sqrt(op.ReduceProd(self._sizes(proposals), [1], keepdims=0))
        octaves = op.Div(op.Log(op.Div(side, float(mapper.s0))), math.log(2))
        level = op.Floor(op.Add(op.Add(octaves, float(mapper.lvl0)), mapper.eps))
        level = op.Cast(op.Clip(level, float(mapper.k_min), float(mapper.k_max)), to=DataType.INT64)
        chosen = [self._places(op.Equal(level, mapper.k_min + number)) for number in range(len(maps))]
        features = [
            op.RoiAlign(
                one,
                op.Gather(proposals, places),
                op.Mul(places, 0),  # all are in the first image
                coordinate_transformation_mode="output_half_pixel",
                output_height=pooler.output_size[0],
                output_width=pooler.output_size[1],
                sampling_ratio=pooler.sampling_ratio,
                spatial_scale=scale,
            )
            for one, places, scale in zip(maps, chosen, pooler.scales, strict=True)
        ]
        order = op.Concat(*chosen, axis=0)
        _, rows = op.TopK(order, op.Shape(order), largest=0, _outputs=2)
        return op.Concat(*features, axis=0), rows

    def detections(self, heads: Any, proposals: Value, logits: Value, deltas: Value) -> list[Value]:
        """Boxes, scores and labels, best first. The labels leave out the background, which is column 0."""
        op, columns = self.op, heads.box_predictor.cls_score.out_features
        scores = op.Slice(op.Softmax(logits, axis=1), [1], [columns], [1])
        # Only the few pairs of a region and a class that score enough are decoded.
        pairs = op.Transpose(op.NonZero(op.Greater(scores, heads.score_thresh)))
        regions, labels = (op.Gather(pairs, column, axis=1) for column in (0, 1))
        deltas = op.Slice(op.Reshape(deltas, [-1, columns, 4]), [1], [columns], [1])
        boxes = self._decoded(heads.box_coder, op.GatherND(deltas, pairs), op.Gather(proposals, regions))
        boxes, scores, labels = self._where(
            self._is_large(boxes, SMALLEST_DETECTION), boxes, op.GatherND(scores, pairs), labels
        )
        return self._survivors(boxes, scores, labels, heads.nms_thresh, heads.detections_per_img)

    def _best_anchors(self, level: Level, cell_anchors: list[float], most: int) -> tuple[Value, Value, Value]:
        """Their logits, deltas and boxes. Anchors are numbered by row, column and then shape."""
        op, shapes = self.op, len(cell_anchors) // 4
        logits = op.Reshape(op.Transpose(level.objectness, perm=[0, 2, 3, 1]), [-1])
        deltas = op.Reshape(op.Transpose(level.deltas, perm=[0, 2, 3, 1]), [-1, 4])
        logits, best = op.TopK(logits, op.Min(op.Shape(logits), [most]), _outputs=2)
        grid, cell = op.Shape(level.objectness, start=2), op.Unsqueeze(op.Div(best, shapes), [1])
        columns = op.Gather(grid, 1)
        place = op.Concat(op.Div(cell, columns), op.Mod(cell, columns), axis=1)
        shifts = op.Gather(op.Mul(place, op.Div(self.padded_sides, grid)), XYXY, axis=1)
        around_zero = op.Gather(op.Reshape(cell_anchors, [shapes, 4]), op.Mod(best, shapes))
        return logits, op.Gather(deltas, best), op.Add(op.Cast(shifts, to=DataType.FLOAT), around_zero)

    def _decoded(self, coder: Any, deltas: Value, boxes: Value) -> Value:
        """`boxes` moved and stretched by `deltas`, and clipped to the image."""
        op, sizes = self.op, self._sizes(boxes)
        move, stretch = self._halves(op.Div(deltas, list(coder.weights)))
        centres = op.Add(op.Mul(move, sizes), op.Add(self._halves(boxes)[0], op.Mul(sizes, 0.5)))
        reach = op.Mul(op.Mul(op.Exp(op.Min(stretch, coder.bbox_xform_clip)), sizes), 0.5)
        moved = op.Concat(op.Sub(centres, reach), op.Add(centres, reach), axis=1)
        return op.Min(op.Max(moved, 0.0), self.far_corner)

    def _survivors(self, boxes: Value, scores: Value, groups: Value, iou: float, most: int) -> list[Value]:
        """NMS within each group. Moved apart, the groups need one pass, which can stop at `most`."""
        op = self.op
        shifts = op.Mul(op.Cast(groups, to=DataType.FLOAT), op.Add(op.ReduceMax(self.far_corner), 1.0))
        apart = op.Add(boxes, op.Unsqueeze(shifts, [1]))
        kept = op.NonMaxSuppression(op.Unsqueeze(apart, [0]), op.Unsqueeze(scores, [0, 1]), [most], [iou])
        places = op.Gather(kept, 2, axis=1)
        return [op.Gather(one, places) for one in (boxes, scores, groups)]

    def _is_large(self, boxes: Value, side: float) -> Value:
        return self.op.GreaterOrEqual(self.op.ReduceMin(self._sizes(boxes), [1], keepdims=0), side)

    def _sizes(self, boxes: Value) -> Value:
        near, far = self._halves(boxes)
        return self.op.Sub(far, near)

    def _halves(self, rows: Value) -> Sequence[Value]:
        return self.op.Split(rows, [2, 2], axis=1, _outputs=2)

    def _where(self, wanted: Value, *values: Value) -> list[Value]:
        places = self._places(wanted)
        return [self.op.Gather(one, places) for one in values]

    def _places(self, wanted: Value) -> Value:
        return self.op.Squeeze(self.op.NonZero(wanted), [0])
