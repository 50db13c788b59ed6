"""Score a model folder or an ONNX file on labelled images."""

import importlib.util
import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import (
    MANIFEST_FILE,
    BoxManifest,
    Manifest,
    Sample,
    class_key,
    is_prepared,
    read_manifest,
)
from adaptctl.errors import InputError, name_some
from adaptctl.evaluation.average_precision import BoxScores, score_boxes
from adaptctl.evaluation.metrics import Labels, Scores, score
from adaptctl.models.source_record import source_manifest
from adaptctl.outputs import Output
from adaptctl.pipelines.recording import record_settings
from adaptctl.progress import track
from adaptctl.records import StrPath
from adaptctl.runtime.classifier import OnnxClassifier
from adaptctl.runtime.description import UNKNOWN, Description, ModelDescription, VariantName
from adaptctl.runtime.detector import OnnxDetector
from adaptctl.runtime.predictor import open_either
from adaptctl.settings.profiles import Overrides, load_detector_settings, note_idle_settings
from adaptctl.settings.schema import DataSettings
from adaptctl.tracking.run import tracked

if TYPE_CHECKING:
    from adaptctl.pipelines.folder_scoring import FolderDetector, FolderScorer

    Scorer = FolderScorer | FolderDetector | OnnxClassifier | OnnxDetector

Answer = TypeVar("Answer")
SCORES_FILE, CONFUSION_FILE = "scores.json", "confusion.png"


@dataclass(frozen=True)
class Validation:
    split: str
    """`held-out` or `all`."""
    source: dict[str, float] | None
    """For an adapted model folder: its source model's headline scores on the same images."""
    unreadable: dict[str, str]
    run_id: str | None


@dataclass(frozen=True)
class ValidateResult(Validation, Scores):
    pass


@dataclass(frozen=True)
class ValidateDetectorResult(Validation, BoxScores):
    pass


def validate(
    model: StrPath,
    data: StrPath | None = None,
    *,
    held_out_of: StrPath | None = None,
    out: StrPath | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    device: str = "auto",
    force: bool = False,
) -> ValidateResult | ValidateDetectorResult:
    """Score every image of `data` or, without it, the held-out source split.

    An ONNX file records no paths, so `held_out_of` names the model folder or data set that has its split.
    The scores, and a classifier's confusion matrix, go to MLflow, and to the folder `out` if given.
    Of `profile` and `settings`, only what says how to read boxes counts.
    """
    model = Path(model)
    given = [Path(path) for path in (model, data, held_out_of) if path is not None]
    output = Output(Path(out), force, given, [SCORES_FILE, CONFUSION_FILE]) if out else None
    if data is not None and held_out_of is not None:
        raise InputError("Give DATA or --held-out-of, not both.")
    scorer = _open(model, device)
    description = scorer.description
    reading = (
        load_detector_settings(profile, settings, "data").data if description.task == "detection" else None
    )
    if reading is None:
        note_idle_settings(profile, settings)
    manifest: Manifest | BoxManifest
    if data is None:
        manifest = _held_out(Path(held_out_of or model), description)
        fingerprint = description.lineage[0].data_fingerprint
    else:
        labelled = LabelledData([Path(data)])
        if reading and description.task == "detection":
            manifest = labelled.boxes_for(description.classes, description.class_map, reading)
        else:
            manifest = labelled.classes(DataSettings(held_out=0, nested_classes=True), seed=0)
        fingerprint = manifest.fingerprint
    split = "held-out" if data is None else "all"

    with tracked("validate", model.name, description.run_id) as run, tempfile.TemporaryDirectory() as scratch:
        run.params(
            {"model": model.resolve(), "data": ", ".join(manifest.roots), "split": split, "device": device}
        )
        run.tags(data_fingerprint=fingerprint, site_name=description.site_name)
        scores, source = _score(scorer, manifest, description.deployed), None
        if not isinstance(scorer, OnnxClassifier | OnnxDetector):
            record_settings(run, scorer.settings)
            if len(description.variants) > 1:
                source_scores = (
                    scores if description.deployed == "source" else _score(scorer, manifest, "source")
                )
                source = source_scores.headline()
                run.metrics(source_scores.headline("source/"))
        run.metrics(scores.headline())
        unreadable = {} if data is None else manifest.unreadable
        kind = ValidateResult if isinstance(scores, Scores) else ValidateDetectorResult
        result = kind(**vars(scores), split=split, source=source, unreadable=unreadable, run_id=run.id)
        unnamed = {} if run.is_local else {"unreadable": len(unreadable)}  # file names stay on this machine
        Path(scratch, SCORES_FILE).write_text(json.dumps(asdict(result) | unnamed), encoding="utf-8")
        if isinstance(scores, Scores) and importlib.util.find_spec("matplotlib"):  # a slim install lacks it
            from adaptctl.evaluation.confusion import draw_confusion

            draw_confusion(scores, Path(scratch, CONFUSION_FILE))
        run.artifacts(*Path(scratch).iterdir())
        if output:
            Path(scratch, SCORES_FILE).write_text(json.dumps(asdict(result)), encoding="utf-8")
            with output.staged() as work:
                for file in Path(scratch).iterdir():
                    (work.result / file.name).write_bytes(file.read_bytes())
    return result


def _open(model: Path, device: str) -> "Scorer":
    if model.is_dir():
        from adaptctl.pipelines.folder_scoring import open_folder

        return open_folder(model, device)
    if not model.exists():
        raise InputError(f"{model} does not exist. Give a model folder or an ONNX file.")
    return open_either(model, device)


def _held_out(holder: Path, description: Description) -> Manifest | BoxManifest:
    """The holder's manifest, cut down to its held-out split."""
    manifest = read_manifest(holder / MANIFEST_FILE) if is_prepared(holder) else source_manifest(holder)
    if manifest is None:
        raise InputError(
            f"{holder} does not record a held-out split. Give labelled DATA or, with --held-out-of, "
            "the source model's folder or its data set."
        )
    if manifest.fingerprint != description.lineage[0].data_fingerprint:
        raise InputError(f"The model was not trained on the images that {holder} lists. Give them as DATA.")
    manifest = manifest.replace(samples=manifest.split("held-out"))
    if not manifest.samples:
        raise InputError(f"{holder} has no held-out images. Give labelled DATA.")
    manifest.check_unchanged("Restore the held-out split, or give labelled DATA.")
    return manifest


def _score(scorer: "Scorer", manifest: Manifest | BoxManifest, variant: VariantName) -> Scores | BoxScores:
    if isinstance(manifest, BoxManifest):
        detector = cast("OnnxDetector | FolderDetector", scorer)
        if not any(sample.objects for sample in manifest.samples):
            raise InputError("The held-out images have no box to score. Give labelled DATA.")
        paths = [file.path for file in manifest.files(manifest.samples)]
        found = (
            _every(detector.detect(paths), len(paths))
            if isinstance(detector, OnnxDetector)
            else detector.detect(paths, variant)
        )
        return score_boxes(found, [sample.boxes for sample in manifest.samples], detector.description.classes)
    classifier = cast("OnnxClassifier | FolderScorer", scorer)
    files, labels = manifest.files(manifest.samples), _labels(manifest.samples, classifier.description)
    if isinstance(classifier, OnnxClassifier):
        probabilities = np.stack(_every(classifier.probabilities(file.path for file in files), len(files)))
    else:
        probabilities = classifier.probabilities(files, variant)
    return score(probabilities, labels, classifier.description.labels)


def _labels(samples: Sequence[Sample], description: ModelDescription) -> Labels:
    classes = description.labels
    index = {class_key(name): position for position, name in enumerate(classes)}
    if description.variants[description.deployed].unknown_entropy is not None:
        return np.array([index.get(class_key(sample.label), index[UNKNOWN]) for sample in samples])
    if unknown := sorted({sample.label for sample in samples if class_key(sample.label) not in index}):
        raise InputError(
            f"The model does not know the class {name_some(unknown)}. Rename or remove that folder; "
            f"its classes are {name_some(classes, 40)}."
        )
    return np.array([index[class_key(sample.label)] for sample in samples])


def _every(results: Iterable[Answer | UnreadableImage], count: int) -> list[Answer]:
    answers = []
    for result in track(results, "Predicting", count):
        if isinstance(result, UnreadableImage):
            raise result
        answers.append(result)
    return answers
