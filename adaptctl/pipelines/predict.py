"""Batch inference with an ONNX file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from adaptctl.data.images import UnreadableImage, open_upright
from adaptctl.data.site import list_images
from adaptctl.errors import CheckFailed, InputError
from adaptctl.hardware import map_ahead
from adaptctl.outputs import Output
from adaptctl.progress import track
from adaptctl.records import StrPath
from adaptctl.runtime.box_files import BOX_COLUMNS, Results, box_rows, write_coco
from adaptctl.runtime.classifier import OnnxClassifier
from adaptctl.runtime.detector import CONFIDENT, Found, OnnxDetector
from adaptctl.runtime.drawing import draw_boxes
from adaptctl.runtime.model_file import open_model_file
from adaptctl.runtime.rows import COLUMNS, WRITERS, Row

DRAWN_MARK = ".adaptctl-drawn"


@dataclass(frozen=True)
class PredictResult:
    file: Path
    images: int
    errors: int
    per_class: dict[str, int]
    """Images, or for a detector boxes."""
    provider: str


@dataclass
class _Job:
    root: Path
    names: list[str]
    counts: Counter[str] = field(default_factory=Counter)
    errors: int = 0

    def paths(self) -> Iterator[Path]:
        return (self.root / name for name in self.names)

    def count_error(self, name: str, cause: str) -> None:
        self.errors += 1
        if self.errors == len(self.names):
            raise InputError(f"No image in {self.root} can be read; {name}: {cause}. Check the copy.")


def predict(
    model: StrPath,
    images: StrPath,
    out: StrPath,
    *,
    max_error_rate: float | None = None,
    min_score: float | None = None,
    draw: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
) -> PredictResult:
    """Write the answers, in path order, to a `.csv`, a `.jsonl` or, for a detector, a COCO `.json` file.

    An unreadable image gets an error row. Above `max_error_rate`, the file is written and CheckFailed raised.
    For a detector, `min_score` leaves out weaker boxes, and the folder `draw` gets each image with its boxes.
    """
    inputs, suffix = [Path(model), Path(images)], Path(out).suffix.lower()
    file = open_model_file(model, device)
    finds_boxes = file.description.task == "detection"
    if suffix not in (suffixes := [*WRITERS, ".json"] if finds_boxes else [*WRITERS]):
        raise InputError(
            f"--out {out} must end in {' or '.join(suffixes)} for a "
            f"{'detector' if finds_boxes else 'classifier'}."
        )
    if not finds_boxes and (draw or min_score is not None):
        raise InputError("--draw and --min-score are for detectors. Leave them out.")
    output = Output(Path(out), force, inputs)
    job = _Job(*list_images(Path(images)))
    entries = [DRAWN_MARK, *(_drawn_name(name).split("/")[0] for name in job.names)]
    pictures = Output(Path(draw), force, [*inputs, output.path], entries) if draw else None

    with output.staged() as work, pictures.staged() if pictures else nullcontext() as drawn:
        classes = file.description.labels
        if finds_boxes:
            results = _detections(OnnxDetector(file), job, min_score or 0)
            if drawn:
                results = _drawing(
                    results, job.root, drawn.result, classes, CONFIDENT if min_score is None else 0
                )
            if suffix == ".json":
                write_coco(work.result, results, classes)
            else:
                WRITERS[suffix](work.result, BOX_COLUMNS, box_rows(results, classes))
        else:
            WRITERS[suffix](work.result, COLUMNS, _class_rows(OnnxClassifier(file), job))
    if max_error_rate is not None and job.errors / len(job.names) > max_error_rate:
        raise CheckFailed(
            f"{job.errors} of {len(job.names)} images could not be read, "
            f"above --max-error-rate {max_error_rate}. "
            f"The error column of {out} gives the causes."
        )
    per_class = {name: job.counts[name] for name in classes}
    return PredictResult(output.path, len(job.names), job.errors, per_class, file.session.provider)


def _class_rows(classifier: OnnxClassifier, job: _Job) -> Iterator[Row]:
    predictions = track(classifier.predict(job.paths()), "Predicting", len(job.names))
    for name, prediction in zip(job.names, predictions, strict=True):
        if prediction.label is None:
            job.count_error(name, str(prediction.error))
        else:
            job.counts[prediction.label] += 1
        yield {"path": name, **vars(prediction)}


def _detections(detector: OnnxDetector, job: _Job, min_score: float) -> Results:
    results = track(detector.detect(job.paths()), "Predicting", len(job.names))
    for name, found in zip(job.names, results, strict=True):
        if isinstance(found, UnreadableImage):
            job.count_error(name, found.cause)
        else:
            found = found.at_least(min_score)
            job.counts.update(detector.classes[label] for label in found.labels)
        yield name, found


def _drawing(results: Results, root: Path, folder: Path, classes: list[str], min_score: float) -> Results:
    def draw(result: tuple[str, Found | UnreadableImage]) -> tuple[str, Found | UnreadableImage]:
        name, found = result
        if isinstance(found, Found):
            file = folder / _drawn_name(name)
            file.parent.mkdir(parents=True, exist_ok=True)
            draw_boxes(open_upright(root / name), found.at_least(min_score), classes).save(
                file, "JPEG", quality=90
            )
        return result

    (folder / DRAWN_MARK).touch()
    return map_ahead(draw, results)


def _drawn_name(name: str) -> str:
    """The old ending stays, or a.png and a.jpg would become one file."""
    return name if name.lower().endswith((".jpg", ".jpeg")) else f"{name}.jpg"
