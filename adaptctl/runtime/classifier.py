"""Classifying image files with an exported model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from onnxruntime.capi import onnxruntime_pybind11_state as status

from adaptctl.data.images import UnreadableImage, Vector
from adaptctl.errors import InputError
from adaptctl.records import StrPath
from adaptctl.runtime.description import ONNX_METADATA_KEY, ModelDescription
from adaptctl.runtime.session import ImageSession

PROBABILITIES, FEATURES = "probabilities", "features"


@dataclass(frozen=True)
class Prediction:
    """Either `label` and `score`, or `error`."""

    label: str | None = None
    score: float | None = None
    error: str | None = None


class OnnxClassifier:
    def __init__(self, file: StrPath, device: str = "auto") -> None:
        file = Path(file)
        if not file.is_file():
            cause = "is a folder" if file.is_dir() else "does not exist"
            raise InputError(f"{file} {cause}. Give an ONNX file made by `adaptctl export`.")
        try:
            self.session = ImageSession(file, device)
        except (status.InvalidProtobuf, status.InvalidGraph, status.InvalidArgument, status.Fail) as error:
            raise InputError(f"{file} cannot be loaded ({error}). Copy or export it again.") from error
        if ONNX_METADATA_KEY not in self.session.metadata:
            raise InputError(f"{file} does not describe itself. Give an ONNX file made by `adaptctl export`.")
        self.description = ModelDescription.from_json(self.session.metadata[ONNX_METADATA_KEY], file)
        self.classes = self.description.labels

    def probabilities(self, paths: Iterable[StrPath]) -> Iterator[Vector | UnreadableImage]:
        """For each path, in order: one probability for each of `classes`, or why it cannot be read."""
        return self.session.run_files(PROBABILITIES, map(Path, paths), self.description.preprocessing)

    def predict(self, paths: Iterable[StrPath]) -> Iterator[Prediction]:
        for result in self.probabilities(paths):
            if isinstance(result, UnreadableImage):
                yield Prediction(error=result.cause)
            else:
                yield Prediction(self.classes[result.argmax()], round(float(result.max()), 6))
