"""Classifying image files with an exported model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.description import PRECISION_KEY, ClassifierDescription
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.images import Picture, Vector
from adaptctl.errors import InputError
from adaptctl.records import StrPath
from adaptctl.runtime.answers import AnswerOptions, Finding, View
from adaptctl.runtime.model_file import ModelFile, open_model_file

PROBABILITIES, FEATURES = "probabilities", "features"


@dataclass(frozen=True)
class Prediction:
    """Either `label` and `score`, or `error`."""

    label: str | None = None
    score: float | None = None
    error: str | None = None


class OnnxClassifier:
    def __init__(self, file: StrPath | ModelFile, device: str = "auto") -> None:
        path, self.session, description = open_model_file(file, device)
        if not isinstance(description, ClassifierDescription):
            raise InputError(f"{path} is a detector. Open it with OnnxDetector.")
        self.description = description
        self.classes = self.description.labels
        # int8 products scale their input by its range, so in a batch images would affect each other.
        is_int8 = self.session.metadata.get(PRECISION_KEY) == "int8" or description.architecture.is_quantised
        self._batch_size = 1 if is_int8 else None

    def probabilities(self, paths: Iterable[StrPath]) -> Iterator[Vector | UnreadableImage]:
        """For each path, in order: one probability for each of `classes`, or why it cannot be read."""
        return self.session.run_files(
            [PROBABILITIES], map(Path, paths), self.description.preprocessing, self._batch_size
        )

    def with_features(self, pictures: Iterable[Picture]) -> Iterator[tuple[Vector, Vector] | UnreadableImage]:
        count, preprocessing = len(self.classes), self.description.preprocessing
        for both in self.session.run_files(
            [PROBABILITIES, FEATURES], pictures, preprocessing, self._batch_size
        ):
            yield both if isinstance(both, UnreadableImage) else (both[:count], both[count:])

    def view(self, result: Vector, options: AnswerOptions) -> View:
        best = (-result).argsort(kind="stable")[: options.top_k]
        return View(
            findings=[
                Finding(label=self.classes[label], score=round(float(result[label]), 6))
                for label in best
                if result[label] >= options.min_score
            ]
        )

    def predict(self, paths: Iterable[StrPath]) -> Iterator[Prediction]:
        for result in self.probabilities(paths):
            if isinstance(result, UnreadableImage):
                yield Prediction(error=result.cause)
            else:
                yield Prediction(self.classes[result.argmax()], round(float(result.max()), 6))
