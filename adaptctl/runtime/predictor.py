"""Either kind of exported model, over images and videos."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, tee
from pathlib import Path
from typing import Any

from adaptctl.data.captures import capture_of
from adaptctl.data.decoding import UnreadableImage, count_pages, read_pages
from adaptctl.data.images import Picture, Vector
from adaptctl.data.listing import list_inputs
from adaptctl.data.video import DEFAULT_EVERY, Video, is_video
from adaptctl.errors import InputError, unknown_name
from adaptctl.records import StrPath
from adaptctl.runtime.answers import Answer, Finding, View, reporting_gaps
from adaptctl.runtime.classifier import OnnxClassifier
from adaptctl.runtime.detector import OnnxDetector
from adaptctl.runtime.drift import Drift, DriftMeter
from adaptctl.runtime.model_file import ModelFile, open_model_file
from adaptctl.runtime.prediction_files import EXTRA_COLUMNS, Layout, rows_of
from adaptctl.runtime.rows import Row


@dataclass(frozen=True)
class Asked:
    """What to report of each file."""

    top_k: int = 1
    min_score: float = 0.0
    every: int | None = None
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.top_k < 1 or (self.every is not None and self.every < 1):
            raise InputError("--top-k and --every must be 1 or more.")
        for name in self.columns:
            if name not in EXTRA_COLUMNS:
                raise unknown_name("column", name, EXTRA_COLUMNS)


def open_either(file: StrPath | ModelFile, device: str = "auto") -> OnnxClassifier | OnnxDetector:
    opened = open_model_file(file, device)
    return OnnxDetector(opened) if opened.description.task == "detection" else OnnxClassifier(opened)


class Predictor:
    """What `predict` does, as a lazy stream of rows. It imports neither torch nor MLflow."""

    def __init__(
        self,
        file: StrPath | ModelFile,
        device: str = "auto",
        *,
        top_k: int = 1,
        min_score: float = 0.0,
        every: int | None = None,
        columns: Sequence[str] = (),
    ) -> None:
        self.asked = Asked(top_k, min_score, every, tuple(columns))
        opened = open_model_file(file, device)
        self.description, self.provider = opened.description, opened.session.provider
        self._model = open_either(opened)
        self._summary, self.model_id = opened.feature_summary, opened.model_id
        self._meter = DriftMeter()

    @property
    def drift(self) -> Drift:
        """Of the images that `predict` has last gone through."""
        return self._meter.reading()

    def predict(self, images: StrPath | Iterable[StrPath]) -> Iterator[Row]:
        """`images` is a folder, a list file, one image or video, or any paths."""
        if isinstance(images, str | os.PathLike):
            root, found, in_order = list_inputs(Path(images), videos=self.asked.every is not None)
            names: Iterable[str] = found if in_order else sorted(found)
        else:
            root, names = Path(), map(str, images)
        layout, self._meter = (
            Layout(self.description, self.asked.top_k, True, self.asked.columns),
            DriftMeter(),
        )
        for name, answer in reporting_gaps(self.answers(root, names)):
            self._meter.add(answer)
            yield from rows_of(name, answer, layout.columns, self.description.site_name)

    def answers(self, root: Path, names: Iterable[str]) -> Iterator[tuple[str, Answer]]:
        files = ((name, count_pages(root / name)) for name in names)
        for are_single, run in groupby(files, lambda file: file[1] == 1 and not is_video(file[0])):
            if not are_single:
                for name, pages in run:
                    yield (
                        name,
                        self._of_pages(root / name, pages) if pages > 1 else self._of_video(root / name),
                    )
                continue
            own, read = tee(name for name, _ in run)
            for name, view in zip(own, self._views(root / name for name in read), strict=True):
                yield name, self._of_image(root / name, [view])

    def _of_image(self, path: Path, views: Iterable[View | UnreadableImage]) -> Answer:
        answer = Answer(model_id=self.model_id, views=[])
        for view in views:
            if isinstance(view, UnreadableImage):
                answer["error"] = view.cause
            else:
                answer["views"].append(view)
        if answer["views"] and "captured" in self.asked.columns and (capture := capture_of(path)):
            answer["captured"] = capture.time.isoformat()
        return answer

    def _of_pages(self, path: Path, pages: int) -> Answer:
        """With `every`, the pages count as frames. Without it there is one answer a file."""
        every, faults = self.asked.every, []

        def up_to_any_damage() -> Iterator[Picture]:
            try:
                yield from read_pages(path, every or pages, self.description.preprocessing.stretch)
            except UnreadableImage as error:
                faults.append(error)

        views = list(self._views(up_to_any_damage()))
        for place, view in enumerate(views):
            if every and not isinstance(view, UnreadableImage):
                view["frame"] = place * every
        answer = self._of_image(path, [*views, *faults])
        if not every:
            answer["unread_pages"] = pages - 1
        return answer

    def _of_video(self, path: Path) -> Answer:
        """A video that breaks off keeps the frames before the break."""
        video = Video(path)
        results = list(self._views(video.frames(self.asked.every or DEFAULT_EVERY)))
        views = []
        for number, view in zip(video.numbers, results, strict=True):
            if not isinstance(view, UnreadableImage):
                view["frame"] = number
                views.append(view)
        answer = Answer(model_id=self.model_id, views=views, frame_rate=video.rate, captured=video.captured)
        if video.error or not views:
            answer["error"] = video.error or "it has no frame that can be read"
        elif video.bad_frames:
            answer["bad_frames"] = video.bad_frames
        return answer

    def _views(self, pictures: Iterable[Picture]) -> Iterator[View | UnreadableImage]:
        for result in self._model.with_features(pictures):
            yield result if isinstance(result, UnreadableImage) else self._view(*result)

    def _view(self, result: Any, features: Vector | None) -> View:
        view, classes, least = View(findings=[]), self._model.classes, self.asked.min_score
        if isinstance(self._model, OnnxDetector):
            view["size"] = result.size
            for box, score, label in result.at_least(least).each():
                view["findings"].append(Finding(label=classes[label], score=round(score, 6), box=box))
        else:
            for label in (-result).argsort(kind="stable")[: self.asked.top_k]:
                if result[label] >= least:
                    view["findings"].append(
                        Finding(label=classes[label], score=round(float(result[label]), 6))
                    )
        if self._summary and features is not None:
            view["sketch"] = self._summary.images, self._summary.sketch(features)
        return view
