"""Working out, from its tensors alone, the layers that follow a network's features."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch

from adaptctl.artifacts.description import HeadLayer
from adaptctl.errors import InputError, name_some
from adaptctl.models.backbones import ACTIVATIONS
from adaptctl.models.importers.checkpoint.reading import State
from adaptctl.models.importers.checkpoint.state_dicts import COUNTER

NO_ACTIVATION = "none"
HEAD_ACTIVATIONS = (*ACTIVATIONS, NO_ACTIVATION)


class SavedLayer(NamedTuple):
    name: str
    layer: HeadLayer
    tensors: State


@dataclass(frozen=True)
class Head:
    steps: list[SavedLayer]
    """From the features to the logits. The last is linear."""

    @property
    def layers(self) -> tuple[HeadLayer, ...]:
        return tuple(step.layer for step in self.steps)

    def state(self, prefix: str) -> State:
        """As a Sequential of the layers names it."""
        return {
            f"{prefix}.{index}.{name}": value
            for index, step in enumerate(self.steps)
            for name, value in step.tensors.items()
        }

    def __str__(self) -> str:
        return " > ".join(
            f"{name} ({layer.kind}, {layer.outputs} wide)" if name else layer.kind
            for name, layer, _ in self.steps
        )


def saved_layers(state: State) -> list[SavedLayer]:
    """Those of a kind that heads have: as numbered in a Sequential, and otherwise as the file has them."""
    modules: dict[str, State] = {}
    for key, value in state.items():
        name, _, own = key.rpartition(".")
        modules.setdefault(name, {})[own] = value
    layers = [layer for name, tensors in modules.items() if (layer := _recognised(name, tensors))]
    stems = [_stem(layer.name) for layer in layers]
    return sorted(layers, key=lambda one: (stems.index(_stem(one.name)), _numbers(one.name)))


def _stem(name: str) -> str:
    return re.split(r"\d", name)[0] if _place(name) else name


def _numbers(name: str) -> list[int]:
    return [int(part) for part in name.split(".") if part.isdecimal()]


def _place(name: str) -> tuple[str, int] | None:
    """The Sequential that a layer is in, and its index there."""
    parent, _, own = name.rpartition(".")
    return (parent, int(own)) if own.isdecimal() else None


def _recognised(name: str, tensors: State) -> SavedLayer | None:
    if (weight := tensors.get("weight")) is None or not weight.numel():
        return None
    others = tensors.keys() - {"weight", COUNTER}
    if weight.ndim == 2 and others <= {"bias"}:
        layer = HeadLayer(kind="linear", inputs=weight.shape[1], outputs=len(weight))
        return SavedLayer(name, layer, {"bias": torch.zeros(len(weight))} | tensors)
    if weight.ndim == 1 and others in ({"bias"}, {"bias", "running_mean", "running_var"}):
        width = len(weight)
        layer = HeadLayer(
            kind="layer_norm" if others == {"bias"} else "batch_norm", inputs=width, outputs=width
        )
        return SavedLayer(name, layer, tensors)
    return None


def head_of(saved: list[SavedLayer], width: int, classes: int, activation: str | None) -> Head:
    """`saved` must lead from `width` features to the logits. `activation` goes after each hidden layer."""
    if not saved:
        raise InputError("the weights have no last layer. Give those of a trained classifier.")
    widths = [width, *(one.layer.outputs for one in saved)]
    if [one.layer.inputs for one in saved] != widths[:-1] or saved[-1].layer.kind != "linear":
        raise InputError(
            f"{name_some(one.name for one in saved)} is not one chain from its {width} features to a linear "
            "layer. If the model has several heads, save only the one that classifies."
        )
    if widths[-1] != classes:
        raise InputError(f"the weights have {widths[-1]} outputs, but the class list has {classes} names.")
    places = _places_for_activation(saved)
    if places and activation is None:
        raise InputError(
            f"its head is {Head(saved)}, and weights do not say which activation lies between the layers. "
            f"Give --head-activation: {', '.join(HEAD_ACTIVATIONS)}."
        )
    if activation in (None, NO_ACTIVATION):
        return Head(saved)
    if not places:
        raise InputError(f"its head, {Head(saved)}, has no place for --head-activation. Leave that out.")
    steps = []
    for index, one in enumerate(saved):
        steps.append(one)
        if index in places:
            same = {"inputs": one.layer.outputs, "outputs": one.layer.outputs}
            steps.append(SavedLayer("", HeadLayer.model_validate(same | {"kind": activation}), {}))
    return Head(steps)


def _places_for_activation(saved: list[SavedLayer]) -> list[int]:
    """Between each two linear layers, the first layer that a step without weights may follow."""
    linear = [index for index, one in enumerate(saved) if one.layer.kind == "linear"]
    places = []
    for start, end in pairwise(linear):
        if end - start > 1 and not all(_place(one.name) for one in saved[start:end]):
            raise InputError(
                f"the names in its head do not say whether {saved[start + 1].name} comes before the "
                "activation or after it. Save the head as one nn.Sequential."
            )
        gaps = [i for i in range(start, end) if not _are_adjacent(saved[i].name, saved[i + 1].name)]
        places += gaps[:1]
    return places


def _are_adjacent(first: str, second: str) -> bool:
    place = _place(first)
    return place is not None and _place(second) == (place[0], place[1] + 1)
