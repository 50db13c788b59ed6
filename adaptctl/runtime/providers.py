"""Which of onnxruntime's execution providers a `--device` means, and a session that really uses it."""

import importlib.util
import logging
import re
import shutil
from pathlib import Path

import onnxruntime

from adaptctl.data.cache import cache_folder
from adaptctl.errors import InputError

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
DEVICES = {"cpu": CPU, "cuda": CUDA, "tensorrt": TENSORRT}

log = logging.getLogger(__name__)


class ProviderFailed(InputError):
    pass


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def open_session(model: Path | bytes, device: str, threads: int) -> onnxruntime.InferenceSession:
    if not re.fullmatch(r"auto|cpu|(cuda|tensorrt)(:\d+)?", device):
        raise InputError(
            f"ONNX files cannot run on --device {device}. Use auto, cpu, cuda[:N] or tensorrt[:N]."
        )
    if device != "auto":
        return _open_on(model, device, threads)
    for gpu in ("tensorrt", "cuda") if has_nvidia_driver() else ():
        if gpu == "cuda" or importlib.util.find_spec("tensorrt"):
            try:
                return _open_on(model, gpu, threads)
            except ProviderFailed:
                log.warning(
                    "onnxruntime cannot use %s on this machine's GPU. `adaptctl doctor` says more.", gpu
                )
    return _open_on(model, "cpu", threads)


def _open_on(model: Path | bytes, device: str, threads: int) -> onnxruntime.InferenceSession:
    kind, _, index = device.partition(":")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if kind == "cpu":
        return onnxruntime.InferenceSession(model, options, [CPU], enable_fallback=False)
    failed = f"onnxruntime cannot use {'CUDA' if kind == 'cuda' else 'TensorRT'} here"
    fix = "Run `adaptctl doctor`, or use --device cpu."
    if DEVICES[kind] not in onnxruntime.get_available_providers():
        raise ProviderFailed(f"{failed}: this build lacks it. {fix}")
    if kind == "tensorrt" and importlib.util.find_spec("tensorrt"):
        importlib.import_module("tensorrt")  # it loads the libraries that the provider looks for
    onnxruntime.preload_dlls()
    place = {"device_id": int(index or 0)}
    engines = {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache_folder() / "tensorrt")}
    # Exhaustive search would run again for each new shape.
    providers = [
        (TENSORRT, place | engines),
        (CUDA, place | {"cudnn_conv_algo_search": "HEURISTIC"}),
        (CPU, {}),
    ]
    try:
        session = onnxruntime.InferenceSession(
            model, options, providers[kind == "cuda" :], enable_fallback=False
        )
    except RuntimeError as error:
        raise ProviderFailed(f"{failed}: {str(error)[-200:]} {fix}") from error
    # onnxruntime takes the next provider, without an error, when one does not load.
    if session.get_providers()[0] != DEVICES[kind]:
        raise ProviderFailed(f"{failed}: its libraries did not load. {fix}")
    return session
