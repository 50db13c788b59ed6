"""A torch module as an ONNX graph, through torch.export."""

import ast
import copy
import io
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import chain
from typing import Any

import onnx
import onnxscript
import torch
from onnxscript import ir, optimizer
from onnxscript.function_libs.torch_lib.ops.nn import aten_gelu
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from adaptctl import __version__
from adaptctl.data.cache import Cache
from adaptctl.errors import CheckFailed
from adaptctl.records import digest_of

OPSET = 18
"""The first whose Resize can antialias."""
SCOPES = "pkg.torch.onnx.name_scopes"
"""Where the exporter lists the modules around a node, outermost first, and then the operation."""


def trace(
    module: nn.Module,
    example_inputs: tuple[Tensor, ...],
    input_names: Sequence[str],
    output_names: Sequence[str],
    dynamic_shapes: Sequence[dict[int, Any] | None] | None = None,
) -> onnx.ModelProto:
    """With BatchNorm folded, and each node named after its module, as in `/backbone/stem/Conv_0`.

    Tracing takes seconds, so the cache keeps the graph without its weights, for any module that is alike.
    `dynamic_shapes` gives each input's free axes a name or a `torch.export.Dim`.
    """
    module.eval()
    interface = list(input_names), list(output_names), dynamic_shapes
    tensors = dict(
        chain(module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False))
    )
    with silence(), torch.no_grad():
        with _Calls() as calls:
            module(*example_inputs)
        versions = __version__, torch.__version__, onnxscript.__version__
        key = digest_of("graph", versions, interface, list(tensors), calls.seen)
        if kept := Cache().get([key]):
            model = onnx.load_from_string(kept[key])
        else:
            model = export_graph(module, example_inputs, *interface)
            weights = [one for one in model.graph.initializer if one.name in tensors]
            for weight in weights:
                weight.ClearField("raw_data")
            # Any other tensor may have been computed from these weights.
            if len(weights) == len(model.graph.initializer):
                Cache().put({key: model.SerializeToString()})
        for weight in model.graph.initializer:
            if weight.name in tensors:
                weight.raw_data = tensors[weight.name].numpy(force=True).tobytes()
        return _finished(ir.from_proto(model))


def in_half(module: nn.Module, *parts: str) -> nn.Module:
    """A copy in which the named parts run in fp16. Scores and coordinates, computed elsewhere, stay exact."""
    halved = copy.deepcopy(module)
    for name in parts:
        part = halved.get_submodule(name).half()
        part.register_forward_pre_hook(lambda _, inputs: inputs[0].half())
        part.register_forward_hook(
            lambda _, inputs, output: output.float() if torch.is_tensor(output) else output
        )
    return halved


def export_graph(
    module: nn.Module,
    example_inputs: tuple[Tensor, ...],
    input_names: list[str],
    output_names: list[str],
    dynamic_shapes: Sequence[dict[int, Any] | None] | None,
) -> onnx.ModelProto:
    try:
        program = torch.onnx.export(
            module,
            example_inputs,
            dynamo=True,
            opset_version=OPSET,
            input_names=input_names,
            output_names=output_names,
            dynamic_shapes=tuple(dynamic_shapes) if dynamic_shapes else None,
            custom_translation_table={torch.ops.aten.gelu.default: _gelu},
            optimize=False,  # folding needs the weights, so it comes after the cache
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        # The exporter's own message is a page of advice for its developers.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        first_line = str(cause).strip().partition("\n")[0]
        raise CheckFailed(f"ONNX cannot express this backbone; train another. {first_line[:300]}") from error
    assert program
    return program.model_proto


def _gelu(x: Any, approximate: str = "none") -> Any:
    """In the order that onnxruntime fuses into one step. The exporter's own costs a transformer 4%."""
    if approximate != "none":
        return aten_gelu(x, approximate)
    op: Any = onnxscript.opset18
    root, one, half = (op.Constant(value=ir.tensor(value, x.dtype)) for value in (math.sqrt(2), 1.0, 0.5))
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, root)), one)), half)


def _finished(model: ir.Model) -> onnx.ModelProto:
    for node in model.graph:
        # A BatchNorm is not folded into a convolution whose own output is asked for its shape.
        if node.op_type == "BatchNormalization" and (convolved := node.inputs[0]):
            for reader in convolved.consumers():
                if reader.op_type == "Shape":
                    reader.replace_input_with(0, node.outputs[0])
    model.graph.sort()
    optimizer.optimize_ir(model)
    for number, node in enumerate(model.graph):
        modules = ast.literal_eval(node.metadata_props.get(SCOPES, "[]"))[1:-1]
        path = modules[-1].split(".") if modules else []
        node.name = "/".join(["", *path, f"{node.op_type}_{number}"])
    return without_notes(model)


def without_notes(model: ir.Model) -> onnx.ModelProto:
    """The exporter's notes hold stack traces, and so this machine's paths."""
    for graph in model.graphs():
        values = chain(graph.inputs, graph.initializers.values(), *(node.outputs for node in graph))
        for part in (graph, *graph, *values):
            part.metadata_props.clear()
    return ir.to_proto(model)


class _Calls(TorchFunctionMode):
    """What a module computes, apart from the values: each call of torch, with its options and shapes."""

    def __init__(self) -> None:
        self.seen: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def outline(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [outline(one) for one in value]
            return (value.dtype, value.shape) if isinstance(value, Tensor) else value

        kwargs = kwargs or {}
        self.seen.append(repr(outline([func.__name__, args, list(kwargs.items())])))
        return func(*args, **kwargs)


@contextmanager
def silence() -> Iterator[None]:
    """The exporter warns, logs and prints half-made graphs. The result is verified instead."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(disabled)
