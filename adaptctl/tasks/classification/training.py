"""Train a source classifier."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adaptctl.arrays import softmax
from adaptctl.artifacts.description import Scoring
from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import ImageFile
from adaptctl.data.labelled import LabelledData
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.features import survives_int8
from adaptctl.encoders.image_sets import pictures_of
from adaptctl.errors import CheckFailed
from adaptctl.export.traced import with_graph
from adaptctl.export.trunk_tracing import checked_on
from adaptctl.methods.generalization.erm import Erm
from adaptctl.methods.generalization.recipe import BY_DOMAIN, Recipe
from adaptctl.methods.generalization.table import ALGORITHMS, hyperparameter_names
from adaptctl.methods.generalization.validation import Validation
from adaptctl.methods.settings import Settings
from adaptctl.metrics.accuracy import score
from adaptctl.metrics.calibration import fit_temperature
from adaptctl.models.devices import choose_compute
from adaptctl.models.weights import classifier_of, initial_weights, updated
from adaptctl.outputs import Output
from adaptctl.records import digest_of
from adaptctl.runtime.head import Head
from adaptctl.tasks.classification.drift import describe_source
from adaptctl.tasks.classification.folder import classifier_draft
from adaptctl.tasks.classification.labelled import LabelledSet, check_classes, labelled_split
from adaptctl.tasks.interface import TrainRequest
from adaptctl.training.inputs import domain_epoch
from adaptctl.training.peers import among_processes
from adaptctl.training.source_run import SourceRun, source_run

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


def train_classifier(data: LabelledData, output: Output, request: TrainRequest) -> TrainResult:
    algorithm, hparams, profile, overrides, seed, device = request
    kind = ALGORITHMS.find(algorithm)[1]
    pooled = kind is Erm
    recipe = Recipe.load(profile, overrides, hparams, hyperparameter_names(kind), {} if pooled else BY_DOMAIN)
    resolved = recipe.shared()
    resolved = resolved.replace(train=among_processes(resolved.train))
    compute = choose_compute(device, resolved.train.precision)
    manifest = data.classes(resolved.data, seed)
    check_classes(manifest, output.inputs)
    if kind.compares_domains and len(manifest.roots) == 1:
        log.warning("%s compares domains, and with one it is plain ERM. Give one DATA for each.", algorithm)
    training, held_out = (labelled_split(manifest, manifest.classes, side) for side in ("train", "held-out"))
    steps = resolved.train.steps_for(
        domain_epoch(len(training.labels), len(manifest.roots), resolved.train.batch_size)
    )
    resolved = resolved.replace(hparams=recipe.own(kind.search, steps))
    weights = initial_weights(resolved.model, len(manifest.classes), seed)
    examples = (
        [file.digest for file in training.images.files],
        training.labels.tolist(),
        training.domains.tolist(),
    )
    job = digest_of(algorithm, resolved.model_dump(), seed, examples, weights.trunk_digest)

    with source_run(output, job, manifest, algorithm, seed, compute) as run:
        weights = with_graph(weights)  # a backbone that ONNX cannot express is refused before it is trained
        resolved = without_lossy_int8(resolved, weights, training.images.files)
        run.start(resolved)
        loop, int8 = resolved.train, resolved.model.int8_features
        classifier = classifier_of(weights, takes_pixels=loop.needs_pixels)
        fitted, scored = (one.labelled(weights, loop, compute, int8=int8) for one in (training, held_out))
        kind.fit(
            classifier,
            fitted._replace(domains=None) if pooled else fitted,
            Validation([scored]),
            loop,
            run.trainer,
            kind.search.model_validate(resolved.hparams),
        )
        return write_classifier(
            run, updated(weights, classifier), manifest.classes, training, held_out, resolved
        )


def write_classifier(
    run: SourceRun,
    weights: Weights,
    classes: list[str],
    training: LabelledSet[Any],
    held_out: LabelledSet[Any],
    settings: Settings,
) -> TrainResult:
    """Calibrate, score and store a trained classifier."""
    if not weights.is_finite:
        raise CheckFailed("Training diverged, so no model was written. Lower lr and trunk_lr with --set.")
    int8 = settings.model.int8_features
    engine = Engine.beside(run.trainer.compute, int8=int8)
    weights = checked_on(weights, pictures_of(training.images, weights))
    # In fp32, as the model will be deployed, and as `validate` will score it.
    logits = Head.of(weights).logits(held_out.images.features(weights, engine.exact()))
    temperature = fit_temperature(logits, held_out.labels)
    headline = {}
    if len(logits):
        headline = score(softmax(logits / temperature), held_out.labels, classes).headline()
        run.history(headline)
    summary, reference = describe_source(weights, training.images, training.labels, engine, int8=int8)
    variant = weights, Scoring(temperature=temperature)
    run_id = run.finish(
        classifier_draft(classes, {"source": variant}, summary, {"source": reference}), settings
    )
    return TrainResult(
        model=run.destination,
        classes=classes,
        images=len(training.labels),
        held_out=len(logits),
        accuracy=headline.get("accuracy"),
        balanced_accuracy=headline.get("balanced_accuracy"),
        run_id=run_id,
    )


def without_lossy_int8(settings: Settings, weights: Weights, files: list[ImageFile]) -> Settings:
    """The model then records that it goes without. What holds for a trunk may not hold once it has learnt."""
    int8 = (
        settings.model.int8_features and settings.train.trainable == "head" and survives_int8(weights, files)
    )
    return settings.replace(model=settings.model.replace(int8_features=int8))
