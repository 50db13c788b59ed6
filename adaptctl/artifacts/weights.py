"""A classifier at rest. `models/weights.py` builds modules from it, and `export/trunks.py` a graph."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from adaptctl.artifacts.description import Architecture
from adaptctl.data.images import Preprocessing
from adaptctl.records import digest_of

TRUNK = "trunk."
Arrays = dict[str, NDArray[Any]]


def values_digest(arrays: Mapping[str, NDArray[Any]]) -> str:
    values = hashlib.sha256()
    for name in sorted(arrays):
        values.update(arrays[name].data)
    return values.hexdigest()


def differing(arrays: Arrays, others: Arrays) -> Arrays:
    return {
        name: value
        for name, value in arrays.items()
        if value is not others[name] and not np.array_equal(value, others[name])
    }


def identity_neck(width: int) -> Arrays:
    return {"neck.weight": np.eye(width, dtype=np.float32), "neck.bias": np.zeros(width, np.float32)}


@dataclass(frozen=True)
class Weights:
    architecture: Architecture
    preprocessing: Preprocessing
    classes: int
    tensors: Arrays
    graph: bytes | None = None
    """The trunk as an ONNX graph without its weights. None where it has not been traced yet."""

    def with_tensors(self, changed: Arrays, **others: Any) -> Self:
        result = replace(self, tensors=self.tensors | changed, **others)
        # Hashing a trunk takes longer than training a head.
        if "trunk_digest" in vars(self) and not any(name.startswith(TRUNK) for name in changed):
            vars(result)["trunk_digest"] = self.trunk_digest
        return result

    @property
    def trunk_tensors(self) -> Arrays:
        return {k.removeprefix(TRUNK): v for k, v in self.tensors.items() if k.startswith(TRUNK)}

    @property
    def head_tensors(self) -> Arrays:
        return {name: value for name, value in self.tensors.items() if not name.startswith(TRUNK)}

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in self.tensors.values())

    @cached_property
    def trunk_digest(self) -> str:
        """Equal for any two models that turn an image file into the same features."""
        built = self.architecture
        backbone = (
            built.backbone,
            built.backbone_options,
            *(one.model_dump() for one in built.hidden_layers),
        )
        return digest_of(values_digest(self.trunk_tensors), backbone, self.preprocessing.model_dump())

    @cached_property
    def digest(self) -> str:
        """Equal for any two models that give an image file the same answer."""
        head = {name: hashlib.sha256(value.data).hexdigest() for name, value in self.head_tensors.items()}
        return digest_of(self.trunk_digest, head)


@dataclass(frozen=True)
class SameTrunk:
    """A key under which what was made of one model's trunk serves every model that shares it."""

    digest: str
    weights: Weights = field(compare=False)

    @classmethod
    def of(cls, weights: Weights) -> Self:
        return cls(weights.trunk_digest, weights)
