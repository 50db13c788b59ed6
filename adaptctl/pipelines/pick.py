"""Make a model folder of the run that a sweep selects."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from adaptctl.artifacts.layout import SOURCE_ENTRIES
from adaptctl.benchmark.datasets import locate, located_at
from adaptctl.benchmark.domains import domain_index, load_domains
from adaptctl.benchmark.run_records import own_records
from adaptctl.benchmark.selection import DEFAULT_RULE, RULES
from adaptctl.benchmark.sweep_folder import JOB_FILE, PLAN_FILE, SELECTED_FILE, Job, Plan, read_runs
from adaptctl.benchmark.tables import grouped
from adaptctl.benchmark.trial import SweepInputs, Trial
from adaptctl.benchmark.trial_folder import TrialResult, source_of, write_trial
from adaptctl.errors import InputError, name_some, unknown_name
from adaptctl.methods.generalization.table import ALGORITHMS
from adaptctl.models.devices import choose_compute
from adaptctl.outputs import Output
from adaptctl.records import StrPath
from adaptctl.training.source_run import source_run


def pick(
    directory: StrPath,
    out: StrPath,
    *,
    algorithm: str = "erm",
    test_env: int | str | None = None,
    dataset: str | None = None,
    trial_seed: int = 0,
    data_dir: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
) -> TrialResult:
    """Always by training-domain validation. The oracle reads the test domain's labels, and picks no model."""
    folder = Path(directory)
    if not (folder / PLAN_FILE).is_file():
        raise InputError(f"{folder} has no {PLAN_FILE}. Give a folder that `adaptctl sweep` wrote.")
    plan = Plan.read(folder / PLAN_FILE)
    if dataset is None and len(plan.datasets) != 1:
        raise InputError(f"{folder} holds {name_some(plan.datasets)}. Choose one with --dataset.")
    name = dataset or next(iter(plan.datasets))
    if name not in plan.datasets:
        raise unknown_name("data set in this sweep", name, plan.datasets)
    swept, algorithm = plan.datasets[name], ALGORITHMS.find(algorithm)[0]
    located = locate(name, data_dir) if data_dir else located_at(Path(swept.folder), name)
    output = Output(Path(out), force, [located.folder, folder / PLAN_FILE], SOURCE_ENTRIES)
    domain = domain_index(located, test_env)
    choice = RULES[DEFAULT_RULE].choose(
        grouped(read_runs(folder)[0]).get((name, algorithm, domain, trial_seed), [])
    )
    if choice is None:
        raise InputError(
            f"{folder} has no run of {algorithm} with test domain {domain} in trial {trial_seed}."
        )
    job = Job.read(choice.run.folder / JOB_FILE)
    try:
        with safe_open(choice.run.folder / SELECTED_FILE, "np") as stored:
            trunk = stored.metadata()["trunk"]
        tensors = load_file(choice.run.folder / SELECTED_FILE)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{choice.run.folder} kept no weights. Train it again: "
            f"adaptctl train --dataset {name} --algorithm "
            f"{algorithm} --test-env {domain} --trial-seed {trial_seed} --hparams-seed {job.hparams_seed} "
            f"--seed {job.seed}, with the sweep's settings."
        ) from error
    data, manifest = load_domains(located)
    if data.fingerprint != swept.fingerprint:
        raise InputError(f"The images in {located.folder} are not those that were swept. Give --data-dir.")
    compute = choose_compute(device, job.settings.train.precision)
    inputs = SweepInputs.prepare(data, swept.settings, compute, trunk)
    if inputs.weights.trunk_digest != trunk:
        raise InputError(
            f"The weights of {swept.settings.model.backbone} are not those that were swept. "
            "Restore them, or sweep again."
        )
    trial = Trial(inputs, job)
    weights = inputs.weights.with_tensors(tensors, architecture=inputs.initial(job).architecture)
    records = own_records(choice.run.folder)
    with source_run(output, "", source_of(trial, manifest), algorithm, job.seed, compute) as run:
        return write_trial(run, trial, weights, records)
