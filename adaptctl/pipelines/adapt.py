"""Adapt a model to a site's unlabelled images."""

from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.files import warn_unreadable
from adaptctl.data.site import SiteRecord, list_images, read_site
from adaptctl.errors import InputError
from adaptctl.methods.table import DEFAULT_METHOD, METHODS, look_up
from adaptctl.models.folder import open_model, write_description, write_variant
from adaptctl.models.layout import (
    DESCRIPTION_FILE,
    HISTORY_FILE,
    MODEL_ENTRIES,
    SETTINGS_FILE,
    SITE_DATA_FILE,
    SOURCE_DATA_FILE,
)
from adaptctl.outputs import Output
from adaptctl.pipelines.recording import History, check_seed, lineage_stage, record_settings
from adaptctl.records import StrPath, digest_of
from adaptctl.settings.profiles import Overrides, adaptation_settings
from adaptctl.tracking.run import tracked
from adaptctl.training.devices import choose_compute
from adaptctl.training.features import trunk_features
from adaptctl.training.inputs import FeatureInputs, Inputs, PixelInputs
from adaptctl.training.loop import Trainer


@dataclass(frozen=True)
class AdaptResult:
    model: Path
    method: str
    verdict: str
    reasons: list[str]
    deployed: str
    site_name: str
    images: int
    run_id: str | None


def adapt(
    model: StrPath,
    site: StrPath,
    out: StrPath,
    *,
    method: str | None = None,
    guard: bool = True,
    site_name: str | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> AdaptResult:
    """Adapt `model` to the images at any depth under `site`."""
    method = (method or DEFAULT_METHOD).lower()
    run_method = look_up(METHODS, "method", method)
    parent = open_model(Path(model))
    resolved = adaptation_settings(parent.settings, profile, settings)
    check_seed(seed)
    compute = choose_compute(device, resolved.adapt.precision)
    output = Output(Path(out), force, [parent.path, Path(site)], MODEL_ENTRIES)
    source_variant = parent.description.variants[parent.description.deployed]
    source = parent.weights(parent.description.deployed)
    root, names = list_images(Path(site))
    files, unreadable = read_site(root, names, resolved.adapt.max_images, seed)
    if len(files) < 2:
        raise InputError(f"{site} has fewer than two distinct images. Collect more.")
    site_name = site_name or Path(site).resolve().name
    fingerprint = digest_of([file.digest for file in files])
    job = digest_of(method, resolved.model_dump(), seed, fingerprint, parent.description.model_dump())

    with output.staged(job) as work, tracked("adapt", site_name, parent.description.run_id) as run:
        record_settings(run, resolved, method=method, seed=seed, device=compute.device, guard=guard)
        run.tags(data_fingerprint=fingerprint, method=method, site_name=site_name)
        history = History(work.result / HISTORY_FILE, run)
        features = trunk_features(source, files, compute, int8=resolved.model.int8_features)
        warn_unreadable(unreadable | {path: error.cause for path, error in features.unreadable.items()})
        inputs: Inputs = FeatureInputs(features.values)
        if resolved.adapt.needs_pixels:
            inputs = PixelInputs(
                [f.path for f in features.files], source.preprocessing, resolved.adapt.augment
            )
        classifier = source.classifier(takes_pixels=resolved.adapt.needs_pixels)
        run_method(classifier, inputs, resolved, Trainer(compute, seed, work.checkpoints, history))
        candidate = source.updated(classifier)
        verdict, reasons = "review", ["No label-free evidence was weighed."]
        stage = lineage_stage(
            "adapt",
            run,
            seed=seed,
            data_fingerprint=fingerprint,
            method=method,
            site_name=site_name,
            verdict=verdict,
            reasons=reasons,
        )
        temperature = source_variant.temperature
        description = parent.description.replace(
            variants={
                "source": write_variant(work.result, "source", source, temperature),
                "candidate": write_variant(work.result, "candidate", candidate, temperature, source),
            },
            deployed="source" if guard else "candidate",
            lineage=[*parent.description.lineage, stage],
        )
        if manifest := parent.source_data():
            manifest.write(work.result / SOURCE_DATA_FILE)
        paths = [file.path.relative_to(root).as_posix() for file in features.files]
        SiteRecord(root=str(root.resolve()), paths=paths).write(work.result / SITE_DATA_FILE)
        write_description(work.result, description, resolved)
        run.tags(verdict=verdict, output=output.path.resolve())
        run.artifacts(*(work.result / name for name in (DESCRIPTION_FILE, SETTINGS_FILE, HISTORY_FILE)))
    return AdaptResult(
        output.path, method, verdict, reasons, description.deployed, site_name, len(paths), stage.run_id
    )
