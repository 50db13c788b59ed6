"""DomainBed's sweep: each algorithm, with each domain held out, over random draws and trials."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from adaptctl.artifacts.layout import DONE_FILE, RESULTS_FILE
from adaptctl.benchmark.datasets import Located, locate
from adaptctl.benchmark.domains import domain_index, domain_names, load_domains
from adaptctl.benchmark.selection import training_domain_score
from adaptctl.benchmark.sweep_folder import PLAN_FILE, Job, Plan, Swept
from adaptctl.benchmark.sweep_jobs import SweepWork, contenders, list_jobs, run_job
from adaptctl.benchmark.trial import Records, SweepInputs, selected
from adaptctl.errors import InputError
from adaptctl.hardware import usable_cores
from adaptctl.methods.generalization.recipe import IN_A_TRIAL, Recipe
from adaptctl.methods.generalization.table import ALGORITHMS, BUILT_IN, hyperparameter_names
from adaptctl.models.devices import Compute, choose_compute
from adaptctl.outputs import own_folder, replacing
from adaptctl.pipelines.results import Results, results
from adaptctl.progress import track
from adaptctl.records import StrPath, flatten
from adaptctl.settings.profiles import Overrides
from adaptctl.tracking.run import Run, tracked, within
from adaptctl.workers import Failure, connect_to_ray, run_each

SMALL_SIDE = 64
MOST_JOBS = 200_000
FEWEST_JOBS_A_WORKER = 4
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    folder: Path
    jobs: int
    done_before: int
    ran: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    """Each job's cause. The same command tries them again."""
    results: Results | None = None
    run_id: str | None = None


def sweep(
    datasets: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    algorithms: Sequence[str] = (),
    methods: Sequence[str] = (),
    test_envs: Sequence[int | str] = (),
    draws: int = 5,
    trials: int = 3,
    pairs: bool = False,
    data_dir: StrPath | None = None,
    hparams: Mapping[str, object] | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    keep_weights: bool = True,
    workers: int | None = None,
    ray: bool = False,
    dry_run: bool = False,
    device: str = "auto",
) -> SweepResult:
    """Run the jobs that `out` lacks. The first draw is the defaults. `pairs` also holds out every
    two domains.
    """
    chosen = contenders(algorithms or (["ERM"] if methods else list(BUILT_IN)), methods)
    names = hyperparameter_names(*(ALGORITHMS.find(algorithm)[1] for algorithm, _ in chosen))
    given = [datasets] if isinstance(datasets, str | os.PathLike) else datasets
    located = {one.name: one for one in (locate(dataset, data_dir) for dataset in given)}
    if len(located) != len(given) or min(len(given), draws, trials) < 1:
        raise InputError(
            "Give one or more data sets with different names, and at least one draw and one trial."
        )
    recipes, jobs = {}, list[Job]()
    for name, one in located.items():
        recipes[name] = Recipe.load(profile or one.kind.profile, settings, hparams, names, IN_A_TRIAL)
        count = len(domain_names(one))
        held_out = sorted({domain_index(one, domain) for domain in test_envs}) or list(range(count))
        if len(jobs) + len(chosen) * len(held_out) * draws * trials * (count if pairs else 1) > MOST_JOBS:
            raise InputError(f"A sweep has at most {MOST_JOBS:,} jobs. Lower --n-hparams or --n-trials.")
        own = list(list_jobs(name, count, held_out, chosen, recipes[name], draws, trials, pairs=pairs))
        log.info(
            "%s: %d algorithms x %d test sets x %d draws x %d trials = %d jobs of %d steps.",
            *(name, len(chosen), len(own) // (len(chosen) * draws * trials), draws, trials, len(own)),
            own[0].settings.train.steps,
        )
        jobs += own
    folder = Path(out)
    waiting = [job for job in jobs if not (folder / job.name / DONE_FILE).exists()]
    planned = SweepResult(folder, len(jobs), len(jobs) - len(waiting))
    log.info("%d of %d jobs are done already.", planned.done_before, len(jobs))
    if dry_run:
        return planned
    compute = choose_compute(device, jobs[0].settings.train.precision)
    if ray:
        connect_to_ray()

    with (
        own_folder(folder, PLAN_FILE, [one.folder for one in located.values()]),
        tracked("sweep", folder.name) as run,
    ):
        inputs = _prepare(folder, located, recipes, jobs, {job.dataset for job in waiting}, compute)
        run.params(
            {"datasets": list(located), "algorithms": sorted({job.title for job in jobs}), "jobs": len(jobs)}
        )
        run.tags(output=folder.resolve())
        failed, parent = {}, run.id
        shared = SweepWork(folder.resolve(), inputs, device, keep_weights)
        outcomes = run_each(run_job, shared, waiting, workers or _workers(waiting, compute), ray=ray)
        for job, outcome in track(outcomes, "Sweeping", len(waiting), "jobs"):
            if isinstance(outcome, Failure):
                failed[job.name] = outcome.cause
                log.warning("%s failed: %s", job.name, outcome.cause)
            _log_job(job, outcome, parent)
        return replace(
            planned,
            ran=len(waiting) - len(failed),
            failed=failed,
            results=_summarise(folder, run),
            run_id=parent,
        )


def _prepare(
    folder: Path,
    located: Mapping[str, Located],
    recipes: Mapping[str, Recipe],
    jobs: Sequence[Job],
    needed: set[str],
    compute: Compute,
) -> dict[str, SweepInputs]:
    file = folder / PLAN_FILE
    plan, loaded = Plan.read(file), {}
    for name, recipe in recipes.items():
        loaded[name] = data = load_domains(located[name])[0]
        swept = Swept(
            folder=str(located[name].folder.resolve()),
            fingerprint=data.fingerprint,
            settings=recipe.shared(),
            hparams=recipe.hparams,
            fixed=sorted(key.rpartition(".")[2] for key in recipe.overrides),
        )
        before, now = (
            dict(flatten(one.model_dump(exclude={"folder"})))
            for one in (plan.datasets.get(name, swept), swept)
        )
        if changed := [key for key in before | now if before.get(key) != now.get(key)]:
            what = "images" if changed[0] == "fingerprint" else f"{changed[0].removeprefix('settings.')}"
            raise InputError(
                f"{folder} holds a sweep of {name} with other {what} ({before.get(changed[0])}), "
                "and mixing the "
                "two would not be a fair comparison. Repeat that command, or choose another --out."
            )
        plan = plan.replace(datasets=plan.datasets | {name: swept})
    with replacing(file) as draft:
        plan.replace(jobs=sorted({*plan.jobs, *(job.name for job in jobs)})).write(draft)
    return {name: SweepInputs.prepare(loaded[name], plan.datasets[name].settings, compute) for name in needed}


def _workers(jobs: Sequence[Job], compute: Compute) -> int:
    """A small step cannot use many cores. A large one can, and needs the memory."""
    large = any(job.settings.model.size > SMALL_SIDE and job.settings.train.needs_pixels for job in jobs)
    if large or compute.device.type != "cpu":
        return 1
    return max(1, min(usable_cores(), len(jobs) // FEWEST_JOBS_A_WORKER))


def _log_job(job: Job, outcome: Records | Failure, parent: str | None) -> None:
    with within(parent), tracked("job", job.name, waits=False) as run:
        run.settings(job.settings, **job.model_dump(exclude={"settings", "format_version"}))
        run.tags(method=job.title, dataset=job.dataset)
        if isinstance(outcome, Failure) or not outcome:
            run.fail()
            return
        chosen, names = selected(outcome), outcome[0]["args"]["environments"]
        run.tags(site_name=", ".join(names[domain] for domain in job.test_envs))
        accuracy = fmean(chosen.inside[domain] for domain in job.test_envs)
        run.metrics(
            {"held_out/accuracy": training_domain_score(chosen, job.test_envs), "test/accuracy": accuracy},
            chosen.step,
        )


def _summarise(folder: Path, run: Run) -> Results | None:
    try:
        found = results(folder)
    except InputError:  # every job failed, and has been reported
        return None
    with replacing(folder / RESULTS_FILE) as draft:
        draft.write_text(found.render("csv"), "utf-8", "backslashreplace")
    run.artifacts(folder / RESULTS_FILE)
    return found
