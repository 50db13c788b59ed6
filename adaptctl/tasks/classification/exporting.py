"""A classifier's ONNX file: its trunk's graph, with the deployed head put after it. No torch is needed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from adaptctl.arrays import Floats
from adaptctl.artifacts.drift_references import Reference
from adaptctl.data.files import ImageFile
from adaptctl.data.images import load_pixels
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.image_sets import FileSet
from adaptctl.errors import CheckFailed, InputError
from adaptctl.export.agreement import label_agreement
from adaptctl.export.heads import add_head
from adaptctl.export.reduced import in_fp16, int8_graphs, with_norms_folded
from adaptctl.export.traced import with_graph
from adaptctl.export.trunks import trunk_graph
from adaptctl.export.verify import largest_difference
from adaptctl.runtime.classifier import OnnxClassifier
from adaptctl.tasks.classification.drift import reference_of
from adaptctl.tasks.classification.folder import ClassifierFolder
from adaptctl.tasks.classification.onnx_files import CARRIED_KEY, carried_by, carried_model
from adaptctl.tasks.exporting import Exporter


class ClassifierExporter(Exporter):
    agreement = staticmethod(label_agreement)

    def __init__(self, folder: ClassifierFolder, device: str) -> None:
        self._folder, self._device = folder, device
        self._weights = with_graph(folder.weights())
        self._features: dict[Path, Floats] = {}

    def graph(self) -> onnx.ModelProto:
        return self._with_head(trunk_graph(self._weights))

    def verify(self, file: Path, images: Sequence[Path]) -> float:
        exported = OnnxClassifier(file, "cpu")
        difference, features = largest_difference(self._weights, self._folder.scoring, exported, images)
        self._features = dict(zip(images, features, strict=True))
        return difference

    def reduced(
        self, graph: onnx.ModelProto, precision: str, images: Sequence[Path]
    ) -> Iterator[onnx.ModelProto]:
        halves = any(values.dtype == np.float16 for values in self._weights.trunk_tensors.values())
        if own := "int8" if self._weights.architecture.is_quantised else "fp16" if halves else None:
            if own != precision:
                raise InputError(f"The model's trunk is in {own} already. Leave out --{precision}.")
            return iter([graph])
        trunk = with_norms_folded(trunk_graph(self._weights))
        if precision == "fp16":
            return iter([self._with_head(in_fp16(trunk))])
        pixels = (load_pixels(path, self._weights.preprocessing) for path in images)
        return map(self._with_head, int8_graphs(trunk, pixels))

    def reference(self) -> Reference | None:
        return reference_of(self._folder, self._device, self._exact_features)

    def carried(
        self, graph: onnx.ModelProto, reference: Reference | None, rounding: Floats | None
    ) -> dict[str, str]:
        return {CARRIED_KEY: carried_by(graph, self._folder, reference, rounding).to_json()}

    def check_whole(self, graph: onnx.ModelProto, file: Path) -> None:
        try:
            carried_model(graph, file)
        except InputError as error:
            raise CheckFailed(
                "The ONNX graph does not hold the model's weights, so no file was written."
            ) from error

    def _with_head(self, trunk: onnx.ModelProto) -> onnx.ModelProto:
        return add_head(trunk, self._weights, self._folder.scoring)

    def _exact_features(self, files: list[ImageFile]) -> Floats:
        if all(file.path in self._features for file in files):
            return np.stack([self._features[file.path] for file in files])
        return FileSet(files).features(self._weights, Engine())
