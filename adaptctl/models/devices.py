"""Where torch runs, and in what precision."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from adaptctl.errors import InputError
from adaptctl.hardware import check_device_name, keep_freed_memory, process_place, usable_cores

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str

    def autocast(self) -> AbstractContextManager[object]:
        half = self.precision != "fp32"
        return torch.autocast(self.device.type, DTYPES[self.precision] if half else None, enabled=half)


def choose_compute(device: str, precision: str) -> Compute:
    keep_freed_memory()
    if torch.get_num_threads() > usable_cores():  # torch does not see a container's quota
        torch.set_num_threads(usable_cores())
    chosen = _choose_device(device)
    if chosen == torch.device("cuda") and process_place().size > 1:
        chosen = _choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(chosen)
    return Compute(chosen, _fastest_precision(chosen) if precision == "auto" else precision)


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    check_device_name(name)
    device = torch.device(name)
    counts = {"cpu": lambda: 1, "cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    if (device.index or 0) >= counts[device.type]():
        raise InputError(f"torch finds no --device {name} here. Check the driver, or use --device cpu.")
    return device


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # A CPU without these instructions emulates bf16, many times slower than fp32.
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return "bf16" if device.type == "cpu" and native else "fp32"
