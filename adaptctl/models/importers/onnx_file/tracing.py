"""A graph as seen from its outputs: who makes each tensor, its shape, and its value if no pixel changes it.

Integer operators appear as the float operators that they stand for, between dequantising and quantising.
"""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from adaptctl.models.importers.onnx_file.graphs import Array, Builder, attribute, needs, pruned, session_of


class Integer(NamedTuple):
    """Where an integer operator has which input."""

    kind: str
    operands: tuple[tuple[int, int | None, int], ...]
    """Each one's values, scale and zero point."""
    output_scale: int | None = None
    bias: int | None = None


ONE, TWO, UNSCALED = ((0, 1, 2),), ((0, 1, 2), (3, 4, 5)), ((0, None, 2), (1, None, 3))
INTEGER_OPERATORS = {
    "QGemm": Integer("Gemm", TWO, 7, bias=6),
    "QLinearConv": Integer("Conv", TWO, 6, bias=8),
    **{f"QLinear{kind}": Integer(kind, TWO, 6) for kind in ("MatMul", "Add", "Mul")},
    **{f"QLinear{kind}": Integer(kind, ONE, 3) for kind in ("GlobalAveragePool", "AveragePool")},
    **{f"QLinear{kind}": Integer(kind, ONE, 3) for kind in ("Softmax", "Sigmoid")},
    **{f"{kind}Integer": Integer(kind, UNSCALED) for kind in ("MatMul", "Conv")},
}
RESHAPES = {"Identity", "Dropout", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
ROUNDINGS = {"QuantizeLinear", "DequantizeLinear"}
ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Sum", "Neg", "BatchNormalization"}
LAYERS = {"Gemm", "MatMul", "Conv"}
POOLS = {"GlobalAveragePool", "AveragePool", "ReduceMean"}
FOLLOWED = {*RESHAPES, *ROUNDINGS, *ELEMENTWISE, *LAYERS, *POOLS, *INTEGER_OPERATORS, "Softmax", "LogSoftmax"}


class Traced:
    """It adds nodes to `model`, which change none of its outputs."""

    def __init__(self, model: onnx.ModelProto, example: Array) -> None:
        graph = model.graph
        self.batch = len(example)
        self._model, self._feed = model, {graph.input[0].name: example}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._stored = {one.name: one for one in graph.initializer}
        self._values: dict[str, Array] = {}
        # A scale that is measured on each run is applied to the layer's input here, not to its output.
        self._measured = {node.output[1] for node in graph.node if node.op_type == "DynamicQuantizeLinear"}
        self._varying = set(self._feed)
        for node in graph.node:
            if node.op_type not in ("Shape", "Size") and needs(node) & self._varying:
                self._varying |= set(node.output) - self._measured
        self.shapes = self._measure_shapes()

    def _measure_shapes(self) -> dict[str, tuple[int, ...]]:
        graph = self._model.graph
        followed = [node for node in graph.node if node.op_type in FOLLOWED - {"Identity"}]
        names = {name for node in followed for name in (*node.input, node.output[0])} & self._varying
        names |= {one.name for one in graph.output if one.type.HasField("tensor_type")}
        for node in reversed(graph.node):  # an Identity may also pass on a sequence, which has no shape
            if node.op_type in ("Identity", "Sigmoid", "Relu", "Log") and node.output[0] in names:
                names.add(node.input[0])
        build = Builder(graph, "shape")
        shapes = {name: build.add("Shape", name) for name in sorted(names)}
        values = self._run(pruned(self._model, list(shapes.values())))
        return {name: tuple(value.tolist()) for name, value in zip(shapes, values, strict=True)}

    def _run(self, model: onnx.ModelProto) -> list[Array]:
        return session_of(model).run(None, self._feed if model.graph.input else {})

    def varying(self, node: onnx.NodeProto) -> list[str]:
        return [name for name in node.input if name in self._varying]

    def is_vector(self, name: str) -> bool:
        """Has it one row of values for each image?"""
        shape = self.shapes.get(name)
        if shape is None or (self.batch > 1 and shape[:1] != (self.batch,)):
            return False
        return sum(side != 1 for side in shape[self.batch > 1 :]) <= 1 and 0 not in shape

    def width(self, name: str) -> int:
        return int(np.prod(self.shapes[name])) // self.batch

    def value(self, name: str) -> Array:
        if name in self._measured:
            return np.ones(())
        if name in self._values:
            return self._values[name]
        if name in self._stored:
            return numpy_helper.to_array(self._stored[name])
        node = self._makers[name]
        if node.op_type == "Mul" and self._measured.intersection(node.input):
            return self.value(node.input[0]) * self.value(node.input[1])
        return self._run(pruned(self._model, [name]))[0]

    def optional(self, node: onnx.NodeProto, index: int | None, default: float) -> Array:
        is_given = index is not None and index < len(node.input) and node.input[index]
        return np.asarray(self.value(node.input[index or 0]) if is_given else default, np.float64)

    def maker(self, name: str) -> onnx.NodeProto:
        node = self._makers.get(name) or onnx.NodeProto(op_type="input")
        if node.op_type in INTEGER_OPERATORS:
            self._as_float(node, INTEGER_OPERATORS[node.op_type])
            return self._makers[name]
        return node

    def _as_float(self, node: onnx.NodeProto, integer: Integer) -> None:
        output, inputs = node.output[0], []
        by_rows = integer.kind == "Conv" or attribute(node, "transB", 0)
        for values, scale, zero in integer.operands:
            name, real = node.input[values], f"{output}:real{values}"
            inputs.append(real)
            if name in self._varying:
                self._dequantise(node, real, values, scale, zero)
            else:
                stored = self.value(name).astype(np.float64)
                shape = (-1, *[1] * (stored.ndim - 1)) if by_rows else (-1,)
                offsets, steps = self.optional(node, zero, 0), self.optional(node, scale, 1)
                self._values[real] = (stored - offsets.reshape(shape)) * steps.reshape(shape)
        if integer.bias:
            inputs.append(f"{output}:bias")
            steps = self.optional(node, 1, 1) * self.optional(node, 4, 1) * attribute(node, "alpha", 1)
            self._values[inputs[-1]] = self.optional(node, integer.bias, 0) * steps
        rounding = node.input[integer.output_scale :][:2] if integer.output_scale else []
        real = f"{output}:real" if any(rounding) else output
        self._makers[output] = helper.make_node("QuantizeLinear", [real, *rounding], [output])
        self._makers[real] = helper.make_node(integer.kind, inputs, [real])
        self._makers[real].attribute.extend(node.attribute)
        self._varying.add(real)
        self.shapes[real] = self.shapes[output]

    def _dequantise(self, node: onnx.NodeProto, real: str, values: int, scale: int | None, zero: int) -> None:
        """In the graph too, since the features may be these."""
        name, build = node.input[values], Builder(self._model.graph, "real")
        source = self._makers.get(name)
        step: object = np.float32(1)
        if scale is not None:
            step = node.input[scale]
        elif source and source.op_type == "DynamicQuantizeLinear":
            step = source.output[1]
        build.add("DequantizeLinear", name, step, *node.input[zero : zero + 1], output=real)
        self._makers[real] = build.graph.node[-1]
        self._varying.add(real)
        self.shapes[real] = self.shapes[name]
