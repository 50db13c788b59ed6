"""From runs to DomainBed's tables: for each rule, one a data set, and one of averages."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from adaptctl.benchmark.datasets import BUILT_IN
from adaptctl.benchmark.run_records import RunRecords
from adaptctl.benchmark.selection import RULES
from adaptctl.errors import InputError, name_some

ALGORITHM_ORDER = [
    "ERM",
    "Fish",
    "IRM",
    "GroupDRO",
    "Mixup",
    "MLDG",
    "CORAL",
    "MMD",
    "DANN",
    "CDANN",
    "MTL",
    "SagNet",
    "ARM",
    "VREx",
    "RSC",
    "SD",
]
AVERAGES, AVERAGE = "Averages", "Avg"
ENOUGH_TRIALS = 3


@dataclass(frozen=True)
class Cell:
    mean: float | None
    standard_error: float | None
    """None in the last column, which is the plain mean of its row."""
    trials: int


@dataclass(frozen=True)
class Table:
    rule: str
    dataset: str
    """Or `Averages`."""
    columns: list[str]
    rows: dict[str, list[Cell]]
    """By algorithm."""


def grouped(runs: Iterable[RunRecords]) -> dict[tuple[str, str, int, int], list[RunRecords]]:
    """By data set, algorithm, test domain and trial."""
    groups = defaultdict(list)
    for run in runs:
        given = run.arguments
        for domain in given.test_envs:
            groups[given.dataset, given.algorithm, domain, given.trial_seed].append(run)
    return groups


def tabulate(runs: Sequence[RunRecords], rule: str) -> list[Table]:
    accuracies: dict[tuple[str, str, int], dict[int, float]] = defaultdict(dict)
    for (dataset, algorithm, domain, trial), group in grouped(runs).items():
        if choice := RULES[rule].choose(group):
            accuracies[dataset, algorithm, domain][trial] = choice.evaluation.inside[domain]
    algorithms = _ordered((run.arguments.algorithm for run in runs), ALGORITHM_ORDER)
    datasets = _ordered((run.arguments.dataset for run in runs), list(BUILT_IN))
    tables, averages = [], defaultdict(list)
    for dataset in datasets:
        names, rows = _domain_names([run for run in runs if run.arguments.dataset == dataset]), {}
        for algorithm in algorithms:
            by_domain = [accuracies[dataset, algorithm, domain] for domain in range(len(names))]
            rows[algorithm] = _with_average([_cell(list(by_trial.values())) for by_trial in by_domain])
            # A trial that lacks a domain would pass off the mean of the others as the data set's.
            whole = set.intersection(*map(set, by_domain))
            averages[algorithm].append(_cell([fmean(one[trial] for one in by_domain) for trial in whole]))
        tables.append(Table(rule, dataset, [*names, AVERAGE], rows))
    rows = {algorithm: _with_average(cells) for algorithm, cells in averages.items()}
    return [*tables, Table(rule, AVERAGES, [*datasets, AVERAGE], rows)]


def caveats(runs: Sequence[RunRecords], tables: Sequence[Table]) -> list[str]:
    """What makes the comparison less fair than it looks."""
    found = []
    steps: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    draws: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for run in runs:
        given = run.arguments
        draws[given.dataset][given.algorithm].add(given.hparams_seed)
        if given.steps or run.finished:
            steps[given.dataset][given.steps or run.evaluations[-1].step + 1].add(given.algorithm)
    for dataset, by_count in steps.items():
        if len(by_count) > 1:
            counts = (f"{count} ({name_some(sorted(by_count[count]))})" for count in sorted(by_count))
            found.append(f"{dataset} has runs with unequal steps: {name_some(counts)}.")
    for dataset, seeds in draws.items():
        if len(set(map(len, seeds.values()))) > 1:
            counts = (f"{algorithm} {len(own)}" for algorithm, own in sorted(seeds.items()))
            found.append(f"{dataset} has unequal numbers of draws: {name_some(counts, 12)}.")
    if unfinished := [run.folder.name for run in runs if not run.finished]:
        found.append(
            f"{len(unfinished)} unfinished runs count as far as they got: {name_some(unfinished, 3)}."
        )
    few = {
        f"{algorithm} on {table.dataset}": None
        for table in tables
        if table.dataset != AVERAGES
        for algorithm, cells in table.rows.items()
        if any(0 < cell.trials < ENOUGH_TRIALS for cell in cells)
    }
    if few:
        found.append(f"Fewer than three trials, so the standard error says little: {name_some(few)}.")
    if any(table.rule == "leave-one-out" for table in tables) and all(
        len(run.arguments.test_envs) == 1 for run in runs
    ):
        found.append(
            "Leave-one-domain-out selection needs runs that hold out two domains. Sweep with --pairs."
        )
    return found


def _ordered(names: Iterable[str], order: Sequence[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (order.index(name) if name in order else len(order), name))


def _domain_names(runs: Sequence[RunRecords]) -> list[str]:
    given, counts = runs[0].arguments, {len(one.inside) for run in runs for one in run.evaluations}
    if len(counts) > 1:
        raise InputError(f"The runs on {given.dataset} differ in their number of domains. Keep them apart.")
    known, count = BUILT_IN.get(given.dataset), counts.pop()
    names = list(given.environments or (known.domains if known else ()))
    return names if len(names) == count else [f"env{domain}" for domain in range(count)]


def _cell(accuracies: Sequence[float]) -> Cell:
    count = len(accuracies)
    return (
        Cell(fmean(accuracies), pstdev(accuracies) / math.sqrt(count), count)
        if count
        else Cell(None, None, 0)
    )


def _with_average(cells: list[Cell]) -> list[Cell]:
    means = [cell.mean for cell in cells if cell.mean is not None]
    return [
        *cells,
        Cell(fmean(means) if len(means) == len(cells) else None, None, min(c.trials for c in cells)),
    ]
