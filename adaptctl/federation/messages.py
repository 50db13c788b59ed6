"""What passes between the coordinator and a node: JSON and tensors, as one safetensors blob."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol, Self

import torch
from pydantic import NonNegativeInt
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from adaptctl.artifacts.description import Architecture
from adaptctl.data.images import Preprocessing
from adaptctl.methods.alignment.settings import AlignmentSettings, FadaSettings
from adaptctl.methods.generalization.settings import TrainSettings
from adaptctl.records import Record, StoredRecord

Tensors = dict[str, Tensor]
FACTS = "facts"


class Hello(Record):
    """All that a node says of itself."""

    name: str
    classes: list[str]
    architecture: Architecture
    preprocessing: Preprocessing
    trunk: str | None
    """The digest of its pretrained trunk."""


class Round(Record):
    number: NonNegativeInt
    seed: NonNegativeInt
    sources: NonNegativeInt
    """How many the identifier that comes with it tells apart."""
    int8_features: bool
    train: TrainSettings
    alignment: AlignmentSettings
    fada: FadaSettings


class Facts(StoredRecord):
    """The coordinator sends `greet`, `train` or `stop`; a node answers `hello`, `update` or `failed`."""

    kind: Literal["greet", "hello", "train", "update", "failed", "stop"]
    hello: Hello | None = None
    round: Round | None = None
    reason: str | None = None


class Message(NamedTuple):
    facts: Facts
    tensors: Mapping[str, Tensor] = {}

    def to_bytes(self) -> bytes:
        text = torch.frombuffer(bytearray(self.facts.to_json().encode()), dtype=torch.uint8)
        return save({FACTS: text} | {name: value.contiguous() for name, value in self.tensors.items()})

    @classmethod
    def from_bytes(cls, blob: bytes, sender: str) -> Self:
        try:
            tensors = load(blob)
            text = tensors.pop(FACTS).view(torch.uint8).numpy().tobytes()
        except SafetensorError, KeyError, RuntimeError:
            tensors, text = {}, b""
        return cls(Facts.from_json(text, f"The message from {sender}"), tensors)

    def part(self, kind: str) -> Tensors:
        return {
            name.removeprefix(f"{kind}/"): value
            for name, value in self.tensors.items()
            if name.startswith(f"{kind}/")
        }

    def record(self, node: str, number: int) -> list[dict[str, Any]]:
        """A line for everything in it: the facts word for word, and each tensor's kind, shape and size."""
        text, origin = self.facts.to_json(), {"node": node, "round": number}
        lines: list[dict[str, Any]] = [
            origin
            | {"kind": self.facts.kind, "shape": [], "bytes": len(text.encode()), "content": json.loads(text)}
        ]
        for name, value in self.tensors.items():
            kind, _, rest = name.partition("/")
            lines.append(
                origin | {"kind": kind, "name": rest, "shape": list(value.shape), "bytes": value.nbytes}
            )
        return lines


def labelled_as(kind: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{kind}/{name}": value for name, value in tensors.items()}


class Nodes(Protocol):
    """The coordinator's side of a transport."""

    def gather(self, *, all_needed: bool) -> list[Hello]:
        """Wait for the nodes to be there."""

    def exchange(self, requests: Mapping[str, Message]) -> dict[str, Message]:
        """The answers, by node, of those that gave one in time."""
