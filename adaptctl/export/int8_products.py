"""Matrix products with constant weights in int8, each input scaled by its own range.

onnxruntime's quantiser gives the same numbers, but takes as long for that as a hundred images do, and every
`adapt` with new images would wait for it.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from adaptctl.arrays import Floats
from adaptctl.export.trunks import all_nodes

BULK = ("/backbone/", "/roi_heads/box_head/", "/rpn/head/conv/")
"""Where the arithmetic is. Scores and coordinates are computed elsewhere, and keep their precision."""
LARGEST_WEIGHT = 64
"""Without VNNI, onnxruntime adds pairs of products in 16 bits, which weights of 7 bits cannot overflow."""


def with_int8_products(model: ModelProto) -> ModelProto:
    """`model` stays as it is."""
    graph, stored = model.graph, {one.name: one for one in model.graph.initializer}
    added: list[TensorProto] = []
    nodes = _converted(graph, stored, added)
    used = {name for node in all_nodes(GraphProto(node=nodes)) for name in node.input}
    replaced = {node.input[1] for node in all_nodes(graph) if node.op_type in ("MatMul", "Gemm")} - used
    kept = [one for one in graph.initializer if one.name not in replaced]
    result = ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions
    )
    result.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept + added))
    return result


def _converted(
    graph: GraphProto, stored: Mapping[str, TensorProto], added: list[TensorProto]
) -> list[NodeProto]:
    """The graph's new nodes. The weights that they need join `added`."""
    nodes: list[NodeProto] = []
    for node in copy.deepcopy(list(graph.node)):
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            inner = _converted(body, stored, added)
            del body.node[:]
            body.node.extend(inner)
        if (matrix := _matrix_of(node, stored)) is None:
            nodes.append(node)
            continue
        largest = np.abs(matrix).max(axis=0)
        scales = np.where(largest > 0, largest / LARGEST_WEIGHT, 1).astype(np.float32)
        parts: dict[str, NDArray[Any]] = {
            "weights": np.rint(matrix / scales).astype(np.int8),
            "scales": scales,
            "zeros": np.zeros(len(scales), np.int8),
        }
        added += [numpy_helper.from_array(values, f"{node.name}/{name}") for name, values in parts.items()]
        nodes += _in_int8(node)
    return nodes


def _matrix_of(node: NodeProto, stored: Mapping[str, TensorProto]) -> Floats | None:
    """[inputs, outputs], if the node is a plain product with constant weights."""
    if node.op_type not in ("MatMul", "Gemm") or not node.name.startswith(BULK):
        return None
    weights, options = (
        stored.get(node.input[1]),
        {one.name: helper.get_attribute_value(one) for one in node.attribute},
    )
    is_plain = (options.get("alpha", 1), options.get("beta", 1), options.get("transA", 0)) == (1, 1, 0)
    if not (is_plain and weights and len(weights.dims) == 2 and weights.data_type == TensorProto.FLOAT):
        return None
    matrix = numpy_helper.to_array(weights)
    return matrix.T if options.get("transB") else matrix


def _in_int8(node: NodeProto) -> list[NodeProto]:
    """Standard operators, in the pattern that onnxruntime fuses into one."""

    def step(operator: str, inputs: str, outputs: str, **attributes: Any) -> NodeProto:
        taken, given = ([f"{node.name}/{name}" for name in names.split()] for names in (inputs, outputs))
        return helper.make_node(operator, taken, given, given[0], **attributes)

    steps = [
        step("DynamicQuantizeLinear", "", "values scale zero"),
        step("Mul", "scale scales", "factors"),
        step("MatMulInteger", "values weights zero zeros", "whole"),
        step("Cast", "whole", "floats", to=TensorProto.FLOAT),
        step("Mul", "floats factors", "product"),
    ]
    steps[0].input.append(node.input[0])
    if any(bias := node.input[2:]):
        steps.append(step("Add", "product", "sum"))
        steps[-1].input.extend(bias)
    steps[-1].output[:] = node.output
    return steps
