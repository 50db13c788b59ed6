"""How far a federation has come. The coordinator saves it after each round, and resumes from it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from adaptctl.federation.messages import Tensors, labelled_as
from adaptctl.training.checkpoints import read_checkpoint, write_checkpoint


@dataclass
class Progress:
    names: list[str]
    classes: list[str]
    sent: list[dict[str, Any]]
    """The record of all that came from the nodes."""
    attention: list[dict[str, float]] = field(default_factory=list)
    """For each finished round, the weight of each source that answered."""
    gains: dict[str, float] = field(default_factory=dict)
    tensors: dict[str, Tensors] = field(default_factory=dict)
    """`weights` are the site's model, and `source` is the plain average of the first round."""

    def bytes_per_round(self) -> list[int]:
        sizes = [0] * (len(self.attention) + 1)
        for line in self.sent:
            sizes[line["round"]] += line["bytes"]
        return sizes[1:]

    def save(self, file: Path) -> None:
        facts = {name: value for name, value in vars(self).items() if name != "tensors"}
        flat = {
            name: one for kind, part in self.tensors.items() for name, one in labelled_as(kind, part).items()
        }
        write_checkpoint(file, facts, flat)

    @classmethod
    def load(cls, file: Path) -> Self:
        facts, tensors = read_checkpoint(file)
        return cls(**facts, tensors=tensors)
