"""A trial's selected model, as a model folder."""

from dataclasses import dataclass
from statistics import fmean

from adaptctl.artifacts.layout import RESULTS_FILE
from adaptctl.artifacts.weights import Weights
from adaptctl.benchmark.run_records import write_run
from adaptctl.benchmark.trial import Records, Trial, selected
from adaptctl.data.manifest import Manifest
from adaptctl.tasks.classification.training import TrainResult, write_classifier
from adaptctl.training.source_run import SourceRun


@dataclass(frozen=True)
class TrialResult(TrainResult):
    dataset: str
    algorithm: str
    test_envs: list[int]
    test_domains: list[str]
    test_accuracy: float
    """On their `in` splits, at the selected step."""
    step: int
    """Selected by the training domains alone, and counted from 0."""


def source_of(trial: Trial, manifest: Manifest | None) -> Manifest | str:
    """What the model records as its source: the training domains alone, or a generated set's fingerprint."""
    if manifest is None:
        return trial.inputs.data.fingerprint
    sides = (("train", trial.inside), ("held-out", trial.outside))
    return manifest.replace(
        samples=[manifest.samples[index].replace(split=side) for side, own in sides for index in own.tolist()]
    )


def write_trial(run: SourceRun, trial: Trial, weights: Weights, records: Records) -> TrialResult:
    job, data, chosen = trial.job, trial.inputs.data, selected(records)
    held_out = [data.folder_names[domain] for domain in job.test_envs]
    accuracy = fmean(chosen.inside[domain] for domain in job.test_envs)
    run.start(trial.settings)
    run.run.params(job.model_dump(include={"dataset", "test_envs", "trial_seed", "hparams_seed"}))
    run.run.tags(dataset=job.dataset, site_name=", ".join(held_out))
    run.history({"test/accuracy": accuracy, "selected_step": chosen.step})
    write_run(run.folder, records)
    run.run.artifacts(run.folder / RESULTS_FILE)
    trained = write_classifier(
        run, weights, data.classes, trial.part(trial.inside), trial.part(trial.outside), trial.settings
    )
    return TrialResult(
        **vars(trained),
        dataset=job.dataset,
        algorithm=job.algorithm,
        test_envs=job.test_envs,
        test_domains=held_out,
        test_accuracy=accuracy,
        step=chosen.step,
    )
