"""What a model says about itself: `model.json` in its folder, and the metadata of its ONNX file.

It holds no local path, so that it may travel.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from adaptctl.data.frames import Framing
from adaptctl.data.images import Preprocessing
from adaptctl.data.stretching import Stretch
from adaptctl.records import Record, StoredRecord, StrPath, read_by_task
from adaptctl.settings.detection import ClassMap, Norm
from adaptctl.settings.schema import Neck, Share

ONNX_METADATA_KEY = "adaptctl"
ID_KEY, PRECISION_KEY, DRIFT_KEY = "adaptctl.model_id", "adaptctl.precision", "adaptctl.drift"
UNKNOWN = "unknown"
ID_LENGTH = 12
VariantName = Literal["source", "candidate", "current"]
VerdictName = Literal["accept", "keep-source", "review"]
# One with a prefix such as `hf-hub:` would make loading reach the network.
BareName = Annotated[str, Field(pattern=r"^\w+$")]


class Architecture(Record):
    backbone: BareName
    backbone_options: dict[str, JsonValue]
    library: Literal["timm", "torchvision"] = "timm"
    removed_layer: str | None = None
    """In an imported network, the last linear layer, which became the hypothesis."""
    feature_width: PositiveInt
    neck: Neck
    neck_width: PositiveInt
    dropout: Share


class DetectorParts(Record):
    strides: tuple[PositiveInt, ...]
    anchor_sizes: tuple[PositiveFloat, ...]
    anchor_ratios: tuple[PositiveFloat, ...]
    pyramid_width: PositiveInt
    head_width: PositiveInt
    roi_samples: PositiveInt
    proposals: PositiveInt


class DetectorArchitecture(Record):
    library: Literal["timm", "torchvision"]
    """`torchvision` for an imported model, whose builder fixes all but `norm`."""
    backbone: BareName
    norm: Norm
    parts: DetectorParts | None = None


class Variant(Record):
    """One set of weights."""

    sha256: str
    temperature: PositiveFloat = 1.0
    """Logits are divided by it before the softmax."""
    unknown_entropy: float | None = None
    """For an open-set model: above this entropy, from 0 to 1, the answer is `unknown`."""
    stretch: Stretch | None = Field(None, exclude_if=lambda way: way is None)
    """Only where it is not that of `preprocessing`, which is for the deployed weights."""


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
    """Those that a person gave and a verdict drew on. None ever trains a model."""


class Description(StoredRecord):
    preprocessing: Preprocessing | Framing
    classes: list[str]
    variants: dict[VariantName, Variant]
    deployed: VariantName
    """The variant that `validate` and `export` take."""
    lineage: Annotated[list[Stage], Field(min_length=1)]

    @model_validator(mode="after")
    def _variants_exist(self) -> Self:
        if not {"source", self.deployed} <= self.variants.keys():
            raise ValueError("the source or the deployed weights are not listed")
        return self

    def deploying(self, variant: VariantName) -> Self:
        """With `preprocessing` as that variant wants it."""
        folders = self.preprocessing.stretch
        ways = {name: one.stretch or folders for name, one in self.variants.items()}
        return self.replace(
            deployed=variant,
            preprocessing=self.preprocessing.replace(stretch=ways[variant]),
            variants={
                name: one.replace(stretch=None if ways[name] == ways[variant] else ways[name])
                for name, one in self.variants.items()
            },
        )

    @property
    def incumbent(self) -> VariantName:
        """What stays deployed unless the candidate is accepted."""
        return "current" if "current" in self.variants else "source"

    @property
    def run_id(self) -> str | None:
        """The MLflow run that made this model."""
        return self.lineage[-1].run_id

    @property
    def adaptation(self) -> Stage | None:
        """The stage that made the candidate."""
        return next((stage for stage in reversed(self.lineage) if stage.site_name), None)

    @property
    def site_name(self) -> str | None:
        return self.adaptation.site_name if self.adaptation else None


class ModelDescription(Description):
    task: Literal["classification"] = "classification"
    preprocessing: Preprocessing
    architecture: Architecture

    @property
    def labels(self) -> list[str]:
        """What the deployed weights can answer, in the order of their output."""
        is_open = self.variants[self.deployed].unknown_entropy is not None
        return [*self.classes, UNKNOWN] if is_open and UNKNOWN not in self.classes else self.classes


class DetectorDescription(Description):
    task: Literal["detection"] = "detection"
    preprocessing: Framing
    architecture: DetectorArchitecture
    class_map: ClassMap = ClassMap()
    """As the source's labels were mapped, and as any later labels will be."""

    @property
    def labels(self) -> list[str]:
        return self.classes


def read_description(text: str | bytes, origin: StrPath) -> ModelDescription | DetectorDescription:
    return read_by_task(text, origin, ModelDescription, DetectorDescription)
