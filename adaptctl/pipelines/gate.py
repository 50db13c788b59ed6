"""Fail where a benchmark has fallen below its recorded baseline."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from adaptctl.errors import InputError, unknown_name
from adaptctl.gates import reports as gate_reports
from adaptctl.gates.checks import LOWER_IS_BETTER, Check, check_all
from adaptctl.gates.files import Baseline, Metric, Recorded, Values, read_gate
from adaptctl.gates.latency import relative_latencies
from adaptctl.gates.runs import BenchmarkRuns
from adaptctl.outputs import Output, replacing
from adaptctl.pipelines.adapt import adapt
from adaptctl.pipelines.export_onnx import export_onnx
from adaptctl.pipelines.train import train
from adaptctl.pipelines.validate import validate
from adaptctl.records import StrPath, flatten
from adaptctl.settings.profiles import for_adaptation
from adaptctl.settings.search import check_seed
from adaptctl.tracking.run import metric_name, tracked, within

HEADLINES: tuple[Metric, ...] = ("accuracy", "ap50")
NOISY = 0.03
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GateResult:
    passed: bool
    recorded: bool
    baseline: Path
    checks: list[Check]
    run_id: str | None


def gate(
    file: StrPath = "gate.yaml",
    *,
    record: bool = False,
    baseline: StrPath | None = None,
    only: Sequence[str] = (),
    junit: StrPath | None = None,
    markdown: StrPath | None = None,
    seed: int = 0,
    device: str = "auto",
) -> GateResult:
    """Check each benchmark or, with `record`, make it the baseline. A failure is returned, not raised."""
    file = Path(file)
    plan = read_gate(file)
    check_seed(seed)
    check_seed(seed + max(plan.seeds, plan.baseline_seeds))
    stored = Path(baseline) if baseline else file.with_suffix(".baseline.json")
    forms = (
        (junit, gate_reports.JUNIT_START, gate_reports.as_junit),
        (markdown, gate_reports.MARKDOWN_START, gate_reports.as_markdown),
    )
    reports = [
        (Output(Path(path), True, [file, stored], start=start), render)
        for path, start, render in forms
        if path
    ]
    if not (record or stored.exists()):
        raise InputError(
            f"{stored} does not exist. Record it with `adaptctl gate {file} --record`, and commit it."
        )
    known = Baseline.read(stored).benchmarks if stored.exists() else {}
    for name in only:
        if name not in plan.benchmarks:
            raise unknown_name("benchmark", name, plan.benchmarks)
    chosen = {name: BenchmarkRuns(plan.benchmarks[name], file.parent) for name in only or plan.benchmarks}
    fingerprints = {name: runs.fingerprint() for name, runs in chosen.items()}
    for name in () if record else chosen.keys() & known.keys():
        if known[name].fingerprint != fingerprints[name]:
            raise InputError(
                f"The images or labels of '{name}' are not those on which {stored} was recorded: their "
                "fingerprint differs. Restore them, or record a new baseline with --record."
            )

    checks: list[Check] = []
    measure = partial(_measure, device=device)
    with tracked("gate", file.stem) as run, within(run.id):
        for name, runs in chosen.items():
            benchmark, seeds = plan.benchmarks[name], range(seed, seed + max(plan.seeds, plan.baseline_seeds))
            runs.run(seeds[: plan.baseline_seeds if record else plan.seeds], measure)
            before = runs.values if record else known[name].values if name in known else {}
            first = check_all(name, benchmark, runs.values, before, runs.cause)
            if not record and any(map(_may_be_noise, first)):
                log.info("%s has fallen. Running the remaining seeds, to tell that from noise.", name)
                runs.run(seeds[plan.seeds :], measure)
            checks += check_all(name, benchmark, runs.values, before, runs.cause)
        passed = all(one.passed for one in checks)
        run.tags(verdict="pass" if passed else "fail")
        run.metrics(
            {
                f"{metric_name(list(chosen).index(one.benchmark), one.benchmark)}/{one.metric}": one.value
                for one in checks
                if one.value is not None
            }
        )
        if record and passed:
            fresh = {
                name: Recorded(fingerprint=fingerprints[name], values=one.values)
                for name, one in chosen.items()
            }
            with replacing(stored) as draft:
                Baseline(
                    benchmarks={name: one for name, one in (known | fresh).items() if name in plan.benchmarks}
                ).write(draft, indent=1)
            _warn_if_noisy(checks)
        for output, render in reports:
            output.write_text(render(checks))
        return GateResult(passed, record and passed, stored, checks, run.id)


def _may_be_noise(check: Check) -> bool:
    return (
        not check.passed and check.metric not in LOWER_IS_BETTER and None not in (check.value, check.baseline)
    )


def _warn_if_noisy(checks: Sequence[Check]) -> None:
    for one in checks:
        if one.metric not in LOWER_IS_BETTER and (one.tolerance or 0) > NOISY:
            log.warning(
                "%s, %s: seeds differ so much that a fall of %.1f points would pass. Raise baseline_seeds.",
                *(one.benchmark, one.metric, 100 * (one.tolerance or 0)),
            )


def _measure(runs: BenchmarkRuns, seed: int, scratch: Path, device: str) -> Values:
    """Through the same stages that a user runs."""
    given, model = runs.benchmark, runs.model
    settings = dict(flatten(given.set))
    if model is None:
        model = train(
            runs.source,
            scratch / "source",
            algorithm=given.algorithm,
            profile=runs.profile,
            settings=settings,
            seed=seed,
            device=device,
        ).model
    if runs.site:
        model = adapt(
            model,
            runs.site,
            scratch / "site",
            method=given.method,
            guard=given.guard,
            source=runs.source if given.with_source else (),
            profile=runs.profile if runs.model else None,
            settings=settings if runs.model else for_adaptation(settings),
            seed=seed,
            device=device,
        ).model
    scored = validate(model, runs.test, device=device)
    scores = scored.headline()
    headline = next(metric for metric in HEADLINES if metric in scores)
    if scored.source:
        scores["gain"] = scores[headline] - scored.source[headline]
    wanted: list[Metric] = given.metrics or [headline, "gain", "parity", "latency"]
    found: Values = {metric: [scores[metric]] for metric in wanted if metric in scores}
    # What a file costs, and how well it agrees, hardly depends on the seed.
    if {"parity", "latency"} & (set(wanted) - runs.values.keys()):
        exported = export_onnx(model, scratch / "model.onnx", device=device)
        if "parity" in wanted:
            found["parity"] = [exported.largest_difference]
        if "latency" in wanted:
            found["latency"] = relative_latencies(exported.file)
    return found
