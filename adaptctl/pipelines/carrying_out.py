"""From a planned adaptation to the site's model folder, its lineage and its MLflow run."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from adaptctl.fleet.labels import LabelTable, write_spot_check
from adaptctl.fleet.layout import place_of_model
from adaptctl.models import layout
from adaptctl.models.folder import DetectorFolder, ModelFolder, without_paths, write_description
from adaptctl.models.source_record import pass_on_held_out
from adaptctl.outputs import Output
from adaptctl.pipelines.drift_reference import reference_of, write_references
from adaptctl.pipelines.other_models import source_behind
from adaptctl.pipelines.recording import History, lineage_stage, record_settings
from adaptctl.pipelines.site_run import Adaptation, Judged, Page
from adaptctl.records import StoredRecord, digest_of
from adaptctl.tracking.run import Run, tracked
from adaptctl.training.loop import Trainer


@dataclass(frozen=True)
class AdaptResult:
    model: Path
    method: str
    verdict: str
    """`accept`, `keep-source` or `review`."""
    reasons: list[str]
    deployed: str
    """`candidate`, `source` or `current`."""
    report: Path
    spot_check: Path
    site_name: str
    images: int
    evidence: dict[str, float | None]
    run_id: str | None


class Delivery(NamedTuple):
    output: Output
    guard: bool
    site_name: str | None
    upload_thumbnails: bool
    seed: int
    amend: Callable[[Judged], Judged] = lambda judged: judged
    """For what a rollout knows beside the evidence, such as the user's earlier word."""
    note: StoredRecord | None = None
    """A rollout's record, which must appear in the same step as the model."""


def carry_out(
    stage_name: str,
    adaptation: Adaptation,
    site: Path,
    delivery: Delivery,
    parent: ModelFolder | DetectorFolder | None = None,
    in_use: ModelFolder | DetectorFolder | None = None,
) -> AdaptResult:
    """A federation has no `parent`: it makes its own source model."""
    output, guard, site_name, upload_thumbnails, seed, amend, note = delivery
    images = adaptation.read_site(site)
    method, resolved = adaptation.method, adaptation.settings
    site_name = site_name or site.resolve().name
    fingerprint = digest_of([file.digest for file in images.files])
    inputs = parent and parent.description.model_dump(), adaptation.other_inputs
    job = digest_of(method, resolved.model_dump(), seed, fingerprint, inputs)
    labels = _labels_so_far(output.path, in_use, images.root)

    with (
        output.staged(job) as work,
        tracked(stage_name, site_name, parent.description.run_id if parent else None) as run,
    ):
        record_settings(
            run, resolved, method=method, seed=seed, device=adaptation.compute.device, guard=guard
        )
        run.tags(
            data_fingerprint=fingerprint, method=method, site_name=site_name, output=output.path.resolve()
        )
        history = History(work.result / layout.HISTORY_FILE, run)
        trainer = Trainer(adaptation.compute, seed, work.checkpoints, history)
        judged = amend(adaptation.run(images, trainer, work.result, labels))
        current = in_use if "current" in judged.description.variants else None
        if note:
            note.write(work.result / layout.ROLLED_OUT_FILE)
        history({f"evidence/{name}": value for name, value in judged.evidence.items() if value is not None})
        run.tags(verdict=judged.decision, current_run_id=in_use and in_use.description.run_id)
        stage = lineage_stage(
            stage_name,
            run,
            seed=seed,
            data_fingerprint=fingerprint,
            method=method,
            site_name=site_name,
            verdict=judged.decision,
            reasons=judged.reasons,
            # A spot check may have chosen the current model, which this folder carries on.
            site_labels_used=max(
                [
                    judged.labels_used,
                    *(step.site_labels_used for step in (current.description.lineage if current else ())),
                ]
            ),
        )
        description = judged.description.replace(lineage=[*judged.description.lineage, stage])
        accepted = judged.decision == "accept" or not guard
        description = description.deploying("candidate" if accepted else description.incumbent)
        write_description(
            work.result,
            description,
            without_paths(resolved),
            without_paths(parent.recipe) if parent else None,
        )
        record = judged.record.replace(current_source=current and source_behind(current))
        record.write(work.result / layout.SITE_DATA_FILE)
        write_spot_check(work.result, record)
        if parent:
            pass_on_held_out(parent.path, work.result)
            device = str(adaptation.compute.device)
            write_references(
                work.result,
                source=reference_of(parent, device),
                current=reference_of(current, device) if current else None,
            )
        report = judged.report(description)
        _keep_report(run, report, work.result / layout.REPORT_FILE, upload_thumbnails=upload_thumbnails)
        run.artifacts(*(work.result / name for name in layout.LOGGED_ENTRIES))
        # Read again, for what was typed while this ran.
        labels = _labels_so_far(output.path, in_use, images.root)
        labels.save(None if place_of_model(output.path) else work.result / layout.LABELS_FILE)
    return AdaptResult(
        model=output.path,
        method=method,
        verdict=judged.decision,
        reasons=judged.reasons,
        deployed=description.deployed,
        report=output.path / layout.REPORT_FILE,
        spot_check=output.path / layout.SPOT_CHECK_FILE,
        site_name=site_name,
        images=judged.images,
        evidence=dict(judged.evidence),
        run_id=stage.run_id,
    )


def _labels_so_far(out: Path, in_use: ModelFolder | DetectorFolder | None, root: Path) -> LabelTable:
    """Those of the folder that is about to be replaced, and of the site's current model."""
    labels = LabelTable.of_model(out, root)
    if in_use and in_use.path.resolve() != out.resolve():
        labels.add_table(LabelTable.of_model(in_use.path))
    return labels


def _keep_report(run: Run, report: Page, file: Path, *, upload_thumbnails: bool) -> None:
    report.write(file, show_images=True)
    if upload_thumbnails or run.is_local:
        run.artifacts(file)
        return
    with tempfile.TemporaryDirectory() as scratch:
        report.write(Path(scratch, file.name), show_images=False)
        run.artifacts(Path(scratch, file.name))
