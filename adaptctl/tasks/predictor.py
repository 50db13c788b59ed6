"""Either kind of exported model, as a stream of rows."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from adaptctl.data.listing import list_inputs
from adaptctl.records import StrPath
from adaptctl.runtime.answerer import Answerer
from adaptctl.runtime.answers import AnswerOptions, reporting_gaps
from adaptctl.runtime.drift import Drift, DriftMeter
from adaptctl.runtime.model_file import ModelFile, open_model_file
from adaptctl.runtime.prediction_files import rows_of
from adaptctl.runtime.rows import Row
from adaptctl.tasks.table import task_of


class Predictor(Answerer):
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
        options = AnswerOptions(top_k, min_score, every, tuple(columns))
        opened = open_model_file(file, device)
        self.task = task_of(opened.description)
        super().__init__(opened, self.task.runner, options)
        self._meter = DriftMeter()

    @property
    def drift(self) -> Drift:
        """Of the images that `predict` has last gone through."""
        return self._meter.reading()

    def predict(self, images: StrPath | Iterable[StrPath]) -> Iterator[Row]:
        """`images` is a folder, a list file, one image or video, or any paths."""
        if isinstance(images, str | os.PathLike):
            root, found, in_order = list_inputs(Path(images), videos=self.options.every is not None)
            names: Iterable[str] = found if in_order else sorted(found)
        else:
            root, names = Path(), map(str, images)
        layout, self._meter = (
            self.task.layout(self.description, self.options.top_k, True, self.options.columns),
            DriftMeter(),
        )
        for name, answer in reporting_gaps(self.answers(root, names)):
            self._meter.add(answer)
            yield from rows_of(name, answer, layout.columns, self.description.site_name)
