"""Train on a benchmark's domains with some held out, and write the selected model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from adaptctl.artifacts.layout import SOURCE_ENTRIES
from adaptctl.benchmark.datasets import locate
from adaptctl.benchmark.domains import domain_index, load_domains
from adaptctl.benchmark.trial import SweepInputs, Trial, plan_job
from adaptctl.benchmark.trial_folder import TrialResult, source_of, write_trial
from adaptctl.methods.generalization.recipe import IN_A_TRIAL, Recipe
from adaptctl.methods.generalization.table import ALGORITHMS, hyperparameter_names
from adaptctl.models.devices import choose_compute
from adaptctl.outputs import Output
from adaptctl.records import StrPath, digest_of
from adaptctl.settings.profiles import Overrides
from adaptctl.settings.search import check_seed
from adaptctl.training.peers import among_processes
from adaptctl.training.source_run import source_run


def train_trial(
    dataset: StrPath,
    out: StrPath,
    *,
    algorithm: str = "erm",
    test_envs: Sequence[int | str] = (),
    data_dir: StrPath | None = None,
    trial_seed: int = 0,
    hparams_seed: int = 0,
    hparams: Mapping[str, object] | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> TrialResult:
    """One run of DomainBed's protocol. By default the last domain is held out."""
    check_seed(seed)
    located = locate(dataset, data_dir)
    output = Output(Path(out), force, [located.folder], SOURCE_ENTRIES)
    names = hyperparameter_names(ALGORITHMS.find(algorithm)[1])
    recipe = Recipe.load(profile or located.kind.profile, settings, hparams, names, IN_A_TRIAL)
    held_out = sorted({domain_index(located, domain) for domain in test_envs}) or [
        domain_index(located, None)
    ]
    job = plan_job(located.name, algorithm, held_out, recipe, hparams_seed, trial_seed, seed)
    job = job.replace(settings=job.settings.replace(train=among_processes(job.settings.train)))
    compute = choose_compute(device, job.settings.train.precision)
    data, manifest = load_domains(located)
    trial = Trial(SweepInputs.prepare(data, job.settings, compute), job)
    with source_run(
        output,
        digest_of(job.model_dump(), data.fingerprint),
        source_of(trial, manifest),
        job.algorithm,
        seed,
        compute,
    ) as run:
        return write_trial(run, trial, *trial.run(run.trainer))
