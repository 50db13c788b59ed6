"""Training under torchrun. N processes do what one does with N times the accumulation, at once."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn

from adaptctl.errors import InputError
from adaptctl.hardware import process_place
from adaptctl.settings.loop import StepSettings
from adaptctl.training.objective import BaseObjective


def among_processes[Loop: StepSettings](loop: Loop) -> Loop:
    return loop.replace(accumulate=loop.accumulate * process_place().size)


class _Losses(nn.Module):
    """DistributedDataParallel calls `forward`. Without an idle parameter, it warns that none is unused."""

    def __init__(self, objective: BaseObjective[Any], device: torch.device) -> None:
        super().__init__()
        self.objective = objective
        self.idle = nn.Parameter(torch.zeros(1, device=device))

    def forward(self, batch: object, progress: float) -> dict[str, Tensor]:
        return self.objective.losses(batch, progress)


class Peers:
    """Alone, `losses` is the objective's, and every other method does nothing."""

    def __init__(self, objective: BaseObjective[Any], device: torch.device, accumulate: int) -> None:
        self.rank, self.count = process_place()
        self.passes = accumulate // self.count
        """Each process's, in a step."""
        self._objective = objective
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
            # Loaded later, it keeps the group as a default argument, and the group's threads abort the exit.
            import_module("torch.distributed.nn")
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        if self.count > 1:
            # Stages and turns leave parameters unused. Buffers are left to `join_step`.
            self._parallel = nn.parallel.DistributedDataParallel(
                _Losses(objective, device), find_unused_parameters=True, forward_sync_buffers=False
            )

    def share_file(self, file: Path) -> None:
        """Only the first process keeps checkpoints, and the others may be on other machines."""
        if self.count > 1:
            content = [file.read_bytes() if self.rank == 0 and file.exists() else None]
            distributed.broadcast_object_list(content, device=self._device)
            if self.rank and content[0]:
                file.write_bytes(content[0])

    def losses(self, batch: object, progress: float, number: int) -> dict[str, Tensor]:
        """Of pass `number`. The backward of a process's last pass in a step averages the gradients."""
        if self.count == 1:
            return self._objective.losses(batch, progress)
        is_last = (number // self.count + 1) % self.passes == 0
        with nullcontext() if is_last else self._parallel.no_sync():
            return self._parallel(batch, progress)

    def join_step(self, losses: dict[str, float]) -> dict[str, float]:
        """Sum the losses. Average the statistics; counts are the first process's.

        DistributedDataParallel would keep only the first process's statistics, and send them only after
        `end_step` has read them, so that processes could disagree on when to stop.
        """
        if self.count == 1:
            return losses
        stored = self._objective.state_dict().keys()
        buffers = [value for name, value in self._objective.named_buffers() if name in stored]
        sums = torch.tensor(list(losses.values()), device=self._device)
        _sum_everywhere([sums, *(value.div_(self.count) for value in buffers if value.is_floating_point())])
        _sum_everywhere([value.mul_(self.rank == 0) for value in buffers if not value.is_floating_point()])
        return dict(zip(losses, sums.tolist(), strict=True))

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
            del self._parallel  # it holds the group, and hooks on the parameters
            distributed.destroy_process_group()
            if self.rank:
                raise SystemExit(0)


def _sum_everywhere(values: Sequence[Tensor]) -> None:
    if values:
        joined = torch.cat([value.flatten() for value in values])
        distributed.all_reduce(joined)
        for value, part in zip(values, joined.split([value.numel() for value in values]), strict=True):
            value.copy_(part.view(value.shape))
