"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from adaptctl.adaptation.fitting import RECORDS_PER_RUN, Fitting, require_finite
from adaptctl.errors import InputError, is_out_of_memory
from adaptctl.models.devices import Compute, choose_compute
from adaptctl.progress import track
from adaptctl.settings.loop import StepSettings
from adaptctl.settings.search import seed_hash
from adaptctl.training.checkpoints import TrainingState, deferred_interrupts
from adaptctl.training.objective import BaseObjective
from adaptctl.training.optimizers import make_optimizer, set_learning_rates
from adaptctl.training.peers import Peers
from adaptctl.training.stream import Stream

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trainer:
    compute: Compute
    seed: int
    checkpoints: Path
    record: Callable[[Mapping[str, float], int], None]
    """Takes metrics and their step."""
    quiet: bool = False
    """For the many short runs of a federation or a sweep, which show no progress of their own."""

    @classmethod
    def of(cls, fitting: Fitting, precision: str) -> Self:
        compute = choose_compute(fitting.device, precision)
        return cls(compute, fitting.seed, fitting.checkpoints, fitting.record, fitting.quiet)

    @property
    def fitting(self) -> Fitting:
        return Fitting(str(self.compute.device), self.seed, self.checkpoints, self.record, self.quiet)

    def place[Module: torch.nn.Module](self, module: Module) -> Module:
        return module.to(self.compute.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def fit[Item](self, objective: BaseObjective[Item], settings: StepSettings, name: str) -> None:
        """Train, resuming from the checkpoint called `name` if there is one. Ends in inference mode."""
        torch.manual_seed(self.seed)
        device = self.compute.device
        self.place(objective).train()
        peers = Peers(objective, device, settings.accumulate)
        stream = objective.batches(settings, self.seed)
        steps = settings.steps_for(stream.per_epoch)
        scaler = torch.amp.GradScaler(device.type, enabled=self.compute.precision == "fp16")
        state = TrainingState(objective, make_optimizer(objective, settings), scaler, device)
        checkpoint = self.checkpoints / f"{name}.safetensors"
        peers.share_file(checkpoint)
        if checkpoint.exists():
            state.load(checkpoint)
            log.info("Resuming %s at step %d of %d.", name, state.step, steps)
            for step, metrics in state.history:
                self.record(metrics, step)
        # A large penalty drives gradients and moments towards zero, where a CPU is many times slower.
        torch.set_flush_denormal(True)
        try:
            self._run(state, objective, stream, settings, steps, checkpoint, peers)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"{device} ran out of memory. Use --set batch_size={max(2, settings.batch_size // 2)} "
                f"--set accumulate={settings.accumulate // peers.count * 2}."
            ) from error
        finally:
            torch.set_flush_denormal(False)
        peers.part()
        objective.eval()

    def _run[Item](
        self,
        state: TrainingState,
        objective: BaseObjective[Item],
        stream: Stream[Item],
        settings: StepSettings,
        steps: int,
        checkpoint: Path,
        peers: Peers,
    ) -> None:
        saved_at = time.monotonic()
        record_every = math.ceil(steps / RECORDS_PER_RUN)
        remaining = range(state.step + 1, steps + 1)
        with deferred_interrupts() as interrupted:
            title = f"Training {checkpoint.stem}"
            for step in (
                remaining if self.quiet or peers.rank else track(remaining, title, len(remaining), "steps")
            ):
                if objective.has_failed:
                    break
                share = settings.rate_share(step, steps)
                set_learning_rates(state.optimizer, share)
                objective.start_step(state.step, state.optimizer)
                losses = self._step(state, objective, stream, settings, steps, peers)
                metrics = objective.end_step(step, steps)
                if metrics or step % record_every == 0 or step == steps:
                    metrics |= {f"loss/{name}": value for name, value in losses.items()}
                    metrics["lr"] = settings.lr * share
                    state.history.append((step, metrics))
                    self.record(metrics, step)
                stops = peers.any(interrupted())
                if not peers.rank and (stops or time.monotonic() - saved_at >= settings.checkpoint_seconds):
                    state.save(checkpoint)
                    saved_at = time.monotonic()
                if stops:
                    log.warning("Interrupted at step %d of %d. The same command resumes.", step, steps)
                    raise KeyboardInterrupt

    def _step[Item](
        self,
        state: TrainingState,
        objective: BaseObjective[Item],
        stream: Stream[Item],
        settings: StepSettings,
        steps: int,
        peers: Peers,
    ) -> dict[str, float]:
        accumulate = settings.accumulate
        means: dict[str, float] = {}
        for number in range(state.step * accumulate, (state.step + 1) * accumulate):
            if number % stream.per_epoch == 0:
                objective.start_epoch(number // stream.per_epoch)
            if number % peers.count != peers.rank:
                continue
            if accumulate > 1:  # a pass then draws the same numbers in whichever process it runs
                torch.manual_seed(seed_hash(self.seed, number))
            with self.compute.autocast():
                losses = peers.losses(stream[number], state.step / steps, number)
            terms = torch.stack(list(losses.values()))
            state.scaler.scale(terms.sum() / peers.passes).backward()
            for name, value in zip(losses, terms.tolist(), strict=True):
                require_finite(f"The {name} loss", value, state.step + 1)
                means[name] = means.get(name, 0.0) + value / accumulate
        means = peers.join_step(means)
        if settings.clip:
            state.scaler.unscale_(state.optimizer)
            length = torch.nn.utils.clip_grad_norm_(objective.parameters(), settings.clip)
            if not state.scaler.is_enabled():  # the scaler expects overflows, and skips those steps
                require_finite("The gradient", length.item(), state.step + 1)
        state.scaler.step(state.optimizer)
        state.scaler.update()
        state.optimizer.zero_grad()
        state.step += 1
        return means
