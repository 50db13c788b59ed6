"""The methods for detectors, by the name that users type."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from adaptctl.methods.detection.interface import Adapted, DetectorSetup
from adaptctl.methods.detection.mean_teacher import mean_teacher
from adaptctl.methods.detection.tdd import tdd


class DetectorMethod(NamedTuple):
    run: Callable[[DetectorSetup], Adapted]
    needs_source: bool
    values: Mapping[str, object]
    """Settings that make the method what it is. They beat the profile; only `--set` beats them."""


DETECTOR_METHODS = {
    "tdd": DetectorMethod(tdd, True, {}),
    # Without the source's background to learn from, false alarms grow unless more of them are taught as such.
    "mean-teacher": DetectorMethod(mean_teacher, False, {"doubt": 0.55}),
}
