"""Everything needed to carry on after a step, as one safetensors file."""

import json
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from adaptctl.errors import InputError
from adaptctl.outputs import replacing


@dataclass
class TrainingState:
    objective: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    device: torch.device
    step: int = 0
    history: list[tuple[int, dict[str, float]]] = field(default_factory=list)

    def save(self, file: Path) -> None:
        tensors = {f"objective/{name}": value for name, value in self.objective.state_dict().items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in moments.items()}
        tensors["random/cpu"] = torch.get_rng_state()
        if self.device.type == "cuda":
            tensors["random/cuda"] = torch.cuda.get_rng_state(self.device)
        facts = {"step": self.step, "history": self.history, "scaler": self.scaler.state_dict()}
        write_checkpoint(file, facts, tensors)

    def load(self, file: Path) -> None:
        facts, groups = read_checkpoint(file)
        self.objective.load_state_dict(groups["objective"])
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in groups["optimizer"].items():
            index, name = key.split("/")
            # Fused optimisers walk raw memory, so a moment must have its parameter's layout.
            like = torch.empty_like(parameters[int(index)] if value.ndim else value)
            moments[int(index)][name] = like.copy_(value)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        torch.set_rng_state(groups["random"]["cpu"])
        if self.device.type == "cuda" and "cuda" in groups["random"]:
            torch.cuda.set_rng_state(groups["random"]["cuda"], self.device)
        if facts["scaler"]:
            self.scaler.load_state_dict(facts["scaler"])
        self.step, self.history = facts["step"], facts["history"]


def write_checkpoint(file: Path, facts: Mapping[str, object], tensors: Mapping[str, Tensor]) -> None:
    """Each tensor's name is `group/name`."""
    with replacing(file) as draft:
        # Not save_file, which hides a full disk in an error of its own.
        draft.write_bytes(save({k: v.contiguous() for k, v in tensors.items()}, {"facts": json.dumps(facts)}))


def read_checkpoint(file: Path) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]]:
    try:
        with safe_open(file, "pt") as stored:
            facts = json.loads(stored.metadata()["facts"])
        tensors = load_file(file)
    except SafetensorError as error:
        raise InputError(f"The checkpoint {file} is damaged. Delete it to start afresh.") from error
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in tensors.items():
        group, _, name = key.partition("/")
        groups[group][name] = value
    return facts, groups


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Hold back Ctrl-C and SIGTERM, so that the loop can stop between steps. A second one stops at once."""
    received: list[int] = []

    def hold(number: int, _frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, hold) for number in numbers}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt
