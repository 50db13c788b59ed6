"""A sweep's jobs: listing them, and running one wherever it lands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

from safetensors.numpy import save

from adaptctl.artifacts.layout import DONE_FILE, RECORDS_FILE, RESULTS_FILE
from adaptctl.artifacts.weights import differing
from adaptctl.benchmark.run_records import DIVERGED_FILE, own_records, write_run
from adaptctl.benchmark.sweep_folder import JOB_FILE, SELECTED_FILE, Job
from adaptctl.benchmark.trial import Records, SweepInputs, Trial, plan_job
from adaptctl.errors import CheckFailed, InputError
from adaptctl.methods.generalization.recipe import Recipe
from adaptctl.methods.generalization.table import ALGORITHMS
from adaptctl.methods.table import METHODS, look_up
from adaptctl.models.devices import choose_compute
from adaptctl.outputs import Output
from adaptctl.records import digest_of
from adaptctl.settings.profiles import adaptation_settings, for_adaptation
from adaptctl.settings.search import LogUniform, draw
from adaptctl.training.loop import Trainer

ENTRIES = (JOB_FILE, RECORDS_FILE, RESULTS_FILE, SELECTED_FILE, DIVERGED_FILE, DONE_FILE)
ADAPTATION_RATE = LogUniform(-0.5, 0.5)
"""The factor on a method's own rates."""


def contenders(algorithms: Sequence[str], methods: Sequence[str]) -> list[tuple[str, str | None]]:
    """Each algorithm, and the method after it if any: `CORAL+shot`. A method on its own follows ERM."""
    chosen: list[tuple[str, str | None]] = []
    for name in [*algorithms, *(f"ERM+{method}" for method in methods)]:
        algorithm, _, method = name.partition("+")
        if not ALGORITHMS.spelling(algorithm) and name.lower() in METHODS:
            algorithm, method = "ERM", name
        if method and ((kind := look_up(METHODS, "method", method)).takes_peers or kind.adds_unknown):
            raise InputError(
                f"{method} cannot be swept: a trial has one source model and a closed set of classes."
            )
        chosen.append((ALGORITHMS.find(algorithm)[0], method.lower() or None))
    return list(dict.fromkeys(chosen))


def list_jobs(
    dataset: str,
    domains: int,
    test_envs: Sequence[int],
    chosen: Sequence[tuple[str, str | None]],
    recipe: Recipe,
    draws: int,
    trials: int,
    *,
    pairs: bool,
) -> Iterator[Job]:
    """Trial by trial and draw by draw, so that an unfinished sweep has treated all algorithms alike."""
    held_out = [[domain] for domain in test_envs]
    if pairs and domains > 2:
        held_out += [list(pair) for pair in combinations(range(domains), 2) if set(pair) & set(test_envs)]
    for trial_seed, hparams_seed, envs, (algorithm, method) in product(
        range(trials), range(draws), held_out, chosen
    ):
        job = plan_job(dataset, algorithm, envs, recipe, hparams_seed, trial_seed)
        yield _adapting(job, method, recipe) if method else job


def _adapting(job: Job, method: str, recipe: Recipe) -> Job:
    values = METHODS[method].values_for(job.settings)
    own = adaptation_settings(job.settings, None, None, values).adapt
    factor = draw({"adapt_lr": ADAPTATION_RATE}, job.hparams_seed, job.trial_seed).get("adapt_lr", 1)
    values |= {"lr": factor * own.lr, "trunk_lr": factor * own.trunk_lr}
    stated = for_adaptation(recipe.overrides)
    return job.replace(method=method, settings=adaptation_settings(job.settings, None, stated, values))


@dataclass(frozen=True)
class SweepWork:
    """What a worker is given once."""

    folder: Path
    inputs: Mapping[str, SweepInputs]
    device: str
    keep_weights: bool


def run_job(shared: SweepWork, job: Job) -> Records:
    """No records if it diverged, which some random draws must."""
    folder, inputs = shared.folder / job.name, shared.inputs[job.dataset]
    if (folder / DONE_FILE).exists():  # its worker was lost just after it had finished
        return own_records(folder)
    compute = choose_compute(shared.device, job.settings.train.precision)
    with Output(folder, True, folder_entries=ENTRIES).staged(digest_of(job.model_dump())) as work:
        job.write(work.result / JOB_FILE)
        trainer = Trainer(compute, job.seed, work.checkpoints, lambda metrics, step: None, quiet=True)
        try:
            weights, records = Trial(inputs, job).run(trainer)
        except CheckFailed as error:
            (work.result / DIVERGED_FILE).write_text(str(error))
            records = []
        if records and shared.keep_weights and not job.method:
            changed = differing(weights.tensors, inputs.weights.tensors)
            (work.result / SELECTED_FILE).write_bytes(save(changed, {"trunk": inputs.weights.trunk_digest}))
        write_run(work.result, records)
    return records
