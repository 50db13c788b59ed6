"""What a graph takes, and the way from RGB bytes to that: in numpy for the original, in nodes for a trunk."""

from typing import Any, Literal, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from adaptctl.data.images import Pixels
from adaptctl.errors import InputError, name_some
from adaptctl.models.importers.onnx_file.graphs import Array, Builder

BYTE_TYPES = (TensorProto.UINT8, TensorProto.INT8)
PIXEL_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, *BYTE_TYPES)
KEEP_THE_SCALE = {
    *("Cast", "Identity", "Transpose", "Reshape", "Unsqueeze", "Resize", "Gather", "Slice"),
    *("QuantizeLinear", "DequantizeLinear"),
}
BYTE_SIZED = 30
"""No normalisation of 0..1 divides by as much, or subtracts as much. ImageNet's of 0..255 divides by 57."""
LUMA = np.array([[19595], [38470], [7471]], np.float32) / 65536
"""Pillow's, with which float32 sums are exact."""


class ImageInput(NamedTuple):
    name: str
    element: int
    layout: Literal["NCHW", "NHWC", "NHW"]
    batch: int | None
    height: int | None
    width: int | None
    grey: bool
    scales_itself: bool
    """It takes 0..255."""
    quantisation: tuple[float, int] | None
    """The scale and the zero point of an integer input that stands for real values."""

    @property
    def takes_bytes(self) -> bool:
        return self.element in BYTE_TYPES

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.element)


class Feeding(NamedTuple):
    taken: ImageInput
    normalisation: tuple[Array, Array] | None = None
    """Mean and std in RGB order. Without them, the graph gets 0..255, or as int8 -128..127."""
    bgr: bool = False

    def array(self, pixels: Pixels) -> Array:
        taken = self.taken
        if taken.grey:
            pixels = np.stack([np.asarray(Image.fromarray(one).convert("L")) for one in pixels])[..., None]
        values: Array = pixels.astype(np.float32)
        if self.normalisation:
            values = (values / 255 - self.normalisation[0]) / self.normalisation[1]
            if taken.quantisation:
                (scale, zero), limits = taken.quantisation, np.iinfo(taken.dtype)
                values = np.clip(np.round(values / scale) + zero, limits.min, limits.max)
        elif taken.element == TensorProto.INT8:
            values = values - 128
        values = values[..., ::-1] if self.bgr else values
        arranged = {"NCHW": values.transpose(0, 3, 1, 2), "NHWC": values, "NHW": values[..., 0]}
        return np.ascontiguousarray(arranged[taken.layout], taken.dtype)

    def add_nodes(self, build: Builder, pixels: str) -> None:
        """They end in the name of the original's input."""
        taken, real = self.taken, np.float32
        values = build.add("Cast", pixels, to=TensorProto.FLOAT)
        if taken.grey:
            values = build.add("Floor", build.add("Add", build.add("MatMul", values, LUMA), real(0.5)))
        if self.normalisation:
            mean, std = self.normalisation
            values = build.add("Div", build.add("Sub", build.add("Div", values, real(255)), mean), std)
            if taken.quantisation:
                scale, zero = taken.quantisation
                values = build.add("QuantizeLinear", values, real(scale), taken.dtype.type(zero))
        elif taken.element == TensorProto.INT8:
            values = build.add("Sub", values, real(128))
        if self.bgr and not taken.grey:
            values = build.add("Gather", values, [2, 1, 0], axis=3)
        if taken.layout == "NCHW":
            values = build.add("Transpose", values, perm=[0, 3, 1, 2])
        elif taken.layout == "NHW":
            values = build.add("Reshape", values, [0, 0, 0])
        build.add("Cast", values, to=taken.element, output=taken.name)


def image_input(graph: onnx.GraphProto) -> ImageInput:
    if len(graph.input) != 1:
        names = name_some(one.name for one in graph.input)
        raise InputError(f"it has {len(graph.input)} inputs ({names}), and an image classifier has one.")
    name, tensor = graph.input[0].name, graph.input[0].type.tensor_type
    sides = [one.dim_value if one.dim_value > 0 else None for one in tensor.shape.dim]
    layout: Literal["NCHW", "NHWC", "NHW"] | None = None
    if len(sides) == 4 and (sides[3] in (1, 3) or sides[1] in (1, 3, None)):
        layout = "NHWC" if sides[3] in (1, 3) else "NCHW"
    elif len(sides) == 3 and sides[0] != 3 and sides[1] and sides[1] == sides[2]:
        layout = "NHW"
    if layout is None or tensor.elem_type not in PIXEL_TYPES:
        kind = TensorProto.DataType.Name(tensor.elem_type).lower()
        raise InputError(
            f"its input `{name}` is {kind} [{', '.join(str(side or '?') for side in sides)}], "
            "which is not a batch of images with 1 or 3 channels."
        )
    side = dict(zip(layout, sides, strict=True))
    constants = {one.name: one for one in graph.initializer}
    steps = _first_steps(graph, name)
    quantisation = _quantisation(steps, constants) if tensor.elem_type in BYTE_TYPES else None
    grey, scales = side.get("C", 1) == 1, _scales_bytes(steps, constants)
    return ImageInput(
        name, tensor.elem_type, layout, side["N"], side["H"], side["W"], grey, scales, quantisation
    )


def _first_steps(graph: onnx.GraphProto, name: str) -> list[onnx.NodeProto]:
    """The nodes that the pixels pass before their way forks."""
    steps: list[onnx.NodeProto] = []
    while True:
        users = [node for node in graph.node if name in node.input and node.op_type != "Shape"]
        if len(users) != 1:
            return steps
        steps.append(users[0])
        name = users[0].output[0]
        if users[0].op_type not in {*KEEP_THE_SCALE, "Add", "Sub", "Mul", "Div"}:
            return steps


def _quantisation(steps: list[onnx.NodeProto], constants: dict[str, TensorProto]) -> tuple[float, int] | None:
    for node in steps:
        if node.op_type in ("DequantizeLinear", "QLinearConv") and node.input[1] in constants:
            scale, *zero = (
                numpy_helper.to_array(constants[one]) for one in node.input[1:3] if one in constants
            )
            return float(scale.flat[0]), int(zero[0].flat[0]) if zero else 0
    return None


def _scales_bytes(steps: list[onnx.NodeProto], constants: dict[str, TensorProto]) -> bool:
    for node in steps:
        if node.op_type in ("Add", "Sub", "Mul", "Div"):
            operand = next((constants[one] for one in node.input if one in constants), None)
            if operand is None:
                return False
            size = np.abs(numpy_helper.to_array(operand))
            return bool(size.max() < 1 / BYTE_SIZED if node.op_type == "Mul" else size.min() > BYTE_SIZED)
    return False
