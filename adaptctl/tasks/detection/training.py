"""Train a source detector."""

import logging
from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.labelled import LabelledData
from adaptctl.errors import InputError, name_some
from adaptctl.methods.detection.settings import DetectorSettings
from adaptctl.methods.detection.source import train_source
from adaptctl.metrics.average_precision import score_boxes
from adaptctl.models.detecting import TorchDetector
from adaptctl.models.detector_weights import initial_detector
from adaptctl.models.devices import choose_compute
from adaptctl.outputs import Output
from adaptctl.records import digest_of
from adaptctl.tasks.detection.folder import detector_draft, reference_on
from adaptctl.tasks.detection.labelled import labelled_frames
from adaptctl.tasks.detection.sizing import sized, steps_for
from adaptctl.tasks.interface import TrainRequest
from adaptctl.training.peers import among_processes
from adaptctl.training.source_run import source_run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainDetectorResult:
    model: Path
    classes: list[str]
    images: int
    """Those trained on."""
    boxes: int
    held_out: int
    ap50: float | None
    """On the held-out split; None if it has no box."""
    ap: float | None
    run_id: str | None


def train_detector(data: LabelledData, output: Output, request: TrainRequest) -> TrainDetectorResult:
    algorithm, hparams, profile, overrides, seed, device = request
    settings = DetectorSettings.load(profile, {**(hparams or {}), **(overrides or {})})
    if algorithm.lower() != "erm":
        raise InputError(f"--algorithm {algorithm} is not for detectors. Leave it out.")
    settings = settings.replace(train=among_processes(settings.train))
    compute = choose_compute(device, settings.train.precision)
    manifest = data.boxes(settings.data, seed)
    samples, held_out, classes = manifest.split("train"), manifest.split("held-out"), manifest.classes
    shown = [box.label for sample in samples for box in sample.objects]
    if not shown:
        raise InputError("No training image has a box. Check the split, or lower data.held_out.")
    if unseen := sorted(set(classes) - set(shown)):
        log.warning("No training image shows %s, so the model will not find it.", name_some(unseen))
    model = sized(settings.model, samples)
    steps = steps_for(
        settings.train, model, [(sample.width, sample.height) for sample in samples], len(samples)
    )
    settings = settings.replace(model=model, train=settings.train.replace(steps=steps))
    log.info(
        "Shorter side %d, crops of %d, anchors %s, %d steps.",
        model.size,
        model.crop,
        model.anchor_sizes,
        steps,
    )
    initial = initial_detector(model, len(classes), seed)
    job = digest_of(settings.model_dump(), seed, manifest.fingerprint, sorted(one.digest for one in samples))

    with source_run(output, job, manifest, "erm", seed, compute) as run:
        run.start(settings)
        frames = labelled_frames(manifest, classes, initial.framing)
        weights = train_source(initial, frames, settings, run.trainer)
        headline, detector = {}, TorchDetector(weights, compute.device)
        if any(sample.objects for sample in held_out):
            found = detector.detect([file.path for file in manifest.files(held_out)])
            headline = score_boxes(found, [sample.boxes for sample in held_out], classes).headline()
            run.history(headline)
        reference = reference_on(detector, manifest.files(samples))
        run_id = run.finish(detector_draft(classes, weights, manifest.class_map, reference), settings)
    scores = headline.get("ap50"), headline.get("ap")
    return TrainDetectorResult(output.path, classes, len(samples), len(shown), len(held_out), *scores, run_id)
