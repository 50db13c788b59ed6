"""The ids of a model's weights."""

from pathlib import Path
from typing import NamedTuple

from safetensors.numpy import load_file

from adaptctl.artifacts.description import ID_LENGTH, Description, VariantName
from adaptctl.artifacts.layout import intact_weights
from adaptctl.artifacts.weights import Arrays, values_digest
from adaptctl.records import digest_of

_hashed: dict[tuple[str, str], str] = {}
"""By the digests of the two files, since a rollout asks about one source at every site."""


class Ids(NamedTuple):
    model: str
    """Of all that decides a variant's answers, in whichever folder and under whichever name it lies."""
    weights: str
    """Of the tensors, the scoring and the classes. It is what a version 1 ONNX file states as its id."""

    @classmethod
    def of(cls, values: str, description: Description, variant: VariantName) -> Ids:
        """`values` is the digest of the variant's tensors."""
        scoring = description.variants[variant].model_dump(exclude={"sha256", "stretch"})
        weights = digest_of(values, scoring, description.classes)[:ID_LENGTH]
        network = description.architecture.model_dump(exclude={"dropout"})  # it acts only in training
        preprocessing = description.deploying(variant).preprocessing.model_dump()
        return cls(digest_of(weights, preprocessing, network)[:ID_LENGTH], weights)


def read_tensors(folder: Path, description: Description, variant: VariantName) -> Arrays:
    return load_file(intact_weights(folder, description, variant))


def stored_ids(
    folder: Path, description: Description, variant: VariantName, tensors: Arrays | None = None
) -> Ids:
    """`tensors` are the variant's, where they have been read already."""
    key = description.variants["source"].sha256, description.variants[variant].sha256
    if key not in _hashed:
        if tensors is None:
            tensors = read_tensors(folder, description, "source")
            tensors |= {} if variant == "source" else read_tensors(folder, description, variant)
        _hashed[key] = values_digest(tensors)
    return Ids.of(_hashed[key], description, variant)
