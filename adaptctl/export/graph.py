"""Tracing a module that takes pixels into an ONNX graph."""

import io
import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from torch import nn

from adaptctl.data.images import Pixels
from adaptctl.errors import CheckFailed
from adaptctl.runtime.session import INPUT_NAME

OPSET = 17


def trace(module: nn.Module, side: int, outputs: Sequence[str]) -> onnx.ModelProto:
    """The graph takes uint8 [batch, side, side, 3]."""
    axes = {name: {0: "batch"} for name in (INPUT_NAME, *outputs)}
    return _trace(module, torch.zeros(2, side, side, 3, dtype=torch.uint8), outputs, axes)


def trace_detector(module: nn.Module, example: Pixels, outputs: Sequence[str]) -> onnx.ModelProto:
    """The graph takes uint8 [1, height, width, 3].

    One image a run, since a batch axis does not survive: https://github.com/pytorch/vision/issues/8937
    """
    pixels = torch.from_numpy(example)[None]
    with torch.no_grad():
        module.eval()(pixels)  # what the first call sets up must not enter the trace
    axes = {INPUT_NAME: {1: "height", 2: "width"}} | {name: {0: "detections"} for name in outputs}
    return _trace(module, pixels, outputs, axes)


def _trace(
    module: nn.Module, example: torch.Tensor, outputs: Sequence[str], axes: dict[str, dict[int, str]]
) -> onnx.ModelProto:
    graph = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # about tracing and deprecation; the result is verified instead
        try:
            # The TorchScript exporter is four times faster than the default one, which also fails on
            # torchvision's detectors: https://github.com/pytorch/vision/issues/9306
            torch.onnx.export(
                module.eval(),
                (example,),
                graph,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=[INPUT_NAME],
                output_names=list(outputs),
                dynamic_axes=axes,
            )
        except RuntimeError as error:
            raise CheckFailed(
                f"ONNX cannot express this backbone; train another. {str(error)[:300]}"
            ) from error
    return onnx.load_from_string(graph.getvalue())


def with_int8_products(graph: onnx.ModelProto) -> bytes:
    """Matrix products with constant weights in int8, each input scaled by its own range."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    def is_not_advice(record: logging.LogRecord) -> bool:
        return "pre-processing" not in record.getMessage()

    root = logging.getLogger()
    handlers = list(root.handlers)
    root.addFilter(is_not_advice)
    try:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "int8.onnx")
            # Without reduce_range, unsigned-by-signed products saturate on CPUs that lack VNNI.
            quantize_dynamic(graph, file, ["MatMul"], True, reduce_range=True, weight_type=QuantType.QInt8)
            return file.read_bytes()
    finally:
        # The quantiser logs through the root logger, which installs a handler on it.
        root.removeFilter(is_not_advice)
        root.handlers[:] = handlers
