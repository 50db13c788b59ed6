"""What is installed, what really works, and how to mend the rest. It runs in a slim install too."""

import importlib.util
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from adaptctl import __version__
from adaptctl.artifacts.lineage import installed_version
from adaptctl.data.cache import Cache
from adaptctl.errors import AdaptctlError
from adaptctl.hardware import usable_cores
from adaptctl.tracking.store import Store, without_secrets

PACKAGES = (
    "numpy",
    "pillow",
    "onnxruntime",
    "onnxruntime-gpu",
    "onnx",
    "torch",
    "torchvision",
    "timm",
    "mlflow",
    "ray",
    "av",
    "flwr",
)
CPU_FEATURES = ("AVX2", "AVX512F", "AVX512VNNI", "AVX512BF16", "AVX512_SPR", "ASIMDDP")
RUNTIMES = tuple(f"onnxruntime{kind}" for kind in ("", "-gpu", "-openvino", "-directml", "-qnn", "-training"))
# An ONNX model, `y = x + x` on two floats. A slim install has no library to build one with.
PROBE = bytes.fromhex(
    "08083a350a0e0a01780a017812017922034164641201675a0f0a0178120a0a08080112040a020802"
    "620f0a0179120a0a08080112040a02080242040a001011"
)
LITTLE_SPACE = 1e9


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "note", "fault"]
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class DoctorResult:
    ok: bool
    versions: dict[str, str | None]
    checks: list[Finding]


def doctor() -> DoctorResult:
    versions = {
        "adaptctl": __version__,
        "python": platform.python_version(),
        **{name: installed_version(name) for name in PACKAGES},
    }
    parts: dict[str, tuple[Callable[[], Iterator[Finding]], str]] = {
        "cpu": (_cpu, "Reinstall numpy."),
        "onnxruntime packages": (_runtimes, "Reinstall adaptctl."),
        "providers": (_providers, "Uninstall every onnxruntime package, then install one."),
        "torch": (_torch, "Reinstall torch and torchvision, in versions that belong together."),
        "tracking": (
            _tracking,
            "Check MLFLOW_TRACKING_URI and ADAPTCTL_HOME. Until then, runs go unrecorded.",
        ),
        "cache": (_cache, "Run `adaptctl cache --clear`, or move it with ADAPTCTL_CACHE."),
    }
    checks: list[Finding] = []
    for name, (look, fix) in parts.items():
        try:
            checks.extend(look())
        except Exception as error:  # a broken install raises anything, and that is the finding
            checks.append(Finding(name, "fault", without_secrets(str(error) or repr(error))[:300], fix))
    return DoctorResult(all(one.status != "fault" for one in checks), versions, checks)


def _cpu() -> Iterator[Finding]:
    from numpy._core._multiarray_umath import __cpu_features__ as features  # type: ignore[import-not-found]

    has = [name for name in CPU_FEATURES if features.get(name)]
    detail = (
        f"{platform.machine()}, {usable_cores()} of {os.cpu_count()} cores allowed; "
        f"{', '.join(has) or 'no wide vectors'}"
    )
    yield Finding("cpu", "ok", detail)


def _runtimes() -> Iterator[Finding]:
    found = [name for name in RUNTIMES if installed_version(name)]
    if len(found) == 1:
        yield Finding("onnxruntime packages", "ok", found[0])
    else:
        detail = f"{' and '.join(found)} overwrite each other's files" if found else "none is installed"
        removal = f"pip uninstall -y {' '.join(found)} && " if found else ""
        yield Finding(
            "onnxruntime packages",
            "fault",
            detail,
            f"{removal}pip install {(found or RUNTIMES)[len(found) > 1]}",
        )


def _providers() -> Iterator[Finding]:
    from adaptctl.hardware import has_nvidia_driver
    from adaptctl.runtime.providers import DEVICES, open_session

    fixes = {
        "cpu": "Reinstall onnxruntime.",
        "cuda": "Install only onnxruntime-gpu[cuda,cudnn]. It needs CUDA 13: driver 580 or newer, "
        "and a GPU of compute capability 7.5 or more.",
        "tensorrt": "It is optional. onnxruntime loads version 10: pip install 'tensorrt-cu13>=10,<11'",
    }
    for device, provider in DEVICES.items():
        if device != "cpu" and not has_nvidia_driver():
            yield Finding(provider, "note", "no NVIDIA driver is installed")
            continue
        try:
            (doubled,) = open_session(PROBE, device, 1).run(None, {"x": np.array([1, 2], np.float32)})
            problem = None if doubled.tolist() == [2, 4] else "it computes a wrong result"
        except AdaptctlError as error:
            problem = str(error).partition(" Run `adaptctl doctor`")[0]
        if problem is None:
            yield Finding(provider, "ok", "runs a model")
        else:
            yield Finding(provider, "note" if device == "tensorrt" else "fault", problem, fixes[device])


def _torch() -> Iterator[Finding]:
    if importlib.util.find_spec("torch") is None:
        yield Finding(
            "torch", "note", "absent: this slim install runs ONNX files, and adapts classifiers with auto"
        )
        return
    import torch
    from torchvision.ops import nms

    from adaptctl.hardware import has_nvidia_driver
    from adaptctl.models.devices import choose_compute

    compute = choose_compute("auto", "auto")
    nms(torch.ones(1, 4, device=compute.device), torch.ones(1, device=compute.device), 0.5).tolist()
    if compute.device.type == "cpu" and has_nvidia_driver():
        fix = (
            "Update the driver, or install a torch that is built for it (this one: "
            f"CUDA {torch.version.cuda})."
        )
        yield Finding("torch", "fault", "it does not find this machine's GPU", fix)
    else:
        gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
        yield Finding("torch", "ok", f"trains on {', '.join(gpus) or 'the CPU'}, in {compute.precision}")


def _tracking() -> Iterator[Finding]:
    if importlib.util.find_spec("mlflow") is None:
        yield Finding("tracking", "note", "MLflow is absent, so no runs are recorded")
        return
    store = Store.chosen()
    with store.used():
        yield Finding("tracking", "ok", without_secrets(store.address))


def _cache() -> Iterator[Finding]:
    usage = Cache().usage()
    detail = (
        f"{usage.file}: {usage.entries:,} entries, {usage.bytes / 1e9:.2f} of {usage.capacity / 1e9:g} GB"
    )
    folder = next(one for one in usage.file.parents if one.exists())
    if (free := shutil.disk_usage(folder).free) < LITTLE_SPACE:
        yield Finding(
            "cache",
            "note",
            f"{detail}; its disk has {free / 1e6:.0f} MB free",
            "Move it with ADAPTCTL_CACHE.",
        )
    else:
        yield Finding("cache", "ok", detail)
