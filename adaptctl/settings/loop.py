"""The settings of a training loop, which both the one in torch and the head's own read."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from adaptctl.records import Record
from adaptctl.settings.values import Share

Trainable = Literal["head", "norm", "last-blocks", "all"]
# The share of the base rate, by progress from 0 to 1.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "inverse-decay": lambda progress: (1 + 10 * progress) ** -0.75,
}


class Augmentation(Record):
    crop: bool = False
    """Crop at a random place instead of the centre."""
    pad: NonNegativeInt = 0
    """Black pixels added on each side before a random crop."""
    flip: bool = False
    rotate: NonNegativeFloat = 0.0
    """The largest rotation, in degrees."""
    least_area: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Below 1, cut at least this share out of the whole image, at a random aspect, and resize that."""
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The largest change of brightness, contrast, saturation and hue."""
    glare: Share = 0.0
    """The largest share of the contrast that is lost to stray light, which is uneven across the image."""
    grey: Share = 0.0
    """The chance of losing all colour."""

    @property
    def active(self) -> bool:
        return self != Augmentation()


class StepSettings(Record):
    """What the loop itself reads, whatever it trains."""

    steps: PositiveInt | None = None
    """Exactly so many. By default they follow the amount of data."""
    batch_size: Annotated[int, Field(ge=2)] = 64
    """Images in one forward pass."""
    accumulate: PositiveInt = 1
    """Forward passes in one optimiser step."""
    optimizer: Literal["adam", "sgd", "heavy-ball"] = "adam"
    """`sgd` has Nesterov momentum 0.9, and `heavy-ball` plain momentum 0.9."""
    lr: PositiveFloat = 4e-4
    trunk_lr: PositiveFloat = 1e-5
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "cosine", "inverse-decay"] = "cosine"
    warm_up: Share = 0.0
    """The share of the run in which the rates rise from zero."""
    clip: PositiveFloat | None = None
    """The greatest length of the gradient."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """Of a trunk that runs in torch. `auto` is half precision where the hardware has it."""
    checkpoint_seconds: NonNegativeFloat = 60.0

    def steps_for(self, batches_per_epoch: int) -> int:
        raise NotImplementedError

    @property
    def rate_scale(self) -> float:
        """What both learning rates are multiplied by."""
        return 1.0

    def rate_share(self, step: int, steps: int) -> float:
        """The share of the base rates for step number `step`, counted from 1."""
        warmth = min(1.0, step / max(1.0, self.warm_up * steps))
        return self.rate_scale * warmth * SCHEDULES[self.schedule]((step - 1) / steps)


class LoopSettings(StepSettings):
    trainable: Trainable = "head"
    """How much of the trunk learns; `head` is none of it."""
    last_blocks: PositiveInt = 2
    epochs: PositiveInt = 15
    min_steps: NonNegativeInt = 60
    """Small data sets get more epochs, to reach this many steps."""
    helper_lr: PositiveFloat = 3e-3
    """For networks that only training has, such as a domain identifier."""
    augment: Augmentation = Augmentation()

    def steps_for(self, batches_per_epoch: int) -> int:
        return self.steps or max(self.min_steps, math.ceil(self.epochs * batches_per_epoch / self.accumulate))

    @property
    def needs_pixels(self) -> bool:
        return self.trainable != "head" or self.augment.active
