"""A model folder's probabilities. Apart from `validate`, which scores ONNX files without torch."""

from collections.abc import Sequence
from pathlib import Path

import torch

from adaptctl.data.files import ImageFile
from adaptctl.evaluation.metrics import Probabilities
from adaptctl.models.folder import open_model
from adaptctl.runtime.description import VariantName
from adaptctl.training.devices import choose_compute
from adaptctl.training.features import trunk_features


class FolderScorer:
    def __init__(self, model: Path, device: str) -> None:
        self._folder = open_model(model)
        # In fp32, like the exported file, so that the two score alike.
        self._compute = choose_compute(device, "fp32")
        self.description = self._folder.description
        self.settings = self._folder.settings

    def probabilities(self, files: Sequence[ImageFile], variant: VariantName) -> Probabilities:
        weights = self._folder.weights(variant)
        features = trunk_features(weights, files, self._compute, int8=False).of_every_file()
        with torch.no_grad():
            return self._folder.calibrated(variant, weights, takes_pixels=False)(features)[0].numpy()
