"""How a source classifier is trained, and under which protocol."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from adaptctl.records import Record
from adaptctl.settings.loop import LoopSettings
from adaptctl.settings.search import SearchSpace
from adaptctl.settings.values import Share


class TrainSettings(LoopSettings):
    epochs: PositiveInt = 20
    min_steps: NonNegativeInt = 600
    batch_size: Annotated[int, Field(ge=2)] = 256
    lr: PositiveFloat = 0.05
    neck_lr: PositiveFloat = 3e-4
    """For a linear neck, which only the algorithms that align domains move."""
    loss: Literal["cross-entropy", "squared"] = "cross-entropy"
    frozen_statistics: bool = False
    """Keep the trunk's BatchNorm statistics as they are, while its scales and shifts learn."""
    label_smoothing: Share = 0.0
    balance_classes: bool = True
    """Weigh each class equally in the loss, since the source's class mix says little about a site's."""
    l2: NonNegativeFloat = 1 / 30
    """A penalty on the hypothesis, against the summed loss: logistic regression's 1/C."""
    keep: Literal["best", "last"] = "last"
    """`best` keeps the weights that scored highest on the held-out split, out of ten tries."""


class ProtocolSettings(Record):
    """For `train --dataset` and `sweep`."""

    holdout_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    checkpoint_freq: PositiveInt | None = None
    """Steps between two evaluations. By default a tenth of the run."""
    search: SearchSpace = "head"
