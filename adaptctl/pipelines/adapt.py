"""Adapt a model to a site's unlabelled images."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from adaptctl.data.files import warn_unreadable
from adaptctl.data.manifest import class_key
from adaptctl.data.site import list_images, read_site
from adaptctl.errors import InputError
from adaptctl.evaluation.source_summary import SourceSummary
from adaptctl.methods.table import DEFAULT_METHOD, METHODS, look_up
from adaptctl.models import layout
from adaptctl.models.folder import ModelFolder, open_model, write_description, write_variant
from adaptctl.models.weights import Weights
from adaptctl.outputs import Output
from adaptctl.pipelines.other_models import open_current, open_other_sources
from adaptctl.pipelines.proposal import Proposal, propose
from adaptctl.pipelines.recording import History, check_seed, lineage_stage, record_settings
from adaptctl.pipelines.site_images import SiteImages, require_two
from adaptctl.pipelines.site_report import log_report, write_site_files
from adaptctl.records import StrPath, digest_of
from adaptctl.runtime.description import UNKNOWN, Variant, VariantName
from adaptctl.settings.profiles import Overrides, adaptation_settings
from adaptctl.tracking.run import tracked
from adaptctl.training.devices import choose_compute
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
    if given, the site's `current` model. `also` lists further source models.
    """
    method = (method or DEFAULT_METHOD).lower()
    chosen = look_up(METHODS, "method", method)
    parent = open_model(Path(model))
    resolved = adaptation_settings(parent.recipe, profile, settings, chosen.values)
    check_seed(seed)
    compute = choose_compute(device, resolved.adapt.precision)
    read = [Path(path) for path in (model, site, current, *also) if path is not None]
    output = Output(Path(out), force, read, layout.MODEL_ENTRIES)
    classes = parent.description.classes
    if chosen.adds_unknown and UNKNOWN in map(class_key, classes):
        raise InputError(f"{method} adds the class '{UNKNOWN}', which this model has. Use another method.")
    source = parent.weights(parent.description.deployed)
    chosen.require(source.classifier(takes_pixels=resolved.adapt.needs_pixels))
    summary = _summary_of(parent, source)
    in_use = open_current(current, parent) if current else None
    current_weights = in_use.weights(in_use.description.deployed) if in_use else None
    others = open_other_sources(also, parent, method)
    root, names = list_images(Path(site))
    files, unreadable = read_site(root, names, resolved.adapt.max_images, seed)
    warn_unreadable(unreadable)
    require_two(Path(site), files)
    site_name = site_name or Path(site).resolve().name
    fingerprint = digest_of([file.digest for file in files])
    models = [parent.description.model_dump(), *(other.description.model_dump() for other in others)]
    job = digest_of(method, resolved.model_dump(), seed, fingerprint, models)

    with output.staged(job) as work, tracked("adapt", site_name, parent.description.run_id) as run:
        record_settings(run, resolved, method=method, seed=seed, device=compute.device, guard=guard)
        run.tags(
            data_fingerprint=fingerprint, method=method, site_name=site_name, output=output.path.resolve()
        )
        history = History(work.result / layout.HISTORY_FILE, run)
        images = SiteImages.through(source, Path(site), files, compute, resolved.model.int8_features)
        trainer = Trainer(compute, seed, work.checkpoints, history)
        proposal = propose(
            chosen, source, summary, classes, images, resolved, trainer, current_weights, others
        )
        verdict, evidence = proposal.verdict, asdict(proposal.verdict.evidence)
        history({f"evidence/{name}": value for name, value in evidence.items() if value is not None})
        run.tags(verdict=verdict.decision, current_run_id=in_use and in_use.description.run_id)

        variants = _write_weights(work.result, parent, source, proposal, in_use, current_weights)
        stage = lineage_stage(
            "adapt",
            run,
            seed=seed,
            data_fingerprint=fingerprint,
            method=method,
            site_name=site_name,
            verdict=verdict.decision,
            reasons=verdict.reasons,
            # A spot check may have chosen the current model, which this folder carries on.
            site_labels_used=sum(step.site_labels_used for step in in_use.description.lineage)
            if in_use
            else 0,
        )
        description = parent.description.replace(
            variants=variants, lineage=[*parent.description.lineage, stage]
        )
        accepted = verdict.decision == "accept" or not guard
        description = description.replace(deployed="candidate" if accepted else description.incumbent)
        write_description(work.result, description, resolved, parent.recipe)
        if (parent.path / layout.SOURCE_DATA_FILE).is_file():
            shutil.copyfile(parent.path / layout.SOURCE_DATA_FILE, work.result / layout.SOURCE_DATA_FILE)
        if summary:
            summary.write(work.result / layout.SUMMARY_FILE)
        written = ModelFolder(work.result, description, resolved, parent.recipe)
        report = write_site_files(written, current_weights or source, proposal, images, root, seed)
        log_report(run, report, work.result / layout.REPORT_FILE, upload_thumbnails=upload_thumbnails)
        run.artifacts(*(work.result / name for name in layout.LOGGED_ENTRIES))
    return AdaptResult(
        model=output.path,
        method=method,
        verdict=verdict.decision,
        reasons=verdict.reasons,
        deployed=description.deployed,
        report=output.path / layout.REPORT_FILE,
        spot_check=output.path / layout.SPOT_CHECK_FILE,
        site_name=site_name,
        images=len(images.files),
        evidence=evidence,
        run_id=stage.run_id,
    )


def _summary_of(parent: ModelFolder, source: Weights) -> SourceSummary | None:
    """A summary describes one trunk's features, so it is void once adaptation has changed the trunk."""
    file = parent.path / layout.SUMMARY_FILE
    if not file.is_file():
        return None
    adapted = parent.description.deployed != "source"
    if adapted and source.trunk_digest != parent.weights("source").trunk_digest:
        return None
    return SourceSummary.read(file, source.classes, source.architecture.feature_width)


def _write_weights(
    folder: Path,
    parent: ModelFolder,
    source: Weights,
    proposal: Proposal,
    in_use: ModelFolder | None,
    current: Weights | None,
) -> dict[VariantName, Variant]:
    def carried(name: VariantName, origin: ModelFolder, weights: Weights, beside: Weights | None) -> Variant:
        was = origin.description.variants[origin.description.deployed]
        return write_variant(folder, name, weights, was.temperature, beside, was.unknown_entropy)

    temperature = proposal.verdict.temperature
    variants: dict[VariantName, Variant] = {
        "source": carried("source", parent, source, None),
        "candidate": write_variant(
            folder, "candidate", proposal.candidate, temperature, source, proposal.unknown_entropy
        ),
    }
    if in_use and current:
        variants["current"] = carried("current", in_use, current, source)
    return variants
