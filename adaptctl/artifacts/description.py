"""What a model says about itself: `model.json` in its folder, and the metadata of its ONNX file.

It holds no local path, so that it may travel.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from adaptctl.data.frames import Framing
from adaptctl.data.images import Preprocessing
from adaptctl.data.settings import ClassMap
from adaptctl.data.stretching import Stretch
from adaptctl.records import Record, StoredRecord, StrPath, read_by_task
from adaptctl.settings.values import Share

ONNX_METADATA_KEY = "adaptctl"
ID_KEY, PRECISION_KEY, DRIFT_KEY = "adaptctl.model_id", "adaptctl.precision", "adaptctl.drift"
UNKNOWN = "unknown"
ID_LENGTH = 12
Neck = Literal["linear", "affine", "bottleneck"]
Norm = Literal["live", "frozen"]
VariantName = Literal["source", "candidate", "current"]
TITLES = {"source": "source", "candidate": "candidate", "current": "deployed"}
"""What messages call each. `current` is the stored name of the weights that the site had deployed."""
VerdictName = Literal["accept", "keep-source", "review"]
# One with a prefix such as `hf-hub:` would make loading reach the network.
BareName = Annotated[str, Field(pattern=r"^\w+$")]


class HeadLayer(Record):
    kind: Literal[
        "linear",
        "batch_norm",
        "layer_norm",
        "relu",
        "relu6",
        "leaky_relu",
        "elu",
        "gelu",
        "silu",
        "mish",
        "hardswish",
        "tanh",
        "sigmoid",
    ]
    inputs: PositiveInt
    outputs: PositiveInt


class Architecture(Record):
    backbone: BareName
    backbone_options: dict[str, JsonValue]
    library: Literal["timm", "torchvision", "onnx"] = "timm"
    """An `onnx` trunk is only a graph. Its `backbone_options` say its digest, and if it is `quantised`."""
    removed_layer: str | None = None
    """In an imported network, where its head was. The last linear layer became the hypothesis."""
    hidden_layers: tuple[HeadLayer, ...] = Field((), exclude_if=lambda layers: not layers)
    """The rest of that head, which ends the trunk in the place of `removed_layer`."""
    feature_width: PositiveInt
    neck: Neck
    neck_width: PositiveInt
    dropout: Share

    @property
    def is_quantised(self) -> bool:
        return bool(self.backbone_options.get("quantised"))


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


class Scoring(Record):
    """How one set of weights reads its images and its logits."""

    temperature: PositiveFloat = 1.0
    """Logits are divided by it before the softmax."""
    unknown_entropy: float | None = None
    """For an open-set model: above this entropy, from 0 to 1, the answer is `unknown`."""
    stretch: Stretch | None = Field(None, exclude_if=lambda way: way is None)
    """Only where it is not that of `preprocessing`, which is for the deployed weights."""


class Variant(Scoring):
    """One stored set of weights."""

    sha256: str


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
    task: str
    preprocessing: Preprocessing | Framing
    architecture: Architecture | DetectorArchitecture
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
    def labels(self) -> list[str]:
        """What the deployed weights can answer, in the order of their output."""
        return self.classes

    @property
    def deployed_before(self) -> VariantName:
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


class ClassifierDescription(Description):
    task: Literal["classification"] = "classification"
    preprocessing: Preprocessing
    architecture: Architecture
    trunk_graph: str | None = Field(None, exclude_if=lambda digest: digest is None)
    """The SHA-256 of `trunk.onnx`. A folder from before 0.6.0 has none."""

    @property
    def labels(self) -> list[str]:
        is_open = self.variants[self.deployed].unknown_entropy is not None
        return [*self.classes, UNKNOWN] if is_open and UNKNOWN not in self.classes else self.classes


class DetectorDescription(Description):
    task: Literal["detection"] = "detection"
    preprocessing: Framing
    architecture: DetectorArchitecture
    class_map: ClassMap = ClassMap()
    """As the source's labels were mapped, and as any later labels will be."""


def read_description(text: str | bytes, origin: StrPath) -> Description:
    return read_by_task(text, origin, ClassifierDescription, DetectorDescription)


ONNX_START = rb"\x08.\x12\x08adaptctl"
"""The format's version, then the producer's name."""
