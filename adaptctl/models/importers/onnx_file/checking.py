"""Comparing a trunk and its layer with the untouched file that they came from."""

import logging
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from adaptctl.data.images import Pixels
from adaptctl.errors import CheckFailed
from adaptctl.models.importers.onnx_file.graphs import Array, session_of
from adaptctl.models.importers.onnx_file.head import Head, with_other_class
from adaptctl.models.importers.onnx_file.inputs import Feeding
from adaptctl.models.importers.onnx_file.trunk import batches
from adaptctl.runtime.session import INPUT_NAME

FLOAT_ROUNDING, HALF_ROUNDING = 1e-4, 4e-3
"""As a share of the largest logit. fp16 keeps 11 bits, and a head rounds several times."""
SMALLEST_PROBABILITY = 1e-6
NOTICEABLE = 0.02

log = logging.getLogger(__name__)


def largest_difference(
    file: Path, feeding: Feeding, head: Head, trunk: onnx.ModelProto, pixels: Pixels
) -> float:
    """The largest gap between the two in any probability. Raises if it is beyond rounding.

    What is allowed is set in logits, so that the check also bites where all probabilities are small.
    """
    expected = _original_probabilities(file, feeding, head, pixels)
    session = session_of(trunk)
    runs = [session.run(None, {INPUT_NAME: batch})[0] for batch in (pixels, *pixels[:, None])]
    logits = np.concatenate(runs).astype(np.float64) @ head.weight.T + head.bias
    expected = np.concatenate([expected, expected])
    if not (np.isfinite(expected).all() and np.isfinite(logits).all()):
        raise CheckFailed(
            f"{file} gives answers that are not finite. Check --mean and --std, and its weights."
        )
    difference = float(np.abs(_softmax(logits) - expected).max())

    is_half = any(one.data_type == TensorProto.FLOAT16 for one in trunk.graph.initializer)
    rounding = HALF_ROUNDING if is_half else FLOAT_ROUNDING
    # A quantised layer rounds each logit by half a step, and saturates. The imported one does neither.
    slack = rounding * max(1, np.abs(logits).max()) + sum(cut.step for cut in head.cuts) / 2
    scored = logits[:, -len(head.cuts[0].bias) :]
    found = _softmax(with_other_class(np.clip(scored, *head.cuts[0].limits)))
    # If no logit moves by more than the slack, the odds of no class move by more than twice that.
    odds = np.exp(2 * slack)
    margin = SMALLEST_PROBABILITY + (head.output_step if head.gives_probabilities else 0) + rounding * found
    low, high = (found * factor / (1 - found + found * factor) for factor in (1 / odds, odds))
    if ((expected < low - margin) | (expected > high + margin)).any():
        raise CheckFailed(
            f"The imported model's probabilities differ from those of {file} by {difference:.3g}, which is "
            "more than rounding. Export it in evaluation mode, ending in its class scores."
        )
    if difference > NOTICEABLE:
        log.warning(
            "%s rounds and clips its class scores, and the imported model does not. "
            "That moves a probability by up to %.2f on the images tried.",
            file,
            difference,
        )
    return difference


def _original_probabilities(file: Path, feeding: Feeding, head: Head, pixels: Pixels) -> Array:
    session, size = session_of(file), feeding.taken.batch or 1
    runs = [
        session.run([head.output], {feeding.taken.name: feeding.array(one)})[0]
        for one in batches(pixels, size)
    ]
    scores = np.reshape(runs, (len(runs) * size, -1))[: len(pixels)]
    is_integer, scores = scores.dtype.kind in "iu", scores.astype(np.float64)
    if is_integer:
        scores = (scores - head.output_zero) * head.output_step
    if not head.gives_probabilities:
        return _softmax(with_other_class(scores))
    return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
