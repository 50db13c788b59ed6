"""What training a source model involves for either task: its folder, its MLflow run and its lineage."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.manifest import BoxManifest, Manifest
from adaptctl.models.folder import write_description
from adaptctl.models.layout import HISTORY_FILE, LOGGED_ENTRIES, SOURCE_DATA_FILE
from adaptctl.outputs import Output
from adaptctl.pipelines.recording import History, lineage_stage, record_settings
from adaptctl.records import Record
from adaptctl.runtime.description import Description, Stage
from adaptctl.tracking.run import Run, tracked
from adaptctl.training.devices import Compute
from adaptctl.training.loop import Trainer


@dataclass(frozen=True)
class SourceRun:
    destination: Path
    folder: Path
    trainer: Trainer
    history: History
    run: Run
    algorithm: str
    fingerprint: str

    def start(self, settings: Record) -> None:
        trainer = self.trainer
        record_settings(
            self.run, settings, algorithm=self.algorithm, seed=trainer.seed, device=trainer.compute.device
        )

    def stage(self) -> Stage:
        return lineage_stage(
            "train",
            self.run,
            seed=self.trainer.seed,
            data_fingerprint=self.fingerprint,
            method=self.algorithm,
        )

    def finish(self, description: Description, settings: Record) -> None:
        write_description(self.folder, description, settings)
        self.run.artifacts(*(self.folder / name for name in LOGGED_ENTRIES))


@contextmanager
def source_run(
    output: Output, job: str, data: Manifest | BoxManifest | str, algorithm: str, seed: int, compute: Compute
) -> Iterator[SourceRun]:
    """Generated images have no manifest, and `data` is then their fingerprint."""
    with output.staged(job) as work, tracked("train", output.path.name) as run:
        fingerprint = data if isinstance(data, str) else data.fingerprint
        run.tags(data_fingerprint=fingerprint, method=algorithm, output=output.path.resolve())
        history = History(work.result / HISTORY_FILE, run)
        if not isinstance(data, str):
            data.write(work.result / SOURCE_DATA_FILE)
        trainer = Trainer(compute, seed, work.checkpoints, history)
        yield SourceRun(output.path, work.result, trainer, history, run, algorithm, fingerprint)
