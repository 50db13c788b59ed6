"""Reading the tensors of a checkpoint, and running none of its code."""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.serialization import MAGIC_NUMBER, get_unsafe_globals_in_checkpoint, safe_globals

from adaptctl.errors import InputError

State = dict[str, Tensor]

SAVE_ONLY_WEIGHTS = "Save only the weights: torch.save(model.state_dict(), FILE)."
# How a checkpoint from before torch 1.6 starts: with a pickle of torch's magic number.
OLD_FORMAT = pickle.dumps(MAGIC_NUMBER, protocol=2)
DEEPEST = 4


class _Inert:
    """Stands in for a class or function that a file names, which is then neither imported nor called."""

    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls)

    def __setstate__(self, _: object) -> None:
        """What the object held is not needed."""


class _InertMapping:
    """For a subclass of dict, since torch sets items only in the plain kinds."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


class _InertList:
    """The same for a subclass of list."""

    def __new__(cls, *_: object) -> Any:
        return []


def read_state(file: Path) -> State:
    """Every state dict in the file, with the keys that lead to it as its prefix."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. Give a safetensors file or a PyTorch checkpoint.")
    with file.open("rb") as stream:
        if stream.read(len(OLD_FORMAT)) == OLD_FORMAT:
            raise InputError(
                f"{file} has the format of PyTorch before 1.6, which PyTorch cannot read without running "
                "the file's code. If you trust it, save it again: "
                "torch.save(torch.load(FILE, 'cpu', weights_only=False), NEW_FILE)."
            )
    try:
        saved = load_file(file) if file.suffix.lower() == ".safetensors" else _unpickled(file)
    except Exception as error:  # each format has its own
        raise InputError(
            f"{file} is damaged, or holds Python objects, which could run code ({type(error).__name__}). "
            + SAVE_ONLY_WEIGHTS
        ) from error
    if state := _tensors_in(saved, DEEPEST):
        return state
    parts = saved.values() if isinstance(saved, Mapping) else [saved]
    if any(isinstance(part, _Inert) for part in parts):
        raise InputError(f"{file} holds Python objects in place of a state dict. {SAVE_ONLY_WEIGHTS}")
    raise InputError(f"{file} holds no state dict. {SAVE_ONLY_WEIGHTS}")


def _unpickled(file: Path) -> object:
    names = get_unsafe_globals_in_checkpoint(file)
    stand_ins: dict[str, type] = {name: type(f"Inert{i}", (_Inert,), {}) for i, name in enumerate(names)}
    while True:
        try:
            with safe_globals([(kind, name) for name, kind in stand_ins.items()]):
                return torch.load(file, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            # A name does not show that its class is a dict or a list. torch's refusal to fill it does.
            refused = [name for name, kind in stand_ins.items() if repr(kind) in str(error)]
            if not refused or not issubclass(stand_ins[refused[0]], _Inert):
                raise
            stand_ins[refused[0]] = _InertList if "lists, but got" in str(error) else _InertMapping


def _tensors_in(saved: object, depth: int) -> State:
    """Not an optimizer's, which are numbered, nor scores, which are scalars with no array beside them."""
    if not (depth and isinstance(saved, Mapping)):
        return {}
    named = {key: value for key, value in saved.items() if isinstance(key, str)}
    has_arrays = any(isinstance(value, Tensor) and value.ndim for value in named.values())
    state = {key: value for key, value in named.items() if has_arrays and isinstance(value, Tensor)}
    for key, value in named.items():
        state |= {f"{key}.{name}": tensor for name, tensor in _tensors_in(value, depth - 1).items()}
    return state
