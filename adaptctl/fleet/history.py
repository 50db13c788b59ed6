"""A site's history: models and events that are only added to. The last event names the deployed model."""

from typing import Annotated, Literal, Self

from pydantic import Field

from adaptctl.artifacts.description import Description, Stage, VariantName, VerdictName
from adaptctl.fleet.layout import SitePlace
from adaptctl.records import Record, StoredRecord, digest_of, file_digest

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Hold = Literal["pinned", "rejected"]
"""`pinned`: no rollout replaces the model. `rejected`: no candidate does, until the user accepts one."""
Origin = Literal["source", "adapted", "user"]


class Model(Record):
    """An ONNX file that has been deployed."""

    model_id: str
    sha256: Digest
    precision: str | None
    """None for a file that adaptctl did not export, or that is damaged."""
    weights: str | None
    """The id of its weights in fp32, where they are known."""


class KeptWeights(Record):
    """A model folder's files, from which weights can be compared with a candidate or exported again."""

    variant: VariantName
    origin: Origin
    files: dict[FileName, Digest]


class Event(Record):
    kind: Literal["adapted", "decided", "deployed", "found", "exported"]
    """`found` is a file that the user put in place, and `exported` the same weights in another precision."""
    date: str
    verdict: VerdictName
    """On the latest candidate."""
    reasons: list[str]
    in_use: Digest | None = None
    """The model that the site has from then on."""
    hold: Hold | None = None
    variants: dict[VariantName, str] = Field(default_factory=dict)
    """For `adapted`: the id of each set of weights in the folder."""
    stage: str | None = None
    """Which step of the folder's lineage this is."""
    run_id: str | None = None


class LastRollout(Record):
    """The one part that is replaced."""

    action: Literal["adapted", "exported", "unchanged", "failed", "gone"] = "unchanged"
    precision: str = "fp32"
    images: int | None = None
    in_use: Digest | None = None
    failure: str | None = None


class History(StoredRecord):
    models: list[Model] = Field(default_factory=list)
    weights: dict[str, KeptWeights] = Field(default_factory=dict)
    events: list[Event] = Field(default_factory=list)
    last_rollout: LastRollout = LastRollout()

    @classmethod
    def at(cls, place: SitePlace) -> Self | None:
        """Right at every moment of a deployment, also after a kill. None for a site of version 1."""
        try:
            upcoming = cls.read(place.next_history)
            if upcoming.events[-1].in_use == file_digest(place.onnx):
                return upcoming
        except FileNotFoundError:
            pass
        return cls.read(place.history) if place.history.is_file() else None

    def model(self, sha256: str | None) -> Model | None:
        return next((model for model in self.models if model.sha256 == sha256), None)

    @property
    def deployed(self) -> Model | None:
        return self.model(self.events[-1].in_use) if self.events else None

    @property
    def previous(self) -> Model | None:
        others = (one.in_use for one in reversed(self.events) if one.in_use != self.events[-1].in_use)
        return self.model(next(others, None))

    @property
    def hold(self) -> Hold | None:
        return self.events[-1].hold if self.events else None

    @property
    def variants(self) -> dict[VariantName, str]:
        """Of the latest adaptation."""
        return next((event.variants for event in reversed(self.events) if event.variants), {})

    @property
    def deployed_variant(self) -> VariantName | None:
        """What the deployed model is to the latest adaptation."""
        if self.deployed is None:
            return None
        order: tuple[VariantName, ...] = ("current", "source", "candidate")
        order = order[::-1] if self.events[-1].verdict == "accept" else order
        weights = self.deployed.weights
        return next((name for name in order if weights and self.variants.get(name) == weights), "current")

    def origin_of(self, model: Model) -> Origin:
        return self.weights[model.weights].origin if model.weights in self.weights else "user"

    def unrecorded(self, description: Description) -> list[tuple[str, Stage]]:
        """The folder's latest adaptation and the decisions on it, as far as no event is theirs yet."""
        lineage, weights = description.lineage, description.model_dump(include={"variants"})
        start = max((place for place, stage in enumerate(lineage) if stage.site_name), default=len(lineage))
        # An earlier adaptation may have had the same weights, in the same second.
        since = max((place for place, event in enumerate(self.events) if event.variants), default=0)
        recorded = {event.stage for event in self.events[since:]}
        keyed = (
            (digest_of(weights, place, stage.created, stage.run_id, stage.verdict)[:16], stage)
            for place, stage in enumerate(lineage)
            if place == start or (place > start and stage.stage == "decide")
        )
        return [(key, stage) for key, stage in keyed if key not in recorded]
