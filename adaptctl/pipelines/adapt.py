"""Adapt a model to a site's unlabelled images."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adaptctl.models import layout
from adaptctl.models.folder import DetectorFolder, ModelFolder, open_any_model, write_description
from adaptctl.outputs import Output
from adaptctl.pipelines.other_models import open_current
from adaptctl.pipelines.recording import History, check_seed, lineage_stage, record_settings
from adaptctl.pipelines.site_run import Adaptation, Page, Request
from adaptctl.records import StrPath, as_paths, digest_of
from adaptctl.settings.profiles import Overrides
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


def adapt(
    model: StrPath,
    site: StrPath,
    out: StrPath,
    *,
    method: str | None = None,
    guard: bool = True,
    source: StrPath | Sequence[StrPath] = (),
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
    """Adapt `model` to the images under `site`.

    With `guard`, the result deploys the candidate only if it is accepted, and otherwise the source or,
    if given, the site's `current` model. `source` is the labelled source data, for the methods that use it.
    `also` lists further source models.
    """
    parent = open_any_model(Path(model))
    check_seed(seed)
    request = Request(
        method and method.lower(), as_paths(also), as_paths(source), profile, settings, seed, device
    )
    read = [Path(path) for path in (model, site, current, *request.also, *request.source) if path is not None]
    output = Output(Path(out), force, read, layout.MODEL_ENTRIES)
    adaptation, in_use = _plan(parent, current, request)
    images = adaptation.read_site(Path(site))
    method, resolved = adaptation.method, adaptation.settings
    site_name = site_name or Path(site).resolve().name
    fingerprint = digest_of([file.digest for file in images.files])
    inputs = parent.description.model_dump(), adaptation.other_inputs
    job = digest_of(method, resolved.model_dump(), seed, fingerprint, inputs)

    with output.staged(job) as work, tracked("adapt", site_name, parent.description.run_id) as run:
        record_settings(
            run, resolved, method=method, seed=seed, device=adaptation.compute.device, guard=guard
        )
        run.tags(
            data_fingerprint=fingerprint, method=method, site_name=site_name, output=output.path.resolve()
        )
        history = History(work.result / layout.HISTORY_FILE, run)
        judged = adaptation.run(
            images, Trainer(adaptation.compute, seed, work.checkpoints, history), work.result
        )
        history({f"evidence/{name}": value for name, value in judged.evidence.items() if value is not None})
        run.tags(verdict=judged.decision, current_run_id=in_use and in_use.description.run_id)
        stage = lineage_stage(
            "adapt",
            run,
            seed=seed,
            data_fingerprint=fingerprint,
            method=method,
            site_name=site_name,
            verdict=judged.decision,
            reasons=judged.reasons,
            # A spot check may have chosen the current model, which this folder carries on.
            site_labels_used=sum(step.site_labels_used for step in in_use.description.lineage)
            if in_use
            else 0,
        )
        description = parent.description.replace(
            variants=judged.variants, lineage=[*parent.description.lineage, stage]
        )
        accepted = judged.decision == "accept" or not guard
        description = description.replace(deployed="candidate" if accepted else description.incumbent)
        write_description(work.result, description, resolved, parent.recipe)
        if (parent.path / layout.SOURCE_DATA_FILE).is_file():
            shutil.copyfile(parent.path / layout.SOURCE_DATA_FILE, work.result / layout.SOURCE_DATA_FILE)
        report = judged.write_site_files(description)
        _keep_report(run, report, work.result / layout.REPORT_FILE, upload_thumbnails=upload_thumbnails)
        run.artifacts(*(work.result / name for name in layout.LOGGED_ENTRIES))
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


def _plan(
    parent: ModelFolder | DetectorFolder, current: StrPath | None, request: Request
) -> tuple[Adaptation, ModelFolder | DetectorFolder | None]:
    """Each task imports only what it needs: torchvision's detectors take seconds to load."""
    if isinstance(parent, DetectorFolder):
        from adaptctl.pipelines.adapt_detector import DetectorAdaptation

        detector = open_current(current, parent)
        return DetectorAdaptation(parent, detector, request), detector
    from adaptctl.pipelines.adapt_classifier import ClassifierAdaptation

    classifier = open_current(current, parent)
    return ClassifierAdaptation(parent, classifier, request), classifier


def _keep_report(run: Run, report: Page, file: Path, *, upload_thumbnails: bool) -> None:
    report.write(file, show_images=True)
    if upload_thumbnails or run.is_local:
        run.artifacts(file)
        return
    with tempfile.TemporaryDirectory() as scratch:
        report.write(Path(scratch, file.name), show_images=False)
        run.artifacts(Path(scratch, file.name))
