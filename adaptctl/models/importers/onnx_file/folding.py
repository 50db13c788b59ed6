"""Walking back from the logits, and folding the linear steps on the way into one weight and one bias."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from adaptctl.models.importers.onnx_file.graphs import Array, attribute
from adaptctl.models.importers.onnx_file.tracing import (
    ELEMENTWISE,
    LAYERS,
    POOLS,
    RESHAPES,
    ROUNDINGS,
    Traced,
)
from adaptctl.runtime.classifier import FEATURES

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)


class NoLayer(Exception):
    """It holds the operator at which the walk ended."""


class Cut(NamedTuple):
    """logits = weight @ tensor + bias. Until a layer is passed, `weight` is only the diagonal."""

    tensor: str
    weight: Array
    bias: Array
    channel_axis: int | None = None
    """Only where the tensor is a map, which is averaged over its other axes."""
    step: float = 0
    """The sum of the integer steps to which the original rounds on the way, in logits."""
    limits: tuple[Array | float, Array | float] = (-np.inf, np.inf)
    """The logits at which those integers saturate."""
    at_class_scores: bool = False

    @property
    def has_layer(self) -> bool:
        return self.weight.ndim == 2

    def behind(self, tensor: str, factor: Array, offset: Array) -> Cut:
        """Given that this one's tensor is `factor` (a matrix or a diagonal) times that one, plus `offset`."""
        bias = self.bias + (self.weight @ offset if self.has_layer else self.weight * offset)
        if factor.ndim == 1:
            weight = self.weight * factor
        else:
            weight = self.weight @ factor if self.has_layer else self.weight[:, None] * factor
        return self._replace(tensor=tensor, weight=weight, bias=bias)


def fold(graph: Traced, cut: Cut) -> list[Cut]:
    """The cuts whose logits add up to this one's. A distilled DeiT or a LeViT has two."""
    while not cut.has_layer:
        node = graph.maker(cut.tensor)
        if node.op_type in ("Add", "Sum") and len(graph.varying(node)) == len(node.input) > 1:
            if any(graph.shapes[name] != graph.shapes[cut.tensor] for name in node.input):
                raise NoLayer(node.op_type)
            share = cut._replace(bias=cut.bias / len(node.input), limits=(-np.inf, np.inf))
            return [one for name in node.input for one in fold(graph, share._replace(tensor=name))]
        if cut.channel_axis and _ends_class_maps(graph, cut.tensor):
            return [cut._replace(weight=np.diag(cut.weight), at_class_scores=True)]
        if (earlier := _step_back(graph, node, cut)) is None:
            raise NoLayer(node.op_type)
        cut = earlier
    best = cut
    while cut.tensor != FEATURES and graph.is_vector(cut.tensor):
        node = graph.maker(cut.tensor)
        # Between two layers, a quantiser's range often stands in for a ReLU.
        if node.op_type in ROUNDINGS | POOLS or (earlier := _step_back(graph, node, cut)) is None:
            break
        cut = earlier
        if node.op_type in LAYERS or cut.tensor == FEATURES:
            best = cut
    return [best]


def _ends_class_maps(graph: Traced, name: str) -> bool:
    """SqueezeNet clips a map for each class before it averages. Only the averages are then left to cut at."""
    clips = ("Relu", *ROUNDINGS)
    if (node := graph.maker(name)).op_type not in clips:
        return False
    while node.op_type in {*clips, *ELEMENTWISE, "Cast"} and len(sources := graph.varying(node)) == 1:
        node = graph.maker(sources[0])
    return node.op_type == "Conv" and _is_pointwise(graph, node)


def _is_pointwise(graph: Traced, node: onnx.NodeProto) -> bool:
    keeps_size = graph.shapes[node.input[0]][2:] == graph.shapes[node.output[0]][2:]
    return keeps_size and set(graph.value(node.input[1]).shape[2:]) == {1}


def _step_back(graph: Traced, node: onnx.NodeProto, cut: Cut) -> Cut | None:
    """None where the node is not linear in one input."""
    kind, sources = node.op_type, graph.varying(node)
    if len(sources) != 1 or sources[0] not in graph.shapes:
        return None
    source = sources[0]
    if kind in ELEMENTWISE:
        return _elementwise(graph, node, cut, source)
    if source != node.input[0]:
        return None
    if kind in LAYERS:
        return _layer(graph, node, cut)
    if kind in POOLS:
        return _pool(graph, node, cut)
    if kind == "QuantizeLinear":
        return _rounding(graph, node, cut)
    if kind not in RESHAPES | ROUNDINGS or (kind == "Cast" and attribute(node, "to") not in FLOAT_TYPES):
        return None
    if cut.channel_axis is None:
        return cut._replace(tensor=source) if graph.is_vector(source) else None
    if kind == "Transpose":
        order = attribute(node, "perm")
        return cut._replace(tensor=source, channel_axis=order[cut.channel_axis]) if order else None
    kept = slice(cut.channel_axis + 1)
    return (
        cut._replace(tensor=source) if graph.shapes[source][kept] == graph.shapes[cut.tensor][kept] else None
    )


def _rounding(graph: Traced, node: onnx.NodeProto, cut: Cut) -> Cut | None:
    scale, zero = graph.value(node.input[1]), np.zeros((), np.uint8)
    if any(node.input[2:]):
        zero = graph.value(node.input[2])
    if scale.size > 1 or zero.dtype.kind not in "iu":
        return None
    step, integers = cut.weight * scale.item(), np.iinfo(zero.dtype)
    low, high = np.sort(
        [step * (end - zero.item()) + cut.bias for end in (integers.min, integers.max)], axis=0
    )
    limits = np.maximum(cut.limits[0], low), np.minimum(cut.limits[1], high)
    return cut._replace(tensor=node.input[0], step=cut.step + np.abs(step).max(), limits=limits)


def _elementwise(graph: Traced, node: onnx.NodeProto, cut: Cut, source: str) -> Cut | None:
    kind, shape, width = node.op_type, graph.shapes[cut.tensor], cut.weight.shape[-1]
    constants = [graph.value(name).astype(np.float64) for name in node.input if name != source]
    is_first = source == node.input[0]
    factor: Array | float = 1
    offset: Array | float = 0
    if kind == "BatchNormalization":
        gain, shift, mean, variance = (one.reshape(-1, *[1] * (len(shape) - 2)) for one in constants)
        factor = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
        offset = shift - mean * factor
    elif kind in ("Add", "Sum"):
        offset = sum(constants)
    elif kind == "Sub":
        factor, offset = (1, -constants[0]) if is_first else (-1, constants[0])
    elif kind == "Neg":
        factor = -1
    elif kind == "Mul":
        factor = constants[0]
    elif is_first:
        factor = 1 / constants[0]
    else:
        return None
    rows = [
        np.moveaxis(np.broadcast_to(one, shape), cut.channel_axis or 0, -1 if cut.channel_axis else 0)
        for one in (factor, offset)
    ]
    factors, offsets = (one.reshape(-1, width) for one in rows)
    if np.prod(graph.shapes[source]) != np.prod(shape) or np.ptp([factors, offsets], axis=1).any():
        return None
    return cut.behind(source, factors[0], offsets[0])


def _layer(graph: Traced, node: onnx.NodeProto, cut: Cut) -> Cut | None:
    source, matrix = node.input[0], graph.value(node.input[1]).astype(np.float64)
    shape, bias = graph.shapes[source], graph.optional(node, 2, 0)
    if node.op_type == "Conv":
        covers_all = matrix.shape[1:] == shape[1:] and graph.is_vector(cut.tensor)
        fits = cut.channel_axis == 1 and _is_pointwise(graph, node) if cut.channel_axis else covers_all
        fits = fits and attribute(node, "group", 1) == 1 and not any(attribute(node, "pads", ()))
        matrix = matrix.reshape(len(matrix), -1)
    else:
        fits = cut.channel_axis == len(shape) - 1 if cut.channel_axis else graph.is_vector(source)
        fits = fits and matrix.ndim <= 2 and not attribute(node, "transA", 0)
        matrix = np.atleast_2d(matrix if attribute(node, "transB", 0) else matrix.T)
        matrix, bias = matrix * attribute(node, "alpha", 1), bias * attribute(node, "beta", 1)
    if not fits or len(matrix) != cut.weight.shape[-1]:
        return None
    return cut.behind(source, matrix, np.broadcast_to(bias, (graph.batch, len(matrix)))[0])


def _pool(graph: Traced, node: onnx.NodeProto, cut: Cut) -> Cut | None:
    source, width = node.input[0], cut.weight.shape[-1]
    shape = graph.shapes[source]
    if cut.channel_axis:
        return None
    if graph.is_vector(source) and graph.width(source) == width:
        return cut._replace(tensor=source)
    averaged = list(range(2, len(shape)))
    if node.op_type == "ReduceMean":
        axes = graph.value(node.input[1]) if any(node.input[1:]) else attribute(node, "axes", ())
        averaged = [axis % len(shape) for axis in axes]
    elif node.op_type == "AveragePool" and tuple(attribute(node, "kernel_shape")) != shape[2:]:
        return None
    kept = [axis for axis in range(1, len(shape)) if axis not in averaged]
    if len(kept) != 1 or shape[kept[0]] != width:
        return None
    return cut._replace(tensor=source, channel_axis=kept[0])
