"""Telling a network's tensors from whatever else was saved with them."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch
from torch import nn

from adaptctl.errors import InputError, name_some
from adaptctl.models.importers.checkpoint.reading import State

COUNTER = "num_batches_tracked"
"""Old checkpoints and frozen layers lack BatchNorm's step counter, which inference does not use."""
USUAL_KEYS = ("state_dict.", "model_state_dict.", "model.")


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({words})(?![a-z])", re.IGNORECASE)


COPIES = "ema|swa|avg(?!_pool)|averaged?|shadow|teacher|momentum"
COPY = _any_word(COPIES)
FOR_TRAINING = _any_word(
    f"{COPIES}|criteri(on|a)|loss(es|fn)?|metrics?|acc(uracy)?|f1|confmat|optim(izer)?|scheduler|scaler|rng"
    "|(class|pos)_weights?"
)
PART_OF_ANSWER = _any_word("weight|bias|temperature|scale|pool(ing)?|gem")

log = logging.getLogger(__name__)


class Misfit(InputError):
    def __init__(self, names: Collection[str]) -> None:
        super().__init__(f"{len(names)} tensors are missing or extra, such as {name_some(sorted(names), 3)}.")


@dataclass(frozen=True)
class Found:
    prefix: str
    inside: State
    """What lies under the prefix, without it."""
    beside: State
    """What lies elsewhere, and may yet be a part of the model."""
    unrelated: list[str]
    copies: list[str]
    """The prefixes of the same network's other weights."""


def find_network(state: State, names: Collection[str]) -> Found:
    """Under whichever prefix has all of `names`."""
    prefix, *others = _prefixes(state, [name for name in names if not name.endswith(COUNTER)])
    copies = [_shared(other, prefix) + _own(other, prefix).partition(".")[0] + "." for other in others]
    modules = {name.partition(".")[0] for name in names}
    found = Found(prefix, {}, {}, [], list(dict.fromkeys(copies)))
    for name, value in state.items():
        own, is_inside = _own(name, prefix), name.startswith(prefix)
        if name.startswith(tuple(copies)):
            continue
        if FOR_TRAINING.search(own) and not (is_inside and own.partition(".")[0] in modules):
            found.unrelated.append(name)
        elif is_inside:
            found.inside[own] = value
        else:
            found.beside[name] = value
    return found


def _prefixes(state: State, names: list[str]) -> list[str]:
    """The one to take comes first."""
    possible = [key.removesuffix(names[0]) for key in state if f".{key}".endswith(f".{names[0]}")]
    missing = {prefix: [name for name in names if prefix + name not in state] for prefix in possible}
    fitting = [prefix for prefix in possible if not missing[prefix]]
    if not fitting:
        raise Misfit(min(missing.values(), key=len, default=names))
    plain = [prefix for prefix in fitting if not COPY.search(prefix)] or fitting
    for key in USUAL_KEYS:
        plain = [prefix for prefix in plain if prefix.startswith(key)] or plain
    first = plain[0]
    if not all(torch.equal(state[first + name], state[one + name]) for one in plain[1:] for name in names):
        raise InputError(
            f"the file holds that network more than once, under {name_some(map(repr, plain))}. "
            "Which is to be imported? Save only its state dict."
        )
    return [first, *(prefix for prefix in fitting if prefix != first)]


def _shared(name: str, prefix: str) -> str:
    pairs = zip(name.split(".")[:-1], prefix.split(".")[:-1], strict=False)
    return "".join(f"{part}." for part, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _own(name: str, prefix: str) -> str:
    """The name from where it parts with the prefix."""
    return name.removeprefix(_shared(name, prefix))


def leave_out(found: Found, used: Collection[str], classes: int, stated: Mapping[str, Any]) -> None:
    """Says what is left out of the model, and refuses if that could be a part of it."""
    unrelated, unknown = list(found.unrelated), []
    for name, value in found.beside.items():
        if name in used:
            continue
        last = name.rpartition(".")[2]
        if statistic := _any_word("mean|std").search(last.replace("running_", "running")):
            if statistic[1].lower() not in stated:
                raise InputError(
                    f"the model seems to scale its own input, by {name} "
                    f"({name_some((f'{one:.4g}' for one in value.flatten()[:3].tolist()), 3)}). "
                    "Give the whole scaling as --mean and --std."
                )
            unrelated.append(name)
        elif last == "weight" and value.shape == (classes,):  # a loss function's, under any name
            unrelated.append(name)
        else:
            unknown.append(name)
    if needed := [name for name in unknown if PART_OF_ANSWER.search(_own(name, found.prefix))]:
        raise InputError(
            f"that network has no place for {name_some(needed, 3)}, and leaving it out could change the "
            "answers. If only training uses it, save the state dict without it."
        )
    if found.copies:
        log.info(
            "Took the weights under '%s', not under %s.", found.prefix, name_some(map(repr, found.copies))
        )
    if unrelated:
        log.info("Left out what is no part of the network: %s.", name_some(unrelated))
    if unknown:
        log.warning(
            "Left out %s. If the model's forward pass uses it, the answers differ.", name_some(unknown)
        )


def load_checked(network: nn.Module, state: State) -> None:
    expected = network.state_dict()
    state = {name: value for name, value in expected.items() if name.endswith(COUNTER)} | state
    if differing := expected.keys() ^ state.keys():
        raise Misfit(differing)
    if misshapen := [name for name in expected if expected[name].shape != state[name].shape]:
        raise InputError(
            f"{name_some(misshapen, 3)} has another shape than in that architecture, at that --size."
        )
    if broken := [name for name, value in state.items() if not value.isfinite().all()]:
        raise InputError(f"{name_some(broken, 3)} is not finite. Give an earlier checkpoint.")
    network.load_state_dict(state)
