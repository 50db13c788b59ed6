"""The two tasks, and which of them a model, a profile or a data set is for."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from adaptctl.artifacts.description import Description
from adaptctl.artifacts.layout import read_model_description
from adaptctl.errors import InputError
from adaptctl.records import StrPath
from adaptctl.tasks.classification.task import Classification
from adaptctl.tasks.detection.task import Detection
from adaptctl.tasks.interface import Task

if TYPE_CHECKING:
    from adaptctl.artifacts.folder import AnyFolder
    from adaptctl.data.labelled import LabelledData
    from adaptctl.settings.profiles import Overrides

CLASSIFICATION, DETECTION = Classification(), Detection()
TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFICATION, DETECTION)}
log = logging.getLogger(__name__)


def task_of(description: Description) -> Task:
    return TASKS[description.task]


def task_of_data(data: LabelledData, profile: StrPath | None = None) -> Task:
    """A profile may say which task it is for, which then holds whatever the data looks like."""
    return _stated_by(profile) or TASKS[data.task]


def task_of_architecture(arch: str | None) -> Task:
    return DETECTION if arch and "fasterrcnn" in arch else CLASSIFICATION


def open_model(path: Path) -> AnyFolder:
    """A model folder, or a classifier's ONNX file."""
    if path.is_file():
        from adaptctl.tasks.classification.onnx_files import open_onnx_file

        return open_onnx_file(path)
    description = read_model_description(path)
    return task_of(description).open_folder(path, description)


def note_idle_settings(profile: StrPath | None, overrides: Overrides | None) -> None:
    """For a command that has no settings: still refuse bad ones, and say that good ones do nothing."""
    if not (profile or overrides):
        return
    errors = {}
    for task in TASKS.values():
        try:
            task.settings.load(profile, overrides)
        except InputError as error:
            errors[task] = error
    if len(errors) == len(TASKS):
        raise errors[_stated_by(profile) or CLASSIFICATION]
    log.info("--profile and --set do not affect this command.")


def _stated_by(profile: StrPath | None) -> Task | None:
    from adaptctl.settings.profiles import stated_task

    return TASKS.get(str(stated_task(profile)))
