"""Train a source classifier."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch.nn import functional

from adaptctl.data.files import ImageFile
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import Manifest, Split
from adaptctl.errors import InputError, name_some
from adaptctl.evaluation.calibration import fit_temperature
from adaptctl.evaluation.metrics import score
from adaptctl.evaluation.source_summary import SourceSummary
from adaptctl.methods.generalization.erm import Labelled
from adaptctl.methods.table import ALGORITHMS, look_up
from adaptctl.models.folder import write_variant
from adaptctl.models.layout import (
    SUMMARY_FILE,
)
from adaptctl.models.weights import Weights, initial_weights
from adaptctl.outputs import Output
from adaptctl.pipelines.source_run import source_run
from adaptctl.records import digest_of
from adaptctl.runtime.description import ModelDescription
from adaptctl.settings.schema import Settings
from adaptctl.training.devices import Compute, choose_compute
from adaptctl.training.features import trunk_features
from adaptctl.training.inputs import FeatureInputs, Inputs, PixelInputs

INT8_PROBE_IMAGES = 16
LEAST_INT8_COSINE = 0.97

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    model: Path
    classes: list[str]
    images: int
    """Those trained on."""
    held_out: int
    accuracy: float | None
    """On the held-out split; None without one."""
    balanced_accuracy: float | None
    run_id: str | None


def train_classifier(
    data: LabelledData, output: Output, algorithm: str, resolved: Settings, seed: int, device: str
) -> TrainResult:
    fit = look_up(ALGORITHMS, "algorithm", algorithm)
    compute = choose_compute(device, resolved.train.precision)
    manifest = data.classes(resolved.data, seed)
    _check_classes(manifest, output.inputs)
    classes = manifest.classes
    files, labels = _split(manifest, "train")
    held_out_files, held_out_labels = _split(manifest, "held-out")
    weights = initial_weights(resolved.model, len(classes), seed)
    examples = [file.digest for file in files], labels.tolist()
    job = digest_of(algorithm, resolved.model_dump(), seed, examples, weights.trunk_digest)

    with source_run(output, job, manifest, algorithm, seed, compute) as run:
        resolved = _without_lossy_int8(resolved, weights, files)
        run.start(resolved)
        classifier = weights.classifier(takes_pixels=resolved.train.needs_pixels)
        fit(
            classifier,
            Labelled(_inputs(weights, files, resolved, compute), labels),
            Labelled(_inputs(weights, held_out_files, resolved, compute), held_out_labels),
            resolved.train,
            run.trainer,
        )
        weights = weights.updated(classifier)

        # In fp32, as the model will be deployed, and as `validate` will score it.
        exact = trunk_features(weights, held_out_files, replace(compute, precision="fp32"), int8=False)
        with torch.no_grad():
            logits = weights.classifier(takes_pixels=False)(exact.of_every_file())
        temperature = fit_temperature(logits, held_out_labels)
        headline = {}
        if held_out_files:
            probabilities = (logits / temperature).softmax(dim=1).numpy()
            headline = score(probabilities, held_out_labels.numpy(), classes).headline()
            run.history(headline)

        description = ModelDescription(
            classes=classes,
            preprocessing=weights.preprocessing,
            architecture=weights.architecture,
            variants={"source": write_variant(run.folder, "source", weights, temperature=temperature)},
            deployed="source",
            lineage=[run.stage()],
        )
        _summary(weights, files, labels, resolved, compute).write(run.folder / SUMMARY_FILE)
        run.finish(description, resolved)
    return TrainResult(
        model=output.path,
        classes=classes,
        images=len(files),
        held_out=len(held_out_files),
        accuracy=headline.get("accuracy"),
        balanced_accuracy=headline.get("balanced_accuracy"),
        run_id=description.run_id,
    )


def _check_classes(manifest: Manifest, sources: Sequence[Path]) -> None:
    if len(manifest.classes) < 2:
        raise InputError(
            f"{name_some(sources)} has only the class '{name_some(manifest.classes)}'. "
            "Give a folder that holds one folder for each of two or more classes."
        )
    if untrained := sorted(set(manifest.classes) - {sample.label for sample in manifest.split("train")}):
        raise InputError(f"No training image shows {name_some(untrained)}. Add some, or remove the class.")


def _split(manifest: Manifest, split: Split) -> tuple[list[ImageFile], torch.Tensor]:
    samples = sorted(manifest.split(split), key=lambda sample: sample.digest)
    index = {name: position for position, name in enumerate(manifest.classes)}
    return manifest.files(samples), torch.tensor(
        [index[sample.label] for sample in samples], dtype=torch.long
    )


def _inputs(weights: Weights, files: list[ImageFile], settings: Settings, compute: Compute) -> Inputs:
    if settings.train.needs_pixels:
        return PixelInputs([file.path for file in files], weights.preprocessing, settings.train.augment)
    features = trunk_features(weights, files, compute, int8=settings.model.int8_features)
    return FeatureInputs(features.of_every_file())


def _summary(
    weights: Weights, files: list[ImageFile], labels: torch.Tensor, settings: Settings, compute: Compute
) -> SourceSummary:
    """In the precision that `adapt` will use, or the rounding itself would look like a shift."""
    features = trunk_features(weights, files, compute, int8=settings.model.int8_features)
    return SourceSummary.of(features.of_every_file(), labels)


def _without_lossy_int8(settings: Settings, weights: Weights, files: list[ImageFile]) -> Settings:
    """Some transformers have outliers that int8 cannot hold. The model then records that it goes without."""
    if not settings.model.int8_features:
        return settings
    if settings.train.trainable != "head":  # what holds for these weights may not hold after training
        return settings.replace(model=settings.model.replace(int8_features=False))
    on_cpu, probe = Compute(torch.device("cpu"), "fp32"), files[:INT8_PROBE_IMAGES]
    exact, rounded = (
        trunk_features(weights, probe, on_cpu, int8=int8).of_every_file() for int8 in (False, True)
    )
    cosine = functional.cosine_similarity(exact, rounded).mean().item()
    if cosine >= LEAST_INT8_COSINE:
        return settings
    log.info("Not using int8 for this backbone: its features keep a cosine of only %.3f.", cosine)
    return settings.replace(model=settings.model.replace(int8_features=False))
