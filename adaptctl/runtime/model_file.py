"""An exported file, opened."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from adaptctl.artifacts.description import (
    DRIFT_KEY,
    ID_KEY,
    ONNX_METADATA_KEY,
    Description,
    read_description,
)
from adaptctl.artifacts.feature_summary import FeatureSummary
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.images import Picture, Vector
from adaptctl.errors import InputError
from adaptctl.records import StrPath
from adaptctl.runtime.answers import AnswerOptions, View
from adaptctl.runtime.providers import SESSION_ERRORS
from adaptctl.runtime.session import ImageSession


class ModelFile(NamedTuple):
    path: Path
    session: ImageSession
    description: Description

    @property
    def model_id(self) -> str:
        return self.session.metadata[ID_KEY]

    @property
    def feature_summary(self) -> FeatureSummary | None:
        text = self.session.metadata.get(DRIFT_KEY)
        return FeatureSummary.from_json(text, self.path) if text else None


class Runner(Protocol):
    """An exported model of either task."""

    @property
    def description(self) -> Description: ...

    def __init__(self, file: StrPath | ModelFile, device: str = "auto") -> None: ...

    def with_features(
        self, pictures: Iterable[Picture]
    ) -> Iterator[tuple[Any, Vector] | UnreadableImage]: ...

    def view(self, result: Any, options: AnswerOptions) -> View:
        """Of the first part of what `with_features` yields."""


def open_model_file(file: StrPath | ModelFile, device: str, threads: int = 1) -> ModelFile:
    if isinstance(file, ModelFile):
        return file
    file = Path(file)
    if not file.is_file():
        cause = "is a folder" if file.is_dir() else "does not exist"
        raise InputError(f"{file} {cause}. Give an ONNX file made by `adaptctl export`.")
    try:
        session = ImageSession(file, device, threads)
    except SESSION_ERRORS as error:
        raise InputError(f"{file} cannot be loaded ({error}). Copy or export it again.") from error
    if not {ONNX_METADATA_KEY, ID_KEY} <= session.metadata.keys():
        raise InputError(
            f"{file} does not describe itself. Give an ONNX file made by `adaptctl export`. "
            "Someone else's classifier goes through `adaptctl import` first."
        )
    return ModelFile(file, session, read_description(session.metadata[ONNX_METADATA_KEY], file))
