"""Whether a metric has fallen by more than its noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from scipy.special import stdtrit

from adaptctl.gates.files import Benchmark, Metric, Values

FALSE_ALARMS = 0.002
"""The chance that noise alone fails one metric."""
LOWER_IS_BETTER = ("parity", "latency")
# Another CPU rounds and times differently, which no seed shows.
LEAST_SCORE_TOLERANCE = 0.01
LEAST_PARITY_TOLERANCE = 1e-3
LEAST_LATENCY_SHARE = 0.3


@dataclass(frozen=True)
class Check:
    benchmark: str
    metric: str
    passed: bool
    value: float | None
    baseline: float | None
    tolerance: float | None
    runs: int
    problem: str | None


def tolerance(metric: Metric, recorded: Sequence[float]) -> float:
    """The one-sided prediction bound for the difference of two means of as many runs."""
    least = {"parity": LEAST_PARITY_TOLERANCE, "latency": LEAST_LATENCY_SHARE * fmean(recorded)}
    count = len(recorded)
    noise = stdtrit(count - 1, 1 - FALSE_ALARMS) * stdev(recorded) * math.sqrt(2 / count) if count > 1 else 0
    return max(float(noise), least.get(metric, LEAST_SCORE_TOLERANCE))


def check_all(
    name: str, benchmark: Benchmark, measured: Values, recorded: Values, cause: str | None
) -> list[Check]:
    """`cause` is why the run ended early, if it did."""
    checks = []
    problem: str | None
    for metric in benchmark.metrics or (recorded | measured):
        values, before = measured.get(metric, []), recorded.get(metric, [])
        value = fmean(values) if values and not cause and all(map(math.isfinite, values)) else None
        baseline = fmean(before) if before else None
        allowed = benchmark.tolerances.get(metric, tolerance(metric, before)) if before else None
        if value is None:
            problem = cause or (
                "It is not a finite number." if values else "This benchmark does not yield it."
            )
        elif baseline is None or allowed is None:
            problem = "The baseline lacks it. Record one with --record."
        else:
            fall = value - baseline if metric in LOWER_IS_BETTER else baseline - value
            problem = f"It is worse by {fall:.4g}, and {allowed:.4g} is allowed." if fall > allowed else None
        checks.append(Check(name, metric, problem is None, value, baseline, allowed, len(values), problem))
    return checks or [Check(name, "run", False, None, None, None, 0, cause)]
