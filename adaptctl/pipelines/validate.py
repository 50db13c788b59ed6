"""Score a model folder or an ONNX file on labelled images."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from adaptctl.data.files import ImageFile
from adaptctl.data.images import UnreadableImage
from adaptctl.data.labelled import read_labelled
from adaptctl.data.manifest import MANIFEST_FILE, Manifest, Sample, class_key
from adaptctl.errors import InputError, name_some
from adaptctl.evaluation.confusion import draw_confusion
from adaptctl.evaluation.metrics import Labels, Probabilities, Scores, score
from adaptctl.models.layout import SOURCE_DATA_FILE
from adaptctl.outputs import Output
from adaptctl.pipelines.recording import record_settings
from adaptctl.progress import track
from adaptctl.records import StrPath
from adaptctl.runtime.classifier import OnnxClassifier
from adaptctl.runtime.description import UNKNOWN, ModelDescription
from adaptctl.settings.schema import DataSettings
from adaptctl.tracking.run import tracked

SCORES_FILE, CONFUSION_FILE = "scores.json", "confusion.png"


@dataclass(frozen=True)
class ValidateResult(Scores):
    split: str
    """`held-out` or `all`."""
    source: dict[str, float] | None
    """For an adapted model folder: its source model's headline scores on the same images."""
    unreadable: dict[str, str]
    run_id: str | None


def validate(
    model: StrPath,
    data: StrPath | None = None,
    *,
    held_out_of: StrPath | None = None,
    out: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
) -> ValidateResult:
    """Score every image of `data` or, without it, the held-out source split.

    An ONNX file records no paths, so `held_out_of` names the model folder or data set that has its split.
    The scores and the confusion matrix picture go to MLflow, and to the folder `out` if given.
    """
    model = Path(model)
    given = [Path(path) for path in (model, data, held_out_of) if path is not None]
    output = Output(Path(out), force, given, [SCORES_FILE, CONFUSION_FILE]) if out else None
    if data is not None and held_out_of is not None:
        raise InputError("Give DATA or --held-out-of, not both.")
    if model.is_dir():
        from adaptctl.pipelines.folder_scoring import FolderScorer

        scorer: FolderScorer | OnnxClassifier = FolderScorer(model, device)
    elif model.exists():
        scorer = OnnxClassifier(model, device)
    else:
        raise InputError(f"{model} does not exist. Give a model folder or an ONNX file.")
    description = scorer.description
    if data is None:
        manifest, samples = _held_out(Path(held_out_of or model), description)
    else:
        manifest = read_labelled([Path(data)], DataSettings(held_out=0, nested_classes=True), seed=0)
        samples = manifest.samples
    files, labels = manifest.files(samples), _labels(samples, description)
    split = "held-out" if data is None else "all"

    with tracked("validate", model.name, description.run_id) as run, tempfile.TemporaryDirectory() as scratch:
        run.params(
            {"model": model.resolve(), "data": ", ".join(manifest.roots), "split": split, "device": device}
        )
        run.tags(data_fingerprint=manifest.fingerprint, site_name=description.site_name)
        source = None
        if isinstance(scorer, OnnxClassifier):
            scores = score(_onnx_probabilities(scorer, files), labels, description.labels)
        else:
            record_settings(run, scorer.settings)
            scores = score(scorer.probabilities(files, description.deployed), labels, description.labels)
            if len(description.variants) > 1:
                source_scores = score(scorer.probabilities(files, "source"), labels, description.labels)
                source = source_scores.headline()
                run.metrics(source_scores.headline("source/"))
        run.metrics(scores.headline())
        unreadable = {} if data is None else manifest.unreadable
        result = ValidateResult(
            **vars(scores), split=split, source=source, unreadable=unreadable, run_id=run.id
        )
        artifacts = Path(scratch, SCORES_FILE), Path(scratch, CONFUSION_FILE)
        artifacts[0].write_text(json.dumps(asdict(result)), encoding="utf-8")
        draw_confusion(scores, artifacts[1])
        run.artifacts(*artifacts)
        if output:
            with output.staged() as work:
                for file in artifacts:
                    (work.result / file.name).write_bytes(file.read_bytes())
    return result


def _held_out(holder: Path, description: ModelDescription) -> tuple[Manifest, list[Sample]]:
    file = next(
        (holder / name for name in (SOURCE_DATA_FILE, MANIFEST_FILE) if (holder / name).is_file()), None
    )
    if file is None:
        raise InputError(
            f"{holder} does not record a held-out split. Give labelled DATA or, with --held-out-of, "
            "a model folder or data set that does."
        )
    manifest = Manifest.read(file)
    if manifest.fingerprint != description.lineage[0].data_fingerprint:
        raise InputError(f"The model was not trained on the images that {holder} lists. Give them as DATA.")
    samples = manifest.split("held-out")
    if not samples:
        raise InputError(f"{holder} has no held-out images. Give labelled DATA.")
    manifest.check_unchanged(samples, "Restore the held-out split, or give labelled DATA.")
    return manifest, samples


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


def _onnx_probabilities(classifier: OnnxClassifier, files: Sequence[ImageFile]) -> Probabilities:
    rows = []
    for result in track(classifier.probabilities(file.path for file in files), "Predicting", len(files)):
        if isinstance(result, UnreadableImage):
            raise result
        rows.append(result)
    return np.stack(rows)
