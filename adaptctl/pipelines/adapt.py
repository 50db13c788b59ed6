"""Adapt a model to a site's unlabelled images."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from adaptctl.adaptation.fitting import Fitting
from adaptctl.artifacts import layout
from adaptctl.artifacts.description import Description, Stage
from adaptctl.artifacts.drafts import without_paths, write_model
from adaptctl.artifacts.lineage import MetricsLog, lineage_stage
from adaptctl.fleet.labels import labels_so_far, write_spot_check
from adaptctl.fleet.layout import place_of_model
from adaptctl.fleet.rollout import Standing
from adaptctl.outputs import Output
from adaptctl.records import StrPath, as_paths, digest_of
from adaptctl.settings.profiles import Overrides
from adaptctl.settings.search import check_seed
from adaptctl.tasks.adapting import Adaptation, Judged, Page, Request
from adaptctl.tasks.deployed import open_deployed
from adaptctl.tasks.table import open_model, task_of
from adaptctl.tracking.run import Run, tracked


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


class Destination(NamedTuple):
    output: Output
    guard: bool
    site_name: str | None
    upload_thumbnails: bool
    standing: Standing | None = None
    """At a site of a fleet: what its history allows."""


def adapt(
    model: StrPath,
    site: StrPath,
    out: StrPath,
    *,
    method: str | None = None,
    guard: bool = True,
    source: StrPath | Sequence[StrPath] = (),
    features: StrPath | None = None,
    current: StrPath | None = None,
    also: Sequence[StrPath] = (),
    site_name: str | None = None,
    upload_thumbnails: bool = False,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> AdaptResult:
    """Adapt `model`, a folder or a classifier's ONNX file, to the images under `site`.

    With `guard`, the result deploys the candidate only if it is accepted, and otherwise the source or,
    if given, the site's `current` model. `source` is the labelled source data, and `features` a pack,
    for the methods that use them.
    `also` lists further source models.
    """
    original = open_model(Path(model))
    check_seed(seed)
    pack = None if features is None else Path(features)
    request = Request(
        method and method.lower(), as_paths(also), as_paths(source), pack, profile, settings, seed, device
    )
    read = [
        Path(path)
        for path in (model, site, current, pack, *request.also, *request.source)
        if path is not None
    ]
    output = Output(Path(out), force, read, layout.ADAPTED_ENTRIES)
    adaptation = task_of(original.description).plan(original, open_deployed(current, original), request)
    return adapt_site(
        "adapt", adaptation, Path(site), Destination(output, guard, site_name, upload_thumbnails)
    )


def adapt_site(command: str, adaptation: Adaptation[Any, Any], images: Path, to: Destination) -> AdaptResult:
    """Plan, encode, fit, judge, write. Every adaptation goes this way: a rollout's and a federation's too."""
    site = adaptation.plan(images)
    source, deployed, seed = adaptation.source, adaptation.deployed, adaptation.seed
    name, fingerprint = to.site_name or images.resolve().name, digest_of([file.digest for file in site.files])
    inputs = source and source.description.model_dump(), adaptation.other_inputs
    job = digest_of(adaptation.method, adaptation.settings.model_dump(), seed, fingerprint, inputs)
    labels = labels_so_far(to.output.path, deployed, site.root)

    with (
        to.output.staged(job) as work,
        tracked(command, name, source.description.run_id if source else None) as run,
    ):
        facts = {"data_fingerprint": fingerprint, "method": adaptation.method, "site_name": name}
        run.settings(
            adaptation.settings, method=adaptation.method, seed=seed, device=adaptation.device, guard=to.guard
        )
        run.tags(**facts, output=to.output.path.resolve())
        fitting = Fitting(
            adaptation.device, seed, work.checkpoints, MetricsLog(work.result / layout.HISTORY_FILE, run)
        )

        encoded = adaptation.encode(site, fitting)
        candidate = adaptation.fit(encoded, fitting)
        judged = adaptation.judge(encoded, candidate, labels)
        if to.standing:
            judged = to.standing.restrain(judged)

        fitting.record(
            {f"evidence/{key}": value for key, value in judged.evidence.items() if value is not None}, 0
        )
        run.tags(verdict=judged.decision, current_run_id=deployed and deployed.description.run_id)
        stage = lineage_stage(
            command, run, seed=seed, verdict=judged.decision, reasons=judged.reasons, **facts
        )
        description = _write_model(work.result, adaptation, judged, stage, to)
        _write_report(work.result, judged.report, description, run, upload_thumbnails=to.upload_thumbnails)
        run.artifacts(*(work.result / entry for entry in layout.LOGGED_ENTRIES))
        # Read again, for what was typed while this ran.
        labels = labels_so_far(to.output.path, deployed, site.root)
        labels.save(None if place_of_model(to.output.path) else work.result / layout.LABELS_FILE)
    return AdaptResult(
        model=to.output.path,
        method=adaptation.method,
        verdict=judged.decision,
        reasons=judged.reasons,
        deployed=description.deployed,
        report=to.output.path / layout.REPORT_FILE,
        spot_check=to.output.path / layout.SPOT_CHECK_FILE,
        site_name=name,
        images=judged.images,
        evidence=dict(judged.evidence),
        run_id=stage.run_id,
    )


def _write_model(
    folder: Path, adaptation: Adaptation[Any, Any], judged: Judged, stage: Stage, to: Destination
) -> Description:
    source, draft = adaptation.source, judged.draft
    kept = adaptation.deployed if "current" in draft.variants else None
    # A spot check may have chosen the deployed model, which this folder carries on.
    used = [
        judged.labels_used,
        *(step.site_labels_used for step in (kept.description.lineage if kept else ())),
    ]
    description = write_model(
        folder,
        draft,
        stage.replace(site_labels_used=max(used)),
        without_paths(adaptation.settings),
        without_paths(source.recipe) if source else None,
        "candidate" if judged.decision == "accept" or not to.guard else draft.deployed_before,
    )
    record = judged.record.replace(current_source=kept and kept.source_behind())
    record.write(folder / layout.SITE_DATA_FILE)
    write_spot_check(folder, record)
    if held_out := source and source.held_out():
        held_out.write(folder / layout.HELD_OUT_FILE)
    if to.standing:  # it must appear in the same step as the model
        to.standing.note.write(folder / layout.ROLLED_OUT_FILE)
    return description


def _write_report(
    folder: Path, report: Page, description: Description, run: Run, *, upload_thumbnails: bool
) -> None:
    file = folder / layout.REPORT_FILE
    report.write(file, description, show_images=True)
    if upload_thumbnails or run.is_local:
        run.artifacts(file)
        return
    with tempfile.TemporaryDirectory() as scratch:
        report.write(Path(scratch, file.name), description, show_images=False)
        run.artifacts(Path(scratch, file.name))
