"""An ONNX file as one graph in memory, in the one form that the other modules expect."""

from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import external_data_helper, version_converter

from adaptctl.errors import InputError, name_some
from adaptctl.models.importers.onnx_file.graphs import last_words, needs

OLDEST_OPSET, CONVERTED_OPSET = 11, 13
OLDEST_IR = 7
"""That of opset 13. Before 4, each weight had to be an input too."""


def load(file: Path) -> onnx.ModelProto:
    if not file.is_file():
        raise InputError(f"{file} is not a file. Check the path.")
    damaged = InputError(f"{file} is damaged, or is not an ONNX file. Copy or export it again.")
    try:
        model = onnx.load(file, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise damaged from error
    opset = next((one for one in model.opset_import if one.domain in ("", "ai.onnx")), None)
    if not (model.graph.node and model.graph.output and opset):
        raise damaged
    opset.domain = ""
    _load_external_data(model, file)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    if not _sort(model.graph):
        raise damaged
    model.ir_version = max(model.ir_version, OLDEST_IR)
    if opset.version < OLDEST_OPSET:
        try:
            model = version_converter.convert_version(model, CONVERTED_OPSET)
        except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
            raise InputError(
                f"{file} has opset {opset.version}, and cannot be converted ({last_words(error)}). "
                f"Export it with opset {OLDEST_OPSET} or newer."
            ) from error
    _gather_constants(model.graph)
    return model


def _load_external_data(model: onnx.ModelProto, file: Path) -> None:
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    places = sorted({file.parent / entry.value for entry in entries if entry.key == "location"})
    if missing := [place for place in places if not place.is_file()]:
        raise InputError(f"{file} keeps its weights in {name_some(missing)}, which is missing. Copy it too.")
    if sum(place.stat().st_size for place in {file, *places}) > onnx.checker.MAXIMUM_PROTOBUF:
        raise InputError(f"{file} has over 2 GB of weights, which one ONNX file cannot hold. Quantise it.")
    try:
        external_data_helper.load_external_data_for_model(model, str(file.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(
            f"The weights of {file} cannot be read from {name_some(places)} ({last_words(error)}). "
            "Copy them again, as plain files, into the model's folder."
        ) from error


def _sort(graph: onnx.GraphProto) -> bool:
    """Converters to fp16 leave nodes out of order, which onnxruntime accepts. False for a cycle."""
    unmade = {name for node in graph.node for name in node.output}
    waiting, ordered = list(graph.node), []
    while waiting:
        later = []
        for node in waiting:
            if unmade.isdisjoint(needs(node)):
                ordered.append(node)
                unmade.difference_update(node.output)
            else:
                later.append(node)
        if len(later) == len(waiting):
            return False
        waiting = later
    places = {tuple(node.output): place for place, node in enumerate(ordered)}
    graph.node.sort(key=lambda node: places[tuple(node.output)])
    return True


def _gather_constants(graph: onnx.GraphProto) -> None:
    """Each becomes an initializer, and none stays an input."""
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and node.attribute and node.attribute[0].name == "value":
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            del graph.node[index]
    constants = {one.name for one in graph.initializer}
    for index, one in reversed(list(enumerate(graph.input))):
        if one.name in constants:
            del graph.input[index]
