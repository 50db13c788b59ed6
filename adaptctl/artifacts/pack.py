"""The feature pack: what a model's trunk made of the source images, without the images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from adaptctl.arrays import Floats, Indices
from adaptctl.artifacts.weights import Weights
from adaptctl.errors import InputError
from adaptctl.records import StoredRecord

METADATA_KEY = "adaptctl"
PACK_START = rb".*feature-pack"


class PackHeader(StoredRecord):
    kind: Literal["feature-pack"] = "feature-pack"
    model: str
    """The digest of the weights and preprocessing that made it."""


@dataclass(frozen=True)
class Pack:
    features: Floats
    """[images, width], in the order of the images' hashes, which says nothing of their names or classes."""
    labels: Indices | None
    """Indices into the model's classes."""

    def write(self, file: Path, model: Weights) -> None:
        tensors = {name: value for name, value in vars(self).items() if value is not None}
        file.write_bytes(save(tensors, {METADATA_KEY: PackHeader(model=model.digest).to_json()}))

    @classmethod
    def read(cls, file: Path, model: Weights) -> Self:
        again = "Copy it again, or make it anew with `adaptctl features`."
        if not file.is_file():
            raise InputError(f"--features {file} is not a file. Give a pack made by `adaptctl features`.")
        try:
            with safe_open(file, "np") as stored:
                metadata = stored.metadata() or {}
                tensors = {name: stored.get_tensor(name) for name in list(stored.keys())}
        except SafetensorError as error:
            raise InputError(f"{file} is truncated, or no feature pack ({error}). {again}") from error
        if METADATA_KEY not in metadata:
            raise InputError(f"{file} is no feature pack. Give one made by `adaptctl features`.")
        if PackHeader.from_json(metadata[METADATA_KEY], file).model != model.digest:
            raise InputError(f"{file} was made by another model. Run `adaptctl features` with this one.")
        pack = cls(tensors.get("features", np.zeros(0)).astype(np.float32), tensors.get("labels"))
        if not pack._fits(model):
            raise InputError(f"{file} is damaged. {again}")
        return pack

    def _fits(self, model: Weights) -> bool:
        features, labels = self.features, self.labels
        if features.shape[1:] != (model.architecture.feature_width,) or len(features) < 2:
            return False
        labels_fit = labels is None or (
            (labels.dtype, labels.shape) == (np.dtype(np.int64), features.shape[:1])
            and bool(labels.min() >= 0 and labels.max() < model.classes)
        )
        return labels_fit and bool(np.isfinite(features).all())
