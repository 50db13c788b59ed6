"""Loading saved tensors into an empty classifier, whose head may have been replaced or set beside it."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError, name_some
from adaptctl.models.backbones import empty_layers
from adaptctl.models.classifier import Trunk
from adaptctl.models.importers.checkpoint.heads import Head, head_of, saved_layers
from adaptctl.models.importers.checkpoint.reading import State
from adaptctl.models.importers.checkpoint.state_dicts import (
    Found,
    Misfit,
    find_network,
    leave_out,
    load_checked,
)

log = logging.getLogger(__name__)


class Slot(NamedTuple):
    """A module that turns the features into the logits, and that people replace with their own."""

    name: str
    features: Tensor


def probe_pixels(preprocessing: Preprocessing) -> Tensor:
    shape = (2, preprocessing.size, preprocessing.size, 3)
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def load_saved(
    network: nn.Module, preprocessing: Preprocessing, state: State, classes: int, stated: Mapping[str, Any]
) -> tuple[str, Head]:
    """Gives the network the saved head and all its weights. Returns that head, and where it is."""
    problems = []
    for slot in _slots(Trunk(network, preprocessing), probe_pixels(preprocessing)):
        try:
            found = _find_body(network, preprocessing, state, slot)
            head, used = _find_head(found, slot, classes, stated.get("head_activation"))
            body = not_under(slot.name, found.inside)
            if extra := body.keys() - network.state_dict().keys():
                raise Misfit(extra)
        except InputError as error:
            problems.append(error)
            continue
        network.set_submodule(slot.name, empty_layers(head.layers))
        load_checked(network, body | head.state(slot.name))
        leave_out(found, used, classes, stated)
        if len(head.steps) > 1:
            log.info("Read the head as %s.", head)
        return slot.name, head
    # The wider slot explains more of the tensors, unless they are not there at all.
    raise next((one for one in reversed(problems) if not isinstance(one, Misfit)), problems[0])


def _slots(whole: Trunk, probe: Tensor) -> list[Slot]:
    """The linear layer whose output is the network's, then the Sequential that it ends, if any."""
    calls: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    modules = {
        n: m for n, m in whole.backbone.named_modules() if n and isinstance(m, nn.Linear | nn.Sequential)
    }
    hooks = [
        one.register_forward_hook(lambda m, given, out: calls.update({m: (given[0], out)}))
        for one in modules.values()
    ]
    try:
        with torch.no_grad():
            logits = whole(probe)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"it cannot take --size {probe.shape[1]} ({error}).") from error
    for hook in hooks:
        hook.remove()
    slots = [
        Slot(name, calls[module][0])
        for name, module in reversed(modules.items())
        if module in calls and calls[module][1] is logits and calls[module][0].ndim == 2
    ]
    if not (slots and isinstance(modules[slots[0].name], nn.Linear)):
        raise InputError("it does not end in a linear layer, which adaptation needs.")
    return slots


def _find_body(network: nn.Module, preprocessing: Preprocessing, state: State, slot: Slot) -> Found:
    """By its own names, or numbered as in Sequential(*list(network.children())[:-1])."""
    names = list(not_under(slot.name, network.state_dict()))
    try:
        return find_network(state, names)
    except Misfit:
        children = list(network.named_children())[:-1]
        numbers = {child: str(index) for index, (child, _) in enumerate(children)}
        # That is the same network only if its forward pass does nothing between the children.
        with suppress(Misfit, RuntimeError, ValueError), torch.no_grad():
            found = find_network(state, [_renamed(name, numbers) for name in names])
            chain = Trunk(nn.Sequential(*(module for _, module in children)), preprocessing)
            if torch.equal(chain(probe_pixels(preprocessing)).flatten(1), slot.features):
                back = {number: child for child, number in numbers.items()}
                return replace(found, inside={_renamed(k, back): v for k, v in found.inside.items()})
        raise


def _renamed(name: str, modules: Mapping[str, str]) -> str:
    first, dot, rest = name.partition(".")
    return modules.get(first, first) + dot + rest


def _find_head(found: Found, slot: Slot, classes: int, activation: str | None) -> tuple[Head, list[str]]:
    """In the slot, beside the network, or both. Also the names of the tensors that it takes from beside."""
    in_slot = {k: v for k, v in found.inside.items() if k.startswith(f"{slot.name}.")}
    own, separate = saved_layers(in_slot), saved_layers(found.beside)
    # A layer of another kind in the same Sequential would be missing from the chain.
    sequences = tuple(one.name.rpartition(".")[0] + "." for one in separate if one.name[-1].isdecimal())
    in_head = [*in_slot, *(k for k in found.beside if k.startswith(sequences))]
    known = {f"{one.name}.{name}" for one in own + separate for name in one.tensors}
    if strange := [name for name in in_head if name not in known]:
        raise InputError(
            f"{name_some(strange, 3)} in its head is not of a Linear, BatchNorm1d or LayerNorm. "
            "Export the model to ONNX, and import that file."
        )
    width = slot.features.shape[1]
    if own and separate and own[-1].layer.outputs not in (classes, separate[0].layer.inputs):
        # A wrapper that takes the features often keeps the last layer of pretraining, and never calls it.
        found.unrelated.extend(found.prefix + name for name in in_slot)
        own = []
    return head_of(own + separate, width, classes, activation), list(known)


def not_under(module: str, state: Mapping[str, Tensor]) -> State:
    return {name: value for name, value in state.items() if not name.startswith(f"{module}.")}
