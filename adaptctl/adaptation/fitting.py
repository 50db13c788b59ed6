"""What any method's run needs beside its data, and the rules that both loops keep."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from adaptctl.errors import CheckFailed

RECORDS_PER_RUN = 20


class Fitting(NamedTuple):
    device: str
    seed: int
    checkpoints: Path
    record: Callable[[Mapping[str, float], int], None]
    """Takes metrics and their step."""
    quiet: bool = False


def require_finite(what: str, value: float, step: int) -> None:
    if not math.isfinite(value):
        raise CheckFailed(
            f"{what} became {value} at step {step}, so no model was written. "
            "Lower lr and trunk_lr with --set."
        )
