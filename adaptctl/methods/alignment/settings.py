"""The aligning methods' own settings."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from adaptctl.records import Record


class AlignmentSettings(Record):
    space: Literal["probabilities", "embeddings"] = "probabilities"
    """What gets aligned."""
    weight: NonNegativeFloat = 1.0
    """Of the term that `dann`, `mmd`, `coral` and `drcn` add to the source's cross-entropy."""
    least_accuracy: Annotated[float, Field(ge=0, lt=1)] = 0.6
    """The site's encoder learns from the identifier only while that is right more often than this."""
    anchor: NonNegativeFloat = 0.5
    """Of the term that keeps the model's answers for the source's features."""
    site_mix: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The source is sampled with equal classes at 0, and with the site's predicted mix at 1."""


class FadaSettings(Record):
    rounds: PositiveInt = 8
    local_steps: PositiveInt = 10
    """A source's, in each round after the first."""
    site_steps: PositiveInt = 50
    neck_lr: PositiveFloat = 3e-5
    """For a linear neck, at the sources and at the site."""
    attention: bool = True
    adversarial: Literal["joint", "pairwise", "off"] = "joint"
    disentangle: bool = True
    shared_features: Annotated[int, Field(ge=2)] = 256
    """Of so many of its images, always the same, a source sends the features."""
    patience_seconds: PositiveFloat = 300.0
    """After a round's first answer, the others have this long, or as long again if that is more."""
    wait_seconds: PositiveFloat = 600.0
    """How long the coordinator waits for its nodes, and a node for its coordinator."""
