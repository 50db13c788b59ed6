"""The methods for detectors, by the name that users type."""

from collections.abc import Callable
from typing import NamedTuple

from adaptctl.methods.detection.mean_teacher import mean_teacher
from adaptctl.methods.detection.task import Adapted, DetectorTask
from adaptctl.methods.detection.tdd import tdd


class DetectorMethod(NamedTuple):
    run: Callable[[DetectorTask], Adapted]
    needs_source: bool


DETECTOR_METHODS = {
    "tdd": DetectorMethod(tdd, True),
    "mean-teacher": DetectorMethod(mean_teacher, False),
}
