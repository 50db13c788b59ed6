"""Finding objects in image files with an exported model."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptctl.artifacts.description import DetectorDescription
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.frames import Frame, load_frame
from adaptctl.data.images import Picture, Vector
from adaptctl.errors import InputError
from adaptctl.hardware import map_ahead
from adaptctl.records import StrPath
from adaptctl.runtime.answers import AnswerOptions, Finding, View
from adaptctl.runtime.model_file import ModelFile, open_model_file

OUTPUTS = ("boxes", "scores", "labels", "features")
CONFIDENT = 0.5
"""The score from which a box is drawn and counted, unless the user says otherwise."""


class Found(NamedTuple):
    """The objects in one image, best first."""

    boxes_xyxy: NDArray[np.float32]
    """In the pixels of the upright original."""
    scores: NDArray[np.float32]
    labels: NDArray[np.int64]
    """Indices into the model's classes."""
    size: tuple[int, int]
    """The width and height of the upright original."""

    @classmethod
    def in_frame(
        cls,
        frame: Frame,
        boxes_xyxy: NDArray[np.float32],
        scores: NDArray[np.float32],
        labels: NDArray[np.int64],
    ) -> Found:
        limit = np.array(frame.original * 2, np.float32)
        return cls(np.minimum(boxes_xyxy / frame.box_scale, limit), scores, labels, frame.original)

    def where(self, kept: NDArray[np.bool_]) -> Found:
        return Found(self.boxes_xyxy[kept], self.scores[kept], self.labels[kept], self.size)

    def at_least(self, score: float) -> Found:
        return self.where(self.scores >= score)

    def each(self) -> Iterator[tuple[list[float], float, int]]:
        return zip(self.boxes_xyxy.tolist(), self.scores.tolist(), self.labels.tolist(), strict=True)


class OnnxDetector:
    def __init__(self, file: StrPath | ModelFile, device: str = "auto") -> None:
        path, self.session, description = open_model_file(file, device)
        if not isinstance(description, DetectorDescription):
            raise InputError(f"{path} is a classifier. Open it with OnnxClassifier.")
        self.description = description
        self.classes = description.classes

    def detect(self, paths: Iterable[StrPath]) -> Iterator[Found | UnreadableImage]:
        """For each path, in order: what is in it, or why it cannot be read."""
        results = self.with_features(map(Path, paths))
        return (result if isinstance(result, UnreadableImage) else result[0] for result in results)

    def with_features(self, pictures: Iterable[Picture]) -> Iterator[tuple[Found, Vector] | UnreadableImage]:
        def load(picture: Picture) -> Frame | UnreadableImage:
            try:
                return load_frame(picture, self.description.preprocessing)
            except UnreadableImage as error:
                return error

        def detect(frame: Frame | UnreadableImage) -> tuple[Found, Vector] | UnreadableImage:
            return frame if isinstance(frame, UnreadableImage) else self._run(frame)

        if self.session.memory:  # one image at a time on a GPU
            return map(detect, map_ahead(load, pictures))
        return map_ahead(lambda picture: detect(load(picture)), pictures)

    def detect_frame(self, frame: Frame) -> Found:
        return self._run(frame)[0]

    def _run(self, frame: Frame) -> tuple[Found, Vector]:
        boxes, scores, labels, features = self.session.run_all(OUTPUTS, frame.pixels[None])
        return Found.in_frame(frame, boxes, scores, labels), features[0]

    def view(self, result: Found, options: AnswerOptions) -> View:
        findings = [
            Finding(label=self.classes[label], score=round(score, 6), box=box)
            for box, score, label in result.at_least(options.min_score).each()
        ]
        return View(findings=findings, size=result.size)
