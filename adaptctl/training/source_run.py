"""What training a source model involves for either task: its folder, its MLflow run and its lineage."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.drafts import Draft, write_model
from adaptctl.artifacts.layout import HISTORY_FILE, LOGGED_ENTRIES, SOURCE_DATA_FILE
from adaptctl.artifacts.lineage import MetricsLog, lineage_stage
from adaptctl.data.manifest import BoxManifest, Manifest
from adaptctl.models.devices import Compute
from adaptctl.outputs import Output
from adaptctl.records import Record
from adaptctl.settings.profiles import Profile
from adaptctl.tracking.run import Run, tracked
from adaptctl.training.loop import Trainer


@dataclass(frozen=True)
class SourceRun:
    destination: Path
    folder: Path
    trainer: Trainer
    history: MetricsLog
    run: Run
    algorithm: str
    fingerprint: str

    def start(self, settings: Record) -> None:
        trainer = self.trainer
        self.run.settings(
            settings, algorithm=self.algorithm, seed=trainer.seed, device=trainer.compute.device
        )

    def finish(self, draft: Draft, settings: Profile) -> str | None:
        """Returns the id of the run."""
        stage = lineage_stage(
            "train",
            self.run,
            seed=self.trainer.seed,
            data_fingerprint=self.fingerprint,
            method=self.algorithm,
        )
        write_model(self.folder, draft, stage, settings)
        self.run.artifacts(*(self.folder / name for name in LOGGED_ENTRIES))
        return stage.run_id


@contextmanager
def source_run(
    output: Output, job: str, data: Manifest | BoxManifest | str, algorithm: str, seed: int, compute: Compute
) -> Iterator[SourceRun]:
    """Generated images have no manifest, and `data` is then their fingerprint."""
    with output.staged(job) as work, tracked("train", output.path.name) as run:
        fingerprint = data if isinstance(data, str) else data.fingerprint
        run.tags(data_fingerprint=fingerprint, method=algorithm, output=output.path.resolve())
        history = MetricsLog(work.result / HISTORY_FILE, run)
        if not isinstance(data, str):
            data.write(work.result / SOURCE_DATA_FILE)
        trainer = Trainer(compute, seed, work.checkpoints, history)
        yield SourceRun(output.path, work.result, trainer, history, run, algorithm, fingerprint)
