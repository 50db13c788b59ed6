"""A classifier's head as ONNX nodes, put after a trunk's graph and taken off again. No torch is needed.

It computes what `runtime/head.py` does, against which `export` checks it.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from adaptctl.artifacts.description import Scoring
from adaptctl.artifacts.weights import Arrays, Weights, differing, identity_neck
from adaptctl.export.trunks import values_of
from adaptctl.runtime.classifier import FEATURES, PROBABILITIES
from adaptctl.runtime.head import NORM_EPSILON, UNKNOWN_SHARPNESS, hypothesis_matrix

HEAD = "/head/"
LEARNT = ("neck.", "hypothesis.")


class _Nodes:
    """Each call adds one node, and returns the name of its output."""

    def __init__(self, model: ModelProto, tensors: Arrays) -> None:
        self._graph, self._tensors = model.graph, tensors

    def __call__(self, operator: str, *inputs: str | float | NDArray[Any], **attributes: Any) -> str:
        name = f"{HEAD}{operator}_{len(self._graph.node)}"
        names = [self._input(one, f"{name}_{place}") for place, one in enumerate(inputs)]
        self._graph.node.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _input(self, given: str | float | NDArray[Any], name: str) -> str:
        if isinstance(given, str) and given not in self._tensors:
            return given
        values, name = (
            (self._tensors[given], given) if isinstance(given, str) else (np.asarray(given, np.float32), name)
        )
        self._graph.initializer.append(numpy_helper.from_array(values, name))
        return name


def add_head(trunk: ModelProto, weights: Weights, scoring: Scoring) -> ModelProto:
    """Returns `trunk`, which then has the probabilities as its first output."""
    tensors, architecture, classes = weights.head_tensors, weights.architecture, weights.classes
    add, values = _Nodes(trunk, tensors), FEATURES

    def row_sums(rows: str, width: int) -> str:
        """ReduceSum's form depends on the trunk's opset, and a product's does not."""
        return add("MatMul", rows, np.ones((width, 1), np.float32))

    if architecture.neck == "linear":
        length = add("Sqrt", row_sums(add("Mul", values, values), architecture.feature_width))
        values = add("Div", values, add("Max", length, 1e-12))
    if architecture.neck == "bottleneck":
        values = add("Gemm", values, "neck.0.weight", "neck.0.bias", transB=1)
        parts = (f"neck.1.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        values = add("BatchNormalization", values, *parts, epsilon=NORM_EPSILON)
    elif not has_identity_neck(weights):
        values = add("Gemm", values, "neck.weight", "neck.bias", transB=1)
    last = hypothesis_matrix(tensors) if "hypothesis.gain" in tensors else "hypothesis.weight"
    logits = add("Gemm", values, last, "hypothesis.bias", transB=1)
    scaled = add("Div", logits, float(scoring.temperature))
    if scoring.unknown_entropy is not None:
        terms = add("Mul", add("Softmax", logits, axis=1), add("LogSoftmax", logits, axis=1))
        relative = add("Div", row_sums(terms, classes), -math.log(classes))
        lead = add("Mul", add("Sub", relative, float(scoring.unknown_entropy)), UNKNOWN_SHARPNESS)
        best = add("GatherElements", scaled, add("ArgMax", scaled, axis=1), axis=1)
        scaled, classes = add("Concat", scaled, add("Add", best, lead), axis=1), classes + 1
    add("Softmax", scaled, axis=1)
    trunk.graph.node[-1].output[0] = PROBABILITIES
    trunk.graph.output.insert(
        0, helper.make_tensor_value_info(PROBABILITIES, TensorProto.FLOAT, ["batch", classes])
    )
    return trunk


def has_identity_neck(weights: Weights) -> bool:
    """As in most source models. The graph then leaves it out."""
    if weights.architecture.neck == "bottleneck":
        return False
    return not differing(identity_neck(weights.architecture.feature_width), weights.tensors)


def remove_head(model: ModelProto) -> Arrays:
    """Leaves the trunk in `model`, and returns those of the head's tensors that the graph had."""
    graph = model.graph
    tensors = {one.name: values_of(one).copy() for one in graph.initializer if one.name.startswith(LEARNT)}
    for parts in (graph.node, graph.initializer, graph.output, graph.value_info):
        for place in reversed(range(len(parts))):
            if parts[place].name.startswith((HEAD, *LEARNT)) or parts[place].name == PROBABILITIES:
                del parts[place]
    return tensors
