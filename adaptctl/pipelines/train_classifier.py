"""Train a source classifier."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from adaptctl.data.files import ImageFile
from adaptctl.data.labelled import LabelledData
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
from adaptctl.pipelines.class_inputs import check_classes, labelled_split
from adaptctl.pipelines.source_run import source_run
from adaptctl.records import digest_of
from adaptctl.runtime.description import ModelDescription
from adaptctl.settings.schema import Settings
from adaptctl.training.devices import Compute, choose_compute
from adaptctl.training.features import training_inputs, trunk_features, without_lossy_int8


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
    check_classes(manifest, output.inputs)
    classes = manifest.classes
    files, labels = labelled_split(manifest, classes, "train")
    held_out_files, held_out_labels = labelled_split(manifest, classes, "held-out")
    weights = initial_weights(resolved.model, len(classes), seed)
    examples = [file.digest for file in files], labels.tolist()
    job = digest_of(algorithm, resolved.model_dump(), seed, examples, weights.trunk_digest)

    with source_run(output, job, manifest, algorithm, seed, compute) as run:
        resolved = without_lossy_int8(resolved, weights, files)
        run.start(resolved)
        classifier = weights.classifier(takes_pixels=resolved.train.needs_pixels)
        fit(
            classifier,
            Labelled(training_inputs(weights, files, resolved, compute), labels),
            Labelled(training_inputs(weights, held_out_files, resolved, compute), held_out_labels),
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


def _summary(
    weights: Weights, files: list[ImageFile], labels: torch.Tensor, settings: Settings, compute: Compute
) -> SourceSummary:
    """In the precision that `adapt` will use, or the rounding itself would look like a shift."""
    features = trunk_features(weights, files, compute, int8=settings.model.int8_features)
    return SourceSummary.of(features.of_every_file(), labels)
