"""The source-free methods' own settings."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from adaptctl.records import Record


class ShotSettings(Record):
    pseudo_label_weight: NonNegativeFloat = 0.3
    """The paper's beta."""
    diversity_weight: NonNegativeFloat = 1.0
    """Of the term that asks for equal class shares."""
    min_cluster: NonNegativeInt = 0
    """A class has a centroid only while more images than this carry its label."""


class AadSettings(Record):
    neighbours: PositiveInt = 3
    decay: NonNegativeFloat = 2.0
    """How fast the dispersing term fades; the paper's beta."""
