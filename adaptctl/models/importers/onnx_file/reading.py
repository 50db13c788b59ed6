"""From anyone's ONNX classifier to a trunk, a linear layer, classes and preprocessing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from adaptctl.data.images import Preprocessing, Vector, load_pixels
from adaptctl.errors import CheckFailed, InputError
from adaptctl.models.importers.onnx_file import conventions
from adaptctl.models.importers.onnx_file.checking import largest_difference
from adaptctl.models.importers.onnx_file.graphs import last_words
from adaptctl.models.importers.onnx_file.head import Head, choose, find_heads
from adaptctl.models.importers.onnx_file.inputs import Feeding, ImageInput, image_input
from adaptctl.models.importers.onnx_file.loading import load
from adaptctl.models.importers.onnx_file.metadata import Metadata
from adaptctl.models.importers.onnx_file.tracing import Traced
from adaptctl.models.importers.onnx_file.trunk import build_trunk
from adaptctl.runtime.providers import SESSION_ERRORS

TRIAL_SIDE = 224


class OnnxParts(NamedTuple):
    """logits = features @ weight.T + bias"""

    trunk: onnx.ModelProto
    """From `pixels`, uint8 RGB [batch, height, width, 3], to `features`, float32 [batch, width]."""
    weight: Vector
    bias: Vector
    classes: list[str]
    preprocessing: Preprocessing
    largest_difference: float
    """To the original, in any probability."""


def read_onnx_classifier(
    file: Path, classes: list[str] | None, stated: Mapping[str, Any], images: Sequence[Path]
) -> OnnxParts:
    """`classes` and the `stated` preprocessing beat the file's own. The result is checked on `images`."""
    model = load(file)
    metadata = Metadata(file, {entry.key: entry.value for entry in model.metadata_props})
    with _refusing(file):
        metadata.refuse_other_tasks()
        taken = image_input(model.graph)
    fields = conventions.known_fields(taken, stated, metadata.preprocessing())
    # Before anything is asked for, since no answer would help a graph that has no head.
    heads = _heads(file, model, taken, fields)
    classes = classes or metadata.classes()
    head = choose(heads, len(classes)) if heads and classes else None
    missing = conventions.missing_options(fields)
    if not classes:
        count = f"{heads[0].classes} " if heads else ""
        missing.insert(0, f"--classes: a file with its {count}class names, one a line, in the output's order")
    if missing or not (classes and head):
        raise InputError(f"{file} does not say all that is needed. Give:\n  " + "\n  ".join(missing))
    preprocessing = conventions.validated(fields)
    feeding = conventions.feeding_of(taken, preprocessing, bool(fields.get("bgr")), stated)
    pixels = np.stack([load_pixels(image, preprocessing) for image in images])
    try:
        trunk = build_trunk(model, feeding, head.cuts, pixels)
        difference = largest_difference(file, feeding, head, trunk, pixels)
    except SESSION_ERRORS as error:
        raise CheckFailed(
            f"{file} could not be compared with its import ({last_words(error)}). Export it again."
        ) from error
    return OnnxParts(trunk, head.weight, head.bias, classes, preprocessing, difference)


def _heads(file: Path, model: onnx.ModelProto, taken: ImageInput, fields: Mapping[str, Any]) -> list[Head]:
    """Empty only where the size is unknown, and the graph does not run at the usual one."""
    sides = {} if "size" in fields else {"size": TRIAL_SIDE, "resize": TRIAL_SIDE}
    height, width = conventions.validated({**fields, **sides, **conventions.RAW}).shape()
    example = Feeding(taken).array(np.zeros((taken.batch or 1, height, width, 3), np.uint8))
    try:
        with _refusing(file):
            return find_heads(Traced(model, example), model)
    except SESSION_ERRORS as error:
        if "size" not in fields:
            return []
        fix = "Export it again, with standard operators." if taken.height else "Check --size."
        raise InputError(
            f"onnxruntime cannot run {file} on images of {width} x {height} ({last_words(error)}). {fix}"
        ) from error


@contextmanager
def _refusing(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file} cannot be imported as a classifier: {error}") from error
