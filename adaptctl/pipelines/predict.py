"""Batch inference with an ONNX file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.site import list_images
from adaptctl.errors import CheckFailed, InputError
from adaptctl.outputs import Output
from adaptctl.progress import track
from adaptctl.records import StrPath
from adaptctl.runtime.classifier import OnnxClassifier
from adaptctl.runtime.rows import WRITERS, Row

COLUMNS = ("path", "label", "score", "error")


@dataclass(frozen=True)
class PredictResult:
    file: Path
    images: int
    errors: int
    per_class: dict[str, int]
    provider: str


def predict(
    model: StrPath,
    images: StrPath,
    out: StrPath,
    *,
    max_error_rate: float | None = None,
    device: str = "auto",
    force: bool = False,
) -> PredictResult:
    """Write one row an image, in path order, to a `.csv` or `.jsonl` file.

    An unreadable image gets an error row. Above `max_error_rate`, the file is written and CheckFailed raised.
    """
    write = WRITERS.get(Path(out).suffix.lower())
    if write is None:
        raise InputError(f"--out {out} must end in {' or '.join(WRITERS)} for a classifier.")
    output = Output(Path(out), force, [Path(model), Path(images)])
    classifier = OnnxClassifier(model, device)
    root, names = list_images(Path(images))
    counts: Counter[str | None] = Counter()

    def rows() -> Iterator[Row]:
        predictions = track(classifier.predict(root / name for name in names), "Predicting", len(names))
        for name, prediction in zip(names, predictions, strict=True):
            counts[prediction.label] += 1
            yield {"path": name, **vars(prediction)}
        if counts[None] == len(names):
            raise InputError(f"No image in {images} can be read; {name}: {prediction.error}. Check the copy.")

    with output.staged() as work:
        write(work.result, COLUMNS, rows())
    errors = counts[None]
    if max_error_rate is not None and errors / len(names) > max_error_rate:
        raise CheckFailed(
            f"{errors} of {len(names)} images could not be read, above --max-error-rate {max_error_rate}. "
            f"The error column of {out} gives the causes."
        )
    per_class = {name: counts[name] for name in classifier.classes}
    return PredictResult(output.path, len(names), errors, per_class, classifier.session.provider)
