"""A detector's settings. The sections have the names of a classifier's, and other contents."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from adaptctl.records import Record
from adaptctl.settings.schema import Share, Side, StepSettings

Norm = Literal["live", "frozen"]
REFERENCE_BATCH = 8
# The paper's teacher remembers 2,500 of 16,000 steps.
MEMORY_SHARE = 2500 / 16_000
PERCEIVER_HEADS = 16


def _as_items(value: object) -> object:
    """`--set` gives "a,b"; a profile may give a list, a number or, for pairs, a mapping."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[] ").split(",") if item.strip()]
    if isinstance(value, Mapping):
        return [f"{old}:{new}" for old, new in value.items()]
    return [value] if isinstance(value, int | float) else value


Listed = BeforeValidator(_as_items)


class ClassMap(Record):
    rename_classes: Annotated[tuple[Annotated[str, Field(pattern=r"^.+:.+$")], ...], Listed] = ()
    """Each is `old:new`. Two classes that get one name merge."""
    keep_classes: Annotated[tuple[str, ...], Listed] = ()
    """After renaming, every other class is background. Empty keeps them all."""


class BoxDataSettings(ClassMap):
    held_out: Share = 0.1
    boxes_as: Literal["auto", "upright", "stored"] = "auto"
    """Whether the boxes of an EXIF-rotated image were drawn on it as shown or as stored."""
    wrong_size: Literal["refuse", "rescale", "ignore"] = "refuse"
    """What to do where an annotation states another size than its file has."""
    time_of_day: str | None = None
    """Of BDD100K, take only the frames with this tag, such as `daytime`."""
    format: Literal[
        "auto",
        "coco",
        "voc",
        "yolo",
        "kitti",
        "cityscapes",
        "bdd100k",
        "cvat",
        "labelme",
        "imagefolder",
        "box-table",
    ] = "auto"

    @property
    def class_map(self) -> ClassMap:
        return ClassMap(rename_classes=self.rename_classes, keep_classes=self.keep_classes)


class DetectorModelSettings(Record):
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    """A convolutional timm name, `hf-hub:OWNER/NAME` or `local-dir:FOLDER`."""
    weights: str = "pretrained"
    size: Side | None = None
    """The shorter side of an image. Derived from the source's boxes, as are the anchors and the crop."""
    max_size: Annotated[int, Field(ge=8, le=8192)] | None = None
    crop: NonNegativeInt | None = None
    """The side of the window that training cuts from an image. 0 trains on whole images."""
    strides: Annotated[tuple[PositiveInt, ...], Listed, Field(min_length=1)] = (8, 16, 32)
    """The levels of the feature pyramid. 64 is pooled from 32, and only proposes."""
    anchor_sizes: Annotated[tuple[PositiveFloat, ...], Listed] = ()
    """Shared out evenly over the levels."""
    anchor_ratios: Annotated[tuple[PositiveFloat, ...], Listed] = ()
    """Height over width."""
    pyramid_width: PositiveInt = 64
    head_width: Annotated[int, Field(gt=0, multiple_of=PERCEIVER_HEADS)] = 256
    roi_samples: PositiveInt = 1
    """ROI pooling reads this many points across each of its 7 x 7 cells."""
    proposals: PositiveInt = 300
    """Regions that the deployed model classifies in an image."""
    norm: Norm = "live"
    """`frozen` keeps BatchNorm as it was pretrained."""
    frozen_stride: NonNegativeInt = 2
    """Backbone layers up to this stride do not learn."""

    @model_validator(mode="after")
    def _anchors_fit_levels(self) -> Self:
        if list(self.strides) != [self.strides[0] << level for level in range(len(self.strides))]:
            raise ValueError("each of strides must be twice the one before")
        if len(self.anchor_sizes) % len(self.strides):
            raise ValueError("anchor_sizes must have the same number of sizes for each of strides")
        return self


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


class DetectorSettings(Record):
    data: BoxDataSettings = BoxDataSettings()
    model: DetectorModelSettings = DetectorModelSettings()
    train: DetectorLoopSettings = DetectorLoopSettings()
    adapt: DetectorAdaptSettings = DetectorAdaptSettings()
    tdd: TddSettings = TddSettings()
