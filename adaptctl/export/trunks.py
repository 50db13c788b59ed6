"""A classifier's trunk as an ONNX graph, from `pixels` to `features`.

It is stored without its weights, which are the model's own tensors. So one graph serves every variant, and
new weights need no new trace.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from adaptctl.artifacts.description import Architecture
from adaptctl.artifacts.weights import TRUNK, Arrays, Weights
from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError
from adaptctl.export.traced import with_graph
from adaptctl.runtime.classifier import FEATURES

WEIGHT = "backbone."
"""How the name of each initializer starts that is one of the model's tensors."""
TRANSPOSED = ".T"
FEWEST_VALUES = 65
"""With fewer, an initializer of someone else's graph may well be a shape, and stays in the graph."""
STORABLE = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT8, TensorProto.UINT8, TensorProto.INT32)


def trunk_graph(weights: Weights) -> ModelProto:
    """With its weights, ready to run."""
    return filled(with_graph(weights).graph or b"", weights.trunk_tensors)


def filled(stored: bytes, tensors: Arrays) -> ModelProto:
    model = onnx.load_from_string(stored)
    for weight in model.graph.initializer:
        if weight.name.startswith(WEIGHT):
            values = tensors.get(weight.name.removesuffix(TRANSPOSED), np.zeros(0))
            values = values.T if weight.name.endswith(TRANSPOSED) else values
            if values.shape != tuple(weight.dims):
                raise InputError(
                    f"The model's weights do not fit its graph, in {weight.name}. Copy it again."
                )
            weight.raw_data = values.tobytes()
    return model


def emptied(model: ModelProto) -> tuple[bytes, Arrays]:
    """The inverse of `filled`. It changes `model`."""
    tensors = {}
    for weight in model.graph.initializer:
        if weight.name.startswith(WEIGHT):
            values = values_of(weight)
            values = values.T if weight.name.endswith(TRANSPOSED) else values
            tensors[weight.name.removesuffix(TRANSPOSED)] = np.array(values, order="C")
            weight.CopyFrom(TensorProto(name=weight.name, dims=weight.dims, data_type=weight.data_type))
    return bare(model).SerializeToString(), tensors


def bare(model: ModelProto) -> ModelProto:
    """Without what says where it came from, so that equal trunks have equal bytes."""
    return ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        graph=model.graph,
        functions=model.functions,
    )


def values_of(tensor: TensorProto) -> NDArray[Any]:
    if tensor.data_location == TensorProto.EXTERNAL:  # the library would open whichever file it names
        raise InputError(f"The graph keeps {tensor.name} in another file. Give it to `adaptctl import`.")
    return numpy_helper.to_array(tensor)


def graph_only(trunk: ModelProto, head: Arrays, neck: Architecture, preprocessing: Preprocessing) -> Weights:
    """The weights of a model whose trunk has no form in torch. `neck` describes its `head`."""
    renamed = {
        one.name: f"{WEIGHT if _is_weight(one) else '/constant/'}{number}"
        for number, one in enumerate(trunk.graph.initializer)
    }
    # A quantiser may have given a computed value the name of the weight that it stands for.
    computed = (name for node in trunk.graph.node for name in node.output if name not in ("", FEATURES))
    rename_values(trunk.graph, renamed | {name: f"/value/{number}" for number, name in enumerate(computed)})
    del trunk.graph.value_info[:]
    name_nodes(trunk.graph)
    is_quantised = any("Quantize" in node.op_type for node in all_nodes(trunk.graph))
    stored, tensors = emptied(trunk)
    options = {"graph": hashlib.sha256(stored).hexdigest(), "quantised": is_quantised}
    architecture = Architecture(
        library="onnx",
        backbone=neck.backbone,
        backbone_options=options,
        **neck.model_dump(include={"feature_width", "neck", "neck_width", "dropout"}),
    )
    tensors = {TRUNK + name: values for name, values in tensors.items()} | head
    return Weights(architecture, preprocessing, len(head["hypothesis.bias"]), tensors, stored)


def _is_weight(tensor: TensorProto) -> bool:
    return tensor.data_type in STORABLE and math.prod(tensor.dims) >= FEWEST_VALUES


def name_nodes(graph: GraphProto) -> None:
    """int8 knows the trunk's nodes by their names."""
    for number, node in enumerate(all_nodes(graph)):
        node.name = f"/backbone/{node.op_type}_{number}"


def rename_values(graph: GraphProto, renamed: Mapping[str, str]) -> None:
    for one in _graphs(graph):
        for names in (names for node in one.node for names in (node.input, node.output)):
            names[:] = [renamed.get(name, name) for name in names]
        for value in (*one.initializer, *one.value_info, *one.input, *one.output):
            value.name = renamed.get(value.name, value.name)


def all_nodes(graph: GraphProto) -> list[NodeProto]:
    """With those inside a loop."""
    return [node for one in _graphs(graph) for node in one.node]


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for attribute in (one for node in graph.node for one in node.attribute):
        if attribute.HasField("g"):
            yield from _graphs(attribute.g)
