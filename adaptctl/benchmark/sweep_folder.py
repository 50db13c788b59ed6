"""A sweep's folder: what it was started with, and one folder a job."""

from pathlib import Path

from pydantic import Field, JsonValue

from adaptctl.artifacts.layout import DONE_FILE, RECORDS_FILE
from adaptctl.benchmark.run_records import DIVERGED_FILE, RunRecords, read_run
from adaptctl.errors import InputError, name_some
from adaptctl.methods.settings import Settings
from adaptctl.records import Record, StoredRecord

PLAN_FILE = "sweep.json"
JOB_FILE = "job.json"
SELECTED_FILE = "selected.safetensors"


class Swept(Record):
    """What all jobs on one data set must share, or their comparison would be unfair."""

    folder: str
    fingerprint: str
    settings: Settings
    hparams: dict[str, JsonValue]
    fixed: list[str]
    """The keys given to `--set`, which no draw changes."""


class Plan(StoredRecord):
    datasets: dict[str, Swept] = Field(default_factory=dict)
    jobs: list[str] = Field(default_factory=list)


class Job(StoredRecord):
    dataset: str
    algorithm: str
    test_envs: list[int]
    hparams_seed: int
    trial_seed: int
    seed: int
    settings: Settings
    method: str | None = None
    """Adapts the selected model to the test domain's images."""

    @property
    def title(self) -> str:
        return f"{self.algorithm}+{self.method}" if self.method else self.algorithm

    @property
    def name(self) -> str:
        held_out = "_".join(map(str, self.test_envs))
        return f"{self.dataset}-{self.title}-test{held_out}-trial{self.trial_seed}-draw{self.hparams_seed}"


def read_runs(folder: Path) -> tuple[list[RunRecords], list[str]]:
    """The runs in `folder`, or the one that it is, and notes on those that have no records."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a sweep's, or a run's.")
    folders = [one for one in (folder, *sorted(folder.iterdir())) if (one / RECORDS_FILE).is_file()]
    read = {one: read_run(one) for one in folders}
    planned = Plan.read(folder / PLAN_FILE).jobs if (folder / PLAN_FILE).is_file() else []
    diverged = [one.name for one in folders if (one / DIVERGED_FILE).exists()]
    absent = [name for name in planned if not (folder / name / DONE_FILE).exists()]
    absent += [one.name for one, run in read.items() if run is None and one.name not in diverged]
    notes = []
    if absent:
        notes.append(f"{len(absent)} unfinished runs have no record yet: {name_some(absent, 3)}.")
    if diverged:
        notes.append(f"{len(diverged)} runs diverged, and cannot be selected: {name_some(diverged, 3)}.")
    return [run for run in read.values() if run], notes
