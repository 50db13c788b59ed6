"""DomainBed's three rules for choosing hyperparameters and a step."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from adaptctl.benchmark.run_records import Evaluation, RunRecords
from adaptctl.errors import unknown_name


class Choice(NamedTuple):
    score: float
    """What the rule maximises."""
    run: RunRecords
    evaluation: Evaluation


class Rule(NamedTuple):
    title: str
    offers: Callable[[RunRecords, Sequence[RunRecords]], Iterator[Choice]]
    """What a run with one test domain puts forward. The others hold that domain out with a second."""

    def choose(self, runs: Sequence[RunRecords]) -> Choice | None:
        """Among the runs of one data set, algorithm and trial that hold out one domain, alone or
        in a pair.
        """
        pairs: dict[int, list[RunRecords]] = defaultdict(list)
        for run in runs:
            if len(run.arguments.test_envs) == 2:
                pairs[run.arguments.hparams_seed].append(run)
        offered = (
            choice
            for run in runs
            if len(run.arguments.test_envs) == 1
            for choice in self.offers(run, pairs[run.arguments.hparams_seed])
        )
        # Ties go as in DomainBed: to the later draw, and within it to the earlier step.
        return max(
            offered,
            key=lambda one: (round(one.score, 12), one.run.arguments.hparams_seed, -one.evaluation.step),
            default=None,
        )


def training_domain_score(evaluation: Evaluation, test_envs: Collection[int]) -> float:
    return fmean(accuracy for domain, accuracy in enumerate(evaluation.outside) if domain not in test_envs)


def _by_training_domains(run: RunRecords, pairs: Sequence[RunRecords]) -> Iterator[Choice]:
    return (Choice(training_domain_score(one, run.arguments.test_envs), run, one) for one in run.evaluations)


def _by_leaving_one_out(run: RunRecords, pairs: Sequence[RunRecords]) -> Iterator[Choice]:
    by_step: dict[int, dict[int, float]] = defaultdict(dict)
    for pair in pairs:
        for other in set(pair.arguments.test_envs) - set(run.arguments.test_envs):
            for one in pair.evaluations:
                by_step[one.step][other] = one.inside[other]
    for one in run.evaluations:
        if len(by_step[one.step]) == len(one.inside) - 1:
            yield Choice(fmean(by_step[one.step].values()), run, one)


def _by_oracle(run: RunRecords, pairs: Sequence[RunRecords]) -> Iterator[Choice]:
    last = run.evaluations[-1]
    yield Choice(last.outside[run.arguments.test_envs[0]], run, last)


DEFAULT_RULE = "training-domain"
RULES = {
    DEFAULT_RULE: Rule("training-domain validation set", _by_training_domains),
    "leave-one-out": Rule("leave-one-domain-out cross-validation", _by_leaving_one_out),
    "oracle": Rule("test-domain validation set (oracle)", _by_oracle),
}


def rule_named(name: str) -> str:
    """Any start of a rule's name or title will do."""
    wanted = name.lower().replace("_", "-")
    found = [key for key, rule in RULES.items() if key.startswith(wanted) or rule.title.startswith(wanted)]
    if len(found) != 1:
        raise unknown_name("selection rule", name, RULES)
    return found[0]
