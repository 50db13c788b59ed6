"""The ids of a model folder's weights, without torch."""

import hashlib
from pathlib import Path

from safetensors import safe_open

from adaptctl.models.layout import intact_weights
from adaptctl.records import digest_of
from adaptctl.runtime.description import ID_LENGTH, DetectorDescription, ModelDescription, VariantName

_hashed: dict[tuple[str, str], str] = {}
"""By the digests of the two files, since a rollout asks about one source at every site."""


def model_id(folder: Path, description: ModelDescription | DetectorDescription, variant: VariantName) -> str:
    """Of all that decides a variant's answers, in whichever folder and under whichever name it lies."""
    # Dropout acts only in training.
    network = description.architecture.model_dump(exclude={"dropout"})
    preprocessing = description.deploying(variant).preprocessing
    parts = weights_id(folder, description, variant), preprocessing.model_dump(), network
    return digest_of(*parts)[:ID_LENGTH]


def weights_id(
    folder: Path, description: ModelDescription | DetectorDescription, variant: VariantName
) -> str:
    """Of the tensors, the scoring and the classes. It is what a version 1 ONNX file states as its id."""
    key = description.variants["source"].sha256, description.variants[variant].sha256
    if key not in _hashed:
        with (
            safe_open(intact_weights(folder, description, "source"), "np") as source,
            safe_open(intact_weights(folder, description, variant), "np") as own,
        ):
            values, changed = hashlib.sha256(), set(own.keys())
            for name in sorted(source.keys()):
                values.update((own if name in changed else source).get_tensor(name).data)
        _hashed[key] = values.hexdigest()
    scoring = description.variants[variant].model_dump(exclude={"sha256", "stretch"})
    return digest_of(_hashed[key], scoring, description.classes)[:ID_LENGTH]
