"""Checking a classifier's ONNX file against the model that it was made from, from image files on."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from adaptctl.arrays import Floats
from adaptctl.artifacts.description import Scoring
from adaptctl.artifacts.weights import Weights
from adaptctl.data.images import all_readable, load_pixels
from adaptctl.errors import CheckFailed
from adaptctl.runtime.classifier import FEATURES, PROBABILITIES, OnnxClassifier
from adaptctl.runtime.head import Head

TOLERANCE = 2e-3
OTHER_BATCH_SIZE = 3


def largest_difference(
    weights: Weights, scoring: Scoring, exported: OnnxClassifier, images: Sequence[Path]
) -> tuple[float, Floats]:
    """The largest gap between the two in any probability, and the file's features. Raises beyond rounding.

    It checks the head. The trunk is the model's own graph, which was checked against its original when it
    was made.
    """
    shared, alone = images[:OTHER_BATCH_SIZE], images[OTHER_BATCH_SIZE:]
    pixels = np.stack([load_pixels(path, weights.preprocessing) for path in shared])
    # A batch size that is a constant in the graph shows only at another one.
    with ThreadPoolExecutor(1) as beside:
        together = beside.submit(exported.session.run_all, [PROBABILITIES, FEATURES], pixels)
        results = all_readable(exported.with_features(alone))
    probabilities, features = map(np.stack, zip(*zip(*together.result(), strict=True), *results, strict=True))
    difference = float(np.abs(probabilities - Head.of(weights).probabilities(features, scoring)).max())
    if not difference <= TOLERANCE:
        raise CheckFailed(
            f"The ONNX file's probabilities differ from the model's by {difference:.3g} "
            f"(allowed: {TOLERANCE}), so no file was written."
        )
    return difference, features
