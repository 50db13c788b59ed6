"""Which network is built."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from adaptctl.artifacts.description import Neck, Norm
from adaptctl.records import Record
from adaptctl.settings.values import Interpolation, Listed, Share, Side

PERCEIVER_HEADS = 16


class ModelSettings(Record):
    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    """A timm name, `hf-hub:OWNER/NAME`, `local-dir:FOLDER`, or one of `small_networks.py`."""
    weights: str = "pretrained"
    """`pretrained`, `random`, or a local safetensors or weights-only checkpoint file."""
    size: Side = 224
    """The side of the square that the network sees."""
    resize: Side | None = None
    """Resize to this side first, then crop to `size`."""
    keep_aspect: bool = False
    """Resize the shorter side and crop, instead of squeezing the whole image into the square."""
    interpolation: Interpolation = "bicubic"
    neck: Neck = "linear"
    """`linear`: unit-length features and a square map that starts as the identity. `affine`: the same on
    features of their own length. `bottleneck`: SHOT's."""
    bottleneck_width: PositiveInt = 256
    dropout: Share = 0.0
    int8_features: bool = True
    """On a CPU, run a frozen trunk's matrix products in int8 while training and adapting."""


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
