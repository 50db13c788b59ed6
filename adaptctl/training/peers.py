"""Training under torchrun. N processes do what one does with N times the accumulation, at once."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn

from adaptctl.errors import InputError
from adaptctl.hardware import process_place
from adaptctl.settings.schema import StepSettings

Loop = TypeVar("Loop", bound=StepSettings)


def among_processes(loop: Loop) -> Loop:
    return loop.replace(accumulate=loop.accumulate * process_place().size)


class Peers:
    """Alone, every method does nothing."""

    def __init__(self, device: torch.device, accumulate: int) -> None:
        self.rank, self.count = process_place()
        self._device = device
        if accumulate % self.count:
            raise InputError(
                "Only `train` and a detector's `adapt` run under torchrun. Start this without it."
            )
        if self.count > 1 and not distributed.is_initialized():
            if "MASTER_ADDR" not in os.environ:
                raise InputError(
                    "WORLD_SIZE is set, but not MASTER_ADDR. Start this with torchrun, or unset it."
                )
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")

    def share_file(self, file: Path) -> None:
        """Only the first process keeps checkpoints, and the others may be on other machines."""
        if self.count > 1:
            content = [file.read_bytes() if self.rank == 0 and file.exists() else None]
            distributed.broadcast_object_list(content, device=self._device)
            if self.rank and content[0]:
                file.write_bytes(content[0])

    def start_alike(self, module: nn.Module) -> None:
        for value in module.state_dict().values() if self.count > 1 else ():
            shared = value.contiguous()
            distributed.broadcast(shared, 0)
            value.copy_(shared)

    def join_step(self, module: nn.Module, losses: dict[str, float]) -> dict[str, float]:
        """Sum the gradients and the losses. Average the statistics; counts are the first process's."""
        if self.count == 1:
            return losses
        learning = [parameter for parameter in module.parameters() if parameter.requires_grad]
        gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in learning]
        facts = torch.tensor(
            [*(one.grad is not None for one in learning), *losses.values()], device=self._device
        )
        _sum_everywhere([*gradients, facts])
        for parameter, gradient, users in zip(learning, gradients, facts.tolist(), strict=False):
            parameter.grad = gradient if users else None  # an optimiser leaves alone what has none
        stored = module.state_dict().keys()
        buffers = [value for name, value in module.named_buffers() if name in stored]
        _sum_everywhere([value.div_(self.count) for value in buffers if value.is_floating_point()])
        _sum_everywhere([value.mul_(self.rank == 0) for value in buffers if not value.is_floating_point()])
        return dict(zip(losses, facts[len(learning) :].tolist(), strict=True))

    def any(self, flag: bool) -> bool:
        if self.count == 1:
            return flag
        votes = torch.tensor([float(flag)], device=self._device)
        distributed.all_reduce(votes)
        return bool(votes)

    def part(self) -> None:
        """The first process goes on to write the result. The others end here."""
        if self.count > 1:
            distributed.barrier()
            distributed.destroy_process_group()
            if self.rank:
                raise SystemExit(0)


def _sum_everywhere(values: Sequence[Tensor]) -> None:
    if values:
        joined = torch.cat([value.flatten() for value in values])
        distributed.all_reduce(joined)
        for value, part in zip(values, joined.split([value.numel() for value in values]), strict=True):
            value.copy_(part.view(value.shape))
