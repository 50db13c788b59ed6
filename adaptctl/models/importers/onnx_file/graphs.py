"""Building, pruning, renaming and running ONNX graphs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from adaptctl.runtime.providers import CPU

Array = NDArray[Any]


class Builder:
    """Adds nodes to the end of a graph. An input is a name, or a constant."""

    def __init__(self, graph: onnx.GraphProto, prefix: str) -> None:
        self.graph = graph
        self._prefix = f"adaptctl:{prefix}"

    def constant(self, value: object) -> str:
        name = f"{self._prefix}:constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, kind: str, *inputs: object, output: str | None = None, **attributes: Any) -> str:
        output = output or f"{self._prefix}:{len(self.graph.node)}"
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        self.graph.node.append(helper.make_node(kind, names, [output], **attributes))
        return output


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(one) for one in node.attribute if one.name == name), default)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (one.g for one in node.attribute if one.HasField("g"))


def needs(node: onnx.NodeProto) -> set[str]:
    """A branch or a loop also reads from the graph around it."""
    inner = (needs(one) for graph in subgraphs(node) for one in graph.node)
    return set(node.input).union(*inner) - {""}


def pruned(model: onnx.ModelProto, outputs: Sequence[str]) -> onnx.ModelProto:
    """A copy with only what those outputs need, and without metadata or recorded shapes."""
    wanted, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if wanted.intersection(node.output):
            nodes.append(node)
            wanted |= needs(node)
    domains = {"", *(node.domain for node in _with_inner(nodes))}
    opsets = {one.domain: one for one in model.opset_import if one.domain in domains}
    copy = onnx.ModelProto(ir_version=model.ir_version, opset_import=opsets.values())
    copy.graph.name = "trunk"
    copy.graph.node.extend(reversed(nodes))
    copy.graph.input.extend(one for one in model.graph.input if one.name in wanted)
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    copy.graph.initializer.extend(one for one in model.graph.initializer if one.name in wanted)
    return copy


def _with_inner(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from _with_inner(graph.node)


def anonymise(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """Numbers all but `names`, and drops all notes. Exporters leave paths and stack traces in them."""

    def renamed(name: str) -> str:
        return name and names.setdefault(name, f"trunk.{len(names)}")

    graph.name = "trunk"
    del graph.value_info[:], graph.quantization_annotation[:]
    noted: list[Any] = [graph, *graph.node]
    values: list[Any] = [*graph.input, *graph.initializer, *graph.output]
    for value in values:
        value.name = renamed(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = map(renamed, node.input), map(renamed, node.output)
        node.name = f"/trunk/{node.op_type}/{next(filter(None, node.output))}"
        for one in node.attribute:
            one.ClearField("doc_string")
            if one.HasField("t"):
                one.t.ClearField("name")
                noted.append(one.t)
        for inner in subgraphs(node):
            anonymise(inner, names)
    for one in noted + values:
        one.ClearField("doc_string")
        one.ClearField("metadata_props")


def session_of(model: onnx.ModelProto | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # some runs are trials, and the others' errors are raised
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The last level adds up in another order inside a loop, and a quantised graph magnifies that.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    # Without it, sums of int8 products overflow on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    content = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(content, options, [CPU], enable_fallback=False)


def last_words(error: Exception) -> str:
    return " ".join(str(error).split())[-250:]
