"""An exported model's answers for images, pages and videos."""

from collections.abc import Iterable, Iterator
from itertools import groupby, tee
from pathlib import Path
from typing import Any

from adaptctl.data.captures import capture_of
from adaptctl.data.decoding import UnreadableImage, count_pages, read_pages
from adaptctl.data.images import Picture, Vector
from adaptctl.data.video import DEFAULT_EVERY, Video, is_video
from adaptctl.runtime.answers import Answer, AnswerOptions, View
from adaptctl.runtime.model_file import ModelFile, Runner


class Answerer:
    def __init__(self, file: ModelFile, runner: type[Runner], options: AnswerOptions) -> None:
        self.options, self.description, self.provider = options, file.description, file.session.provider
        self._model, self._summary, self.model_id = runner(file), file.feature_summary, file.model_id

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
        if answer["views"] and "captured" in self.options.columns and (capture := capture_of(path)):
            answer["captured"] = capture.time.isoformat()
        return answer

    def _of_pages(self, path: Path, pages: int) -> Answer:
        """With `every`, the pages count as frames. Without it there is one answer a file."""
        every, faults = self.options.every, []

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
        results = list(self._views(video.frames(self.options.every or DEFAULT_EVERY)))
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

    def _view(self, result: Any, features: Vector) -> View:
        view = self._model.view(result, self.options)
        if self._summary:
            view["sketch"] = self._summary.images, self._summary.sketch(features)
            if self._summary.centre_error:
                view["centre_error"] = self._summary.centre_error
        return view
