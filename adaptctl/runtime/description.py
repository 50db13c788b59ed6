"""What a model says about itself: `model.json` in its folder, and the metadata of its ONNX file.

It holds no local path, so that it may travel.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from adaptctl.data.images import Preprocessing
from adaptctl.records import Record, StoredRecord
from adaptctl.settings.schema import Neck, Share

ONNX_METADATA_KEY = "adaptctl"
UNKNOWN = "unknown"
VariantName = Literal["source", "candidate", "current"]
VerdictName = Literal["accept", "keep-source", "review"]


class Architecture(Record):
    # A bare name: one with a prefix such as `hf-hub:` would make loading reach the network.
    backbone: Annotated[str, Field(pattern=r"^\w+$")]
    backbone_options: dict[str, JsonValue]
    library: Literal["timm", "torchvision"] = "timm"
    removed_layer: str | None = None
    """In an imported network, the last linear layer, which became the hypothesis."""
    feature_width: PositiveInt
    neck: Neck | Literal["affine"]
    """`affine`, for imported networks, is `linear` on features of their own length."""
    neck_width: PositiveInt
    dropout: Share


class Variant(Record):
    """One set of weights."""

    sha256: str
    temperature: PositiveFloat
    """Logits are divided by it before the softmax."""
    unknown_entropy: float | None = None
    """For an open-set model: above this entropy, from 0 to 1, the answer is `unknown`."""


class Stage(Record):
    """One step of a model's lineage."""

    stage: str
    created: str
    run_id: str | None
    versions: dict[str, str]
    seed: int | None = None
    data_fingerprint: str | None = None
    method: str | None = None
    site_name: str | None = None
    verdict: VerdictName | None = None
    reasons: list[str] = Field(default_factory=list)
    site_labels_used: int = 0
    """Above 0 only after a spot check."""


class ModelDescription(StoredRecord):
    task: Literal["classification"] = "classification"
    classes: list[str]
    preprocessing: Preprocessing
    architecture: Architecture
    variants: dict[VariantName, Variant]
    deployed: VariantName
    """The variant that `validate` and `export` take."""
    lineage: Annotated[list[Stage], Field(min_length=1)]

    @model_validator(mode="after")
    def _variants_exist(self) -> Self:
        if not {"source", self.deployed} <= self.variants.keys():
            raise ValueError("the source or the deployed weights are not listed")
        return self

    @property
    def labels(self) -> list[str]:
        """What the deployed weights can answer, in the order of their output."""
        is_open = self.variants[self.deployed].unknown_entropy is not None
        return [*self.classes, UNKNOWN] if is_open and UNKNOWN not in self.classes else self.classes

    @property
    def incumbent(self) -> VariantName:
        """What stays deployed unless the candidate is accepted."""
        return "current" if "current" in self.variants else "source"

    @property
    def run_id(self) -> str | None:
        """The MLflow run that made this model."""
        return self.lineage[-1].run_id

    @property
    def site_name(self) -> str | None:
        return next((stage.site_name for stage in reversed(self.lineage) if stage.site_name), None)
