"""Teaching a neck soft targets, with the trunk and the hypothesis frozen. It takes seconds, so it has no
checkpoint.
"""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from adaptctl.adaptation.batches import batch_indices, batches_per_epoch
from adaptctl.adaptation.fitting import RECORDS_PER_RUN, Fitting, require_finite
from adaptctl.adaptation.optimizers import Optimizer
from adaptctl.arrays import Floats, lerp, softmax, unit_length
from adaptctl.artifacts.weights import Weights
from adaptctl.progress import track
from adaptctl.runtime.head import NORM_EPSILON, hypothesis_matrix
from adaptctl.settings.loop import LoopSettings

STATISTICS_MOMENTUM = 0.1

Draw = Callable[[int, np.random.Generator], tuple[Floats, Floats]]
"""Further features to learn from beside a batch of that size, with their targets."""


class _Neck:
    """A linear map, and for SHOT's bottleneck a BatchNorm after it."""

    def __init__(self, source: Weights) -> None:
        self._kind, self._dropout = source.architecture.neck, source.architecture.dropout
        self._last, self._offsets = hypothesis_matrix(source.tensors), source.tensors["hypothesis.bias"]
        self.tensors = {k: v.copy() for k, v in source.head_tensors.items() if k.startswith("neck.")}
        layers = ("neck.0", "neck.1") if self._kind == "bottleneck" else ("neck",)
        self.parameters = [self.tensors[f"{layer}.{part}"] for layer in layers for part in ("weight", "bias")]

    def gradients(
        self, features: Floats, targets: Floats, random: np.random.Generator
    ) -> tuple[list[Floats], Floats]:
        """Of the summed cross-entropy, and each row's part of that."""
        inputs = unit_length(features) if self._kind == "linear" else features
        weight, bias, *norm = self.parameters
        embeddings = inputs @ weight.T + bias
        if norm:
            standard, spread = self._standardised(embeddings)
            embeddings = standard * norm[0] + norm[1]
        kept: Floats | float = 1.0
        if self._dropout:
            kept = (random.random(embeddings.shape) >= self._dropout) / np.float32(1 - self._dropout)
        probabilities = softmax((kept * embeddings) @ self._last.T + self._offsets)
        losses = -(targets * np.log(np.maximum(probabilities, 1e-30))).sum(axis=1)

        back = kept * ((probabilities * targets.sum(axis=1, keepdims=True) - targets) @ self._last)
        of_norm = []
        if norm:
            of_norm = [(back * standard).sum(axis=0), back.sum(axis=0)]
            back = norm[0] / spread * (back - (of_norm[1] + standard * of_norm[0]) / len(back))
        return [back.T @ inputs, back.sum(axis=0), *of_norm], losses

    def _standardised(self, values: Floats) -> tuple[Floats, Floats]:
        mean, variance, count = values.mean(axis=0), values.var(axis=0), len(values)
        for name, seen in (("running_mean", mean), ("running_var", variance * count / (count - 1))):
            self.tensors[f"neck.1.{name}"] = lerp(self.tensors[f"neck.1.{name}"], seen, STATISTICS_MOMENTUM)
        self.tensors["neck.1.num_batches_tracked"] += 1
        spread = np.sqrt(variance + NORM_EPSILON)
        return (values - mean) / spread, spread


@np.errstate(all="ignore")  # a run that diverges is stopped by its loss
def fit_neck(
    source: Weights,
    features: Floats,
    targets: Floats,
    rehearsal: Draw | None,
    settings: LoopSettings,
    fitting: Fitting,
) -> Weights:
    """A row of `targets` is probabilities times the weight of its image."""
    neck, random = _Neck(source), np.random.default_rng(fitting.seed)
    optimizer, passes = Optimizer(neck.parameters, settings), settings.accumulate
    steps = settings.steps_for(batches_per_epoch(len(features), settings.batch_size))
    numbers = range(1, steps + 1)
    for step in numbers if fitting.quiet else track(numbers, "Training distillation", steps, "steps"):
        total: list[Floats] = []
        losses: dict[str, float] = defaultdict(float)
        for number in range((step - 1) * passes, step * passes):
            rows = batch_indices(len(features), settings.batch_size, fitting.seed, number)
            parts = {"distillation": (features[rows], targets[rows])}
            if rehearsal:
                parts["rehearsal"] = rehearsal(len(rows), random)
            inputs = np.vstack([own for own, _ in parts.values()])
            weighted = np.vstack([own / (len(own) * passes) for _, own in parts.values()])
            gradients, by_row = neck.gradients(inputs, weighted, random)
            total = list(map(np.add, total, gradients, strict=True)) if total else gradients
            for name, own in zip(parts, np.split(by_row, [len(rows)]), strict=False):
                losses[f"loss/{name}"] += float(own.sum())
        require_finite("The distillation loss", sum(losses.values()), step)
        rate = settings.lr * settings.rate_share(step, steps)
        optimizer.step(total, rate)
        if step % math.ceil(steps / RECORDS_PER_RUN) == 0 or step == steps:
            fitting.record({**losses, "lr": rate}, step)
    return source.with_tensors(neck.tensors)
