"""A detector's settings. The sections have the names of a classifier's, and other contents."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from adaptctl.data.settings import BoxDataSettings
from adaptctl.models.settings import DetectorModelSettings
from adaptctl.records import Record
from adaptctl.settings.loop import StepSettings
from adaptctl.settings.profiles import Profile
from adaptctl.settings.values import Share

REFERENCE_BATCH = 8
# The paper's teacher remembers 2,500 of 16,000 steps.
MEMORY_SHARE = 2500 / 16_000


class DetectorLoopSettings(StepSettings):
    epochs: PositiveFloat = 2.5
    """Unless `steps` is set, a run shows the images' whole area so many times, within the two limits."""
    min_steps: PositiveInt = 400
    max_steps: PositiveInt = 1600
    batch_size: PositiveInt = 8
    """Views of each kind in one forward pass."""
    lr: PositiveFloat = 2e-3
    """For 8 views a step. It follows the batch: in proportion, or with Adam as its root."""
    trunk_lr: PositiveFloat = 7e-4
    warm_up: Share = 0.05
    clip: PositiveFloat | None = 10.0
    ema: Share | None = None
    """The share of itself that the averaged model keeps at each step. By default it follows `steps`."""
    zoom: Annotated[float, Field(ge=1, le=4)] = 3.0
    """Views are shrunk by up to this factor, or enlarged by less."""
    rois: PositiveInt = 64
    """Regions sampled in each view, for each branch."""
    focal: NonNegativeFloat = 1.5

    def steps_for(self, batches_per_epoch: int) -> int:
        assert self.steps, "resolved before training"
        return self.steps

    @property
    def rate_scale(self) -> float:
        batches = self.batch_size * self.accumulate / REFERENCE_BATCH
        return batches**0.5 if self.optimizer == "adam" else batches

    def ema_over(self, steps: float) -> float:
        return self.ema if self.ema is not None else max(0.0, 1 - 1 / max(MEMORY_SHARE * steps, 1e-9))


class DetectorAdaptSettings(DetectorLoopSettings):
    batch_size: PositiveInt = 4
    epochs: PositiveFloat = 1.0
    min_steps: PositiveInt = 300
    max_steps: PositiveInt = 700
    lr: PositiveFloat = 4e-4
    trunk_lr: PositiveFloat = 2e-4
    schedule: Literal["constant", "cosine", "inverse-decay"] = "constant"
    max_images: Annotated[int, Field(ge=2)] = 20_000
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """The teacher's boxes from this score up are the student's labels."""
    doubt: Share | None = 0.4
    """Those from this score up are neither objects nor background. null makes them background."""
    balance_classes: bool = True
    """Lower both cuts for the classes that the teacher is less sure of than of its surest."""
    site_statistics: Annotated[float, Field(ge=0, le=1)] = 0.5
    """How far live BatchNorm statistics move from the source's to the site's, before they are fixed."""


class TddSettings(Record):
    fourier: bool = True
    beta: Annotated[float, Field(ge=0, lt=0.5)] = 0.1
    self_training: bool = True
    second_branch: bool = True
    perceiver: bool = True
    refinement: bool = True
    """Without it the teacher stays fixed, and the student is the result."""
    pretraining: Share = 0.1
    """The share of the steps in stage 1."""
    distillation: Share = 0.05
    """The share in stage 2. Stage 3 has the rest."""
    restart: bool = False
    """Start from the backbone's initial weights, as the paper does, instead of from the source model."""

    @model_validator(mode="after")
    def _stages_fit(self) -> Self:
        if self.pretraining + self.distillation >= 1:
            raise ValueError("pretraining and distillation must leave a share of the steps to stage 3")
        return self


class DetectorSettings(Profile):
    task = "detection"

    data: BoxDataSettings = BoxDataSettings()
    model: DetectorModelSettings = DetectorModelSettings()
    train: DetectorLoopSettings = DetectorLoopSettings()
    adapt: DetectorAdaptSettings = DetectorAdaptSettings()
    tdd: TddSettings = TddSettings()
