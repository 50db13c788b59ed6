"""Where a frozen trunk runs, and in what precision."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from adaptctl.artifacts.lineage import installed_version
from adaptctl.artifacts.weights import Weights
from adaptctl.data.images import Preprocessing
from adaptctl.hardware import check_device_name, has_nvidia_driver, has_torch

if TYPE_CHECKING:
    from adaptctl.models.devices import Compute

EVALUATION_BATCH_PIXELS = 800_000


def evaluation_batch_size(preprocessing: Preprocessing) -> int:
    return max(1, min(256, EVALUATION_BATCH_PIXELS // preprocessing.size**2))


@dataclass(frozen=True)
class Engine:
    """On a CPU it is onnxruntime, in int8 or fp32. On a GPU it is torch, if that can build the trunk."""

    device: str = "cpu"
    precision: str = "fp32"

    @classmethod
    def beside(cls, compute: Compute, *, int8: bool) -> Self:
        """Where torch trains. `int8` counts only on a CPU."""
        if compute.device.type == "cpu":
            return cls("cpu", "int8" if int8 else "fp32")
        return cls(str(compute.device), compute.precision)

    @property
    def is_int8(self) -> bool:
        return self.precision == "int8"

    def exact(self) -> Self:
        return replace(self, precision="fp32")

    def without_int8(self) -> Self:
        return self.exact() if self.is_int8 else self

    def for_trunk(self, weights: Weights) -> Engine:
        if self.device == "cpu" or self.is_torch(weights):
            return self
        return Engine() if self.device == "mps" else self.exact()

    def is_torch(self, weights: Weights) -> bool:
        return self.device != "cpu" and weights.architecture.library != "onnx" and has_torch()


def choose_engine(device: str, precision: str, *, int8: bool) -> Engine:
    """torch is asked only where there may be a GPU, since its import takes seconds."""
    check_device_name(device)
    may_have_gpu = has_nvidia_driver() if device == "auto" else device != "cpu"
    if may_have_gpu and has_torch():
        from adaptctl.models.devices import choose_compute

        return Engine.beside(choose_compute(device, precision), int8=int8)
    if may_have_gpu and (device != "auto" or installed_version("onnxruntime-gpu")):
        return Engine("cuda" if device == "auto" else device)
    return Engine("cpu", "int8" if int8 else "fp32")
