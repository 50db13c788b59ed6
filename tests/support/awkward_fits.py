"""Fits that are hard to share between processes. torchrun runs this file."""

import gc
import signal
import sys
from pathlib import Path

import pytest
import torch
from objectives import CPU, objective
from safetensors.torch import save_file

from adaptctl.hardware import process_place
from adaptctl.methods.generalization.settings import TrainSettings
from adaptctl.training.loop import Trainer
from adaptctl.training.objective import BaseObjective
from adaptctl.training.peers import Peers
from adaptctl.training.stream import Stream


class Uneven(BaseObjective):
    """Of a step's four passes, each has a weight of its own. Every other step leaves them all unused."""

    def __init__(self, stop=None):
        super().__init__()
        self.stop = stop
        self.weights = torch.nn.ParameterList(torch.ones(()) + process_place().rank for _ in range(6))
        self.register_buffer("latest", torch.zeros(()))
        self.register_buffer("seen", torch.zeros((), dtype=torch.long))

    def batches(self, settings, seed):
        return Stream(lambda number: number, 100, CPU.device)

    def rates(self, settings):
        return {}

    def losses(self, number, progress):
        self.latest.fill_(number)
        self.seen += number
        return {"square": (self.weights[min(number % 8, 4)] - number).square()}

    def end_step(self, step, steps):
        if step == self.stop:
            signal.raise_signal(signal.SIGINT)
        return {}


def fit_awkward_objectives(folder):
    """The last process alone gets a Ctrl-C, and each has its own disk."""
    rank, size = process_place()
    (folder := folder / f"{rank}-of-{size}").mkdir()
    history = []
    trainer = Trainer(CPU, 0, folder, lambda metrics, step: history.append(metrics), quiet=True)
    settings = TrainSettings(steps=6, accumulate=4, batch_size=2, optimizer="sgd", lr=0.01, weight_decay=0.1)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(Uneven(stop=3 if rank == size - 1 else None), settings, "uneven")
    history.clear()
    trainer.fit(uneven := Uneven(stop=1), settings, "uneven")  # would stop if it started again
    results = uneven.state_dict() | {"losses": torch.tensor([one["loss/square"] for one in history])}
    for name, hparams in (("DANN", {"grad_penalty": 1}), ("IRM", {"irm_penalty_anneal_iters": 3})):
        torch.manual_seed(0)
        trainer.fit(algorithm := objective(name, **hparams), settings.replace(optimizer="adam"), name)
        results |= algorithm.state_dict(prefix=name)
    save_file(results, folder / "results")


if __name__ == "__main__":
    Peers.part = lambda self: None  # so that one start of torchrun serves several fits
    fit_awkward_objectives(Path(sys.argv[1]))
    gc.collect()  # what `part` would have let go of
    torch.distributed.destroy_process_group()
