"""Which of onnxruntime's execution providers a `--device` means, and a session that really uses it."""

import hashlib
import importlib.util
import logging
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as status

from adaptctl.artifacts.description import ID_KEY, PRECISION_KEY
from adaptctl.data.cache import cache_folder
from adaptctl.errors import InputError
from adaptctl.hardware import has_nvidia_driver
from adaptctl.records import file_digest

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
DEVICES = {"cpu": CPU, "cuda": CUDA, "tensorrt": TENSORRT}
# onnxruntime's own exceptions have no common base.
SESSION_ERRORS: tuple[type[Exception], ...] = (
    RuntimeError,
    *(one for one in vars(status).values() if isinstance(one, type) and issubclass(one, Exception)),
)
LOAD_ERRORS: tuple[type[Exception], ...] = (ImportError, OSError, *SESSION_ERRORS)

log = logging.getLogger(__name__)


class ProviderFailed(InputError):
    pass


def read_metadata(model: Path | bytes) -> dict[str, str]:
    options = _options(threads=1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(model, options, [CPU]).get_modelmeta().custom_metadata_map


def open_session(model: Path | bytes, device: str, threads: int) -> onnxruntime.InferenceSession:
    if not re.fullmatch(r"auto|cpu|(cuda|tensorrt)(:\d+)?", device):
        raise InputError(
            f"ONNX files cannot run on --device {device}. Use auto, cpu, cuda[:N] or tensorrt[:N]."
        )
    if device == "cpu" or (device == "auto" and not has_nvidia_driver()):
        return _open_on_cpu(model, threads)
    metadata = read_metadata(model)  # so a damaged file is not taken for a failing GPU
    # CUDA lacks kernels for most int8 operators, so each would be a round trip to the CPU.
    is_int8 = metadata.get(PRECISION_KEY) == "int8"
    if device != "auto":
        if is_int8:
            log.warning("An int8 file is made for CPUs, and is slower on a GPU. Export with --fp16.")
        return _open_on_gpu(model, metadata, device, threads)
    for gpu in () if is_int8 else ("tensorrt", "cuda"):
        if gpu == "cuda" or importlib.util.find_spec("tensorrt"):
            try:
                return _open_on_gpu(model, metadata, gpu, threads)
            except ProviderFailed:
                log.warning(
                    "onnxruntime cannot use %s on this machine's GPU. `adaptctl doctor` says more.", gpu
                )
    return _open_on_cpu(model, threads)


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return options


def _open_on_cpu(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, _options(threads), [CPU], enable_fallback=False)


def _engine_cache(model: Path | bytes, metadata: dict[str, str]) -> dict[str, object]:
    """onnxruntime knows an engine by its graph, not its weights, so each file needs a folder of its own."""
    # The id alone will not do: a version 1 file has the same one in every precision.
    content = file_digest(model) if isinstance(model, Path) else hashlib.sha256(model).hexdigest()
    model_id = re.sub(r"\W", "", metadata.get(ID_KEY, ""))[:32]
    folder = cache_folder() / "tensorrt" / f"{model_id}-{content[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    return {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}


def _open_on_gpu(
    model: Path | bytes, metadata: dict[str, str], device: str, threads: int
) -> onnxruntime.InferenceSession:
    kind, _, index = device.partition(":")
    failed = f"onnxruntime cannot use {'CUDA' if kind == 'cuda' else 'TensorRT'} here"
    fix = "Run `adaptctl doctor`, or use --device cpu."
    if DEVICES[kind] not in onnxruntime.get_available_providers():
        raise ProviderFailed(f"{failed}: this build lacks it. {fix}")
    place: dict[str, object] = {"device_id": int(index or 0)}
    # Exhaustive search would run again for each new shape.
    providers = [(CUDA, place | {"cudnn_conv_algo_search": "HEURISTIC"}), (CPU, {})]
    if kind == "tensorrt":
        providers.insert(0, (TENSORRT, place | _engine_cache(model, metadata)))
    try:
        with redirect_stdout(sys.stderr):  # they print their warnings, and stdout is for results
            if kind == "tensorrt" and importlib.util.find_spec("tensorrt"):
                importlib.import_module("tensorrt")  # it loads the libraries that the provider looks for
            onnxruntime.preload_dlls()
            session = onnxruntime.InferenceSession(model, _options(threads), providers, enable_fallback=False)
    except LOAD_ERRORS as error:
        raise ProviderFailed(f"{failed}: {str(error)[-200:]} {fix}") from error
    # onnxruntime takes the next provider, without an error, when one does not load.
    if session.get_providers()[0] != DEVICES[kind]:
        raise ProviderFailed(f"{failed}: its libraries did not load. {fix}")
    return session
