"""A model folder's answers. Apart from `validate`, which scores ONNX files without torch."""

from collections.abc import Sequence
from pathlib import Path

import torch

from adaptctl.data.files import ImageFile
from adaptctl.evaluation.metrics import Probabilities
from adaptctl.models.folder import DetectorFolder, ModelFolder, open_any_model
from adaptctl.runtime.description import VariantName
from adaptctl.runtime.detector import Found
from adaptctl.training.devices import choose_compute
from adaptctl.training.features import trunk_features


class FolderScorer:
    def __init__(self, folder: ModelFolder, device: str) -> None:
        self._folder = folder
        # In fp32, like the exported file, so that the two score alike.
        self._compute = choose_compute(device, "fp32")
        self.description = folder.description
        self.settings = folder.settings

    def probabilities(self, files: Sequence[ImageFile], variant: VariantName) -> Probabilities:
        weights = self._folder.weights(variant)
        features = trunk_features(weights, files, self._compute, int8=False).of_every_file()
        with torch.no_grad():
            return weights.calibrated(self.description.variants[variant], takes_pixels=False)(features)[
                0
            ].numpy()


class FolderDetector:
    def __init__(self, folder: DetectorFolder, device: str) -> None:
        self._folder = folder
        self._device = choose_compute(device, "fp32").device
        self.description = folder.description
        self.settings = folder.settings

    def detect(self, paths: Sequence[Path], variant: VariantName) -> list[Found]:
        from adaptctl.models.detecting import TorchDetector  # torchvision is slow to import

        return TorchDetector(self._folder.weights(variant), self._device).detect(paths)


def open_folder(model: Path, device: str) -> FolderScorer | FolderDetector:
    folder = open_any_model(model)
    return FolderScorer(folder, device) if isinstance(folder, ModelFolder) else FolderDetector(folder, device)
