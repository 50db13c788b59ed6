"""All that a classifier's adaptation may see: no site labels and no file names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from adaptctl.adaptation.survey import Survey
from adaptctl.arrays import Floats
from adaptctl.methods.settings import Settings
from adaptctl.models.classifier import Classifier
from adaptctl.training.inputs import Inputs
from adaptctl.training.loop import Trainer


class Peer(NamedTuple):
    """Another source model, with the site's images as it takes them."""

    classifier: Classifier
    inputs: Inputs
    columns: list[int]
    """Where its output has each of the first model's classes."""


class Source(NamedTuple):
    features: Tensor
    """Through the source model's trunk."""
    labels: Tensor
    """From a pack that has none, the model's own answers."""
    inputs: Inputs | None
    """None where only a pack travelled."""


@dataclass(frozen=True)
class Setup:
    classifier: Classifier
    """Starts as the source model. The method changes it in place."""
    inputs: Inputs
    survey: Survey
    """The site's scenes and their neighbours, through the source model's trunk."""
    consensus: Floats
    """[scenes, classes]: what the scenes, taken together, say of their own classes."""
    peers: Sequence[Peer]
    settings: Settings
    trainer: Trainer
    source: Source | None = None
    """Only for a method that the table marks as taking it."""


@dataclass(frozen=True)
class Outcome:
    """What a method learnt beside the weights."""

    unknown_entropy: float | None = None
