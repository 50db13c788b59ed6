"""Resizing inside a detector's graph, so that the file is right on an image of any size."""

import onnx
from onnx import parser

from adaptctl.data.frames import Framing
from adaptctl.export.tracing import OPSET
from adaptctl.runtime.session import INPUT_NAME

FRAMED, FRAMED_BOXES = "framed_pixels", "framed_boxes"
# `Framing.scale` in whole numbers. An image that `predict` has already framed keeps its size.
RESIZING = """
<ir_version: 8, opset_import: ["": {opset}]>
framing (uint8[1, height, width, 3] {given}) => (uint8[1, down, across, 3] {framed})
<int64[1] framing_one = {{1}}, int64[1] framing_three = {{3}},
 int64[1] framing_size = {{{size}}}, int64[1] framing_most = {{{max_size}}}>
{{
    framing_sides = Shape <start = 1, end = 3> ({given})
    framing_shorter = ReduceMin(framing_sides)
    framing_longer = ReduceMax(framing_sides)
    framing_by_size = Mul(framing_sides, framing_size)
    framing_by_most = Mul(framing_sides, framing_most)
    framing_wanted = Div(framing_by_size, framing_shorter)
    framing_allowed = Div(framing_by_most, framing_longer)
    framing_fitted = Min(framing_wanted, framing_allowed)
    framing_new = Max(framing_fitted, framing_one)
    framing_shape = Concat <axis = 0> (framing_one, framing_new, framing_three)
    {framed} = Resize <mode = "linear", antialias = {antialias}, exclude_outside = {antialias}> (
        {given}, "", "", framing_shape)
}}
"""
BACK = f"""
back (int64[2] framing_sides, int64[2] framing_new, float[n, 4] {FRAMED_BOXES}) => (float[n, 4] boxes)
<int64[4] framing_xyxy = {{1, 0, 1, 0}}>
{{
    framing_given_corner = Gather(framing_sides, framing_xyxy)
    framing_new_corner = Gather(framing_new, framing_xyxy)
    framing_limit = Cast <to = 1> (framing_given_corner)
    framing_new_limit = Cast <to = 1> (framing_new_corner)
    framing_factor = Div(framing_limit, framing_new_limit)
    framing_boxes = Mul({FRAMED_BOXES}, framing_factor)
    boxes = Min(framing_boxes, framing_limit)
}}
"""


def resizing(framing: Framing) -> onnx.ModelProto:
    sizes = {"size": framing.size, "max_size": framing.max_size, "antialias": int(framing.antialias)}
    return parser.parse_model(RESIZING.format(opset=OPSET, given=INPUT_NAME, framed=FRAMED, **sizes))


def frame_inside(graph: onnx.GraphProto, framing: Framing) -> None:
    """The graph then takes the original's pixels, and gives its boxes in them."""
    before, after = resizing(framing).graph, parser.parse_graph(BACK)
    renamed = {INPUT_NAME: FRAMED, "boxes": FRAMED_BOXES}
    nodes = list(graph.node)
    for names in (names for node in nodes for names in (node.input, node.output)):
        names[:] = [renamed.get(name, name) for name in names]
    del graph.node[:]
    graph.node.extend([*before.node, *nodes, *after.node])
    graph.initializer.extend([*before.initializer, *after.initializer])
