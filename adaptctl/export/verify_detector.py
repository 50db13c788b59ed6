"""Checking a detector's ONNX file against torch, on real images and on those that break exported graphs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from adaptctl.data.frames import Frame, load_frame
from adaptctl.errors import CheckFailed
from adaptctl.export.verify import TOLERANCE
from adaptctl.models.detecting import TorchDetector
from adaptctl.runtime.detector import Found, OnnxDetector
from adaptctl.runtime.matching import overlaps

SAME_BOX = 0.98
# Rounding reorders boxes whose scores all but tie, and NMS then keeps another one.
MOST_UNMATCHED_SHARE = 0.03
MOSAIC_TILES = 3


def largest_box_difference(model: TorchDetector, file: Path, images: Sequence[Path]) -> float:
    """The largest gap between the two in the score of any box. Raises if they differ beyond rounding."""
    exported = OnnxDetector(file, "cpu")
    frames = [load_frame(path, exported.description.preprocessing) for path in images]
    try:
        pairs = [
            (model.detect_frame(one), exported.detect_frame(one)) for one in (*frames, *_hard_frames(frames))
        ]
        blanks = [_frame(np.full_like(frames[0].pixels, value)) for value in (0, 255)]
        # In a blank image places tie, so only the best score can be compared.
        best = [
            [found.scores.max(initial=0) for found in (model.detect_frame(one), exported.detect_frame(one))]
            for one in blanks
        ]
    except Exception as error:  # onnxruntime's have no common base
        raise CheckFailed(
            f"The ONNX graph fails on some images, so no file was written: {str(error)[:300]}"
        ) from error
    gaps = np.concatenate([_gaps(*pair) for both in pairs for pair in (both, both[::-1])])
    unmatched = int((gaps > TOLERANCE).sum())
    on_blanks = float(np.abs(np.diff(best)).max())
    if unmatched > max(2, MOST_UNMATCHED_SHARE * len(gaps)) or not on_blanks <= 0.1:
        raise CheckFailed(
            f"The ONNX graph and torch disagree on {unmatched} of {len(gaps)} boxes, "
            f"and by {on_blanks:.3g} on blank images, so no file was written. Train with another backbone."
        )
    return float(gaps[gaps <= TOLERANCE].max(initial=0))


def _gaps(found: Found, other: Found) -> np.typing.NDArray[np.float32]:
    """For each box of `found`, how far its twin's score is from its own; 1 where it has none."""
    differences = np.abs(found.scores[:, None] - other.scores)
    return np.where(overlaps(found, other) >= SAME_BOX, differences, 1).min(axis=1, initial=1)


def _hard_frames(frames: Sequence[Frame]) -> Iterator[Frame]:
    """A crowd, and sizes that are tiny, thin, or no multiple of any stride."""
    images = [Image.fromarray(frame.pixels) for frame in frames]
    width, height = images[0].size
    tiles = [
        np.asarray(images[index % len(images)].resize((width // 2 + 1, height // 2 + 1)))
        for index in range(MOSAIC_TILES**2)
    ]
    crowd = np.vstack([np.hstack(tiles[row::MOSAIC_TILES]) for row in range(MOSAIC_TILES)])
    # A little noise, so that repeated tiles do not tie.
    yield _frame((crowd + np.random.default_rng(0).normal(0, 2, crowd.shape)).clip(0, 255).astype(np.uint8))
    for size in ((width + 37, max(1, height - 13)), (width | 1, 31), (17, height | 1), (1, 1)):
        yield _frame(np.array(images[-1].resize(size)))


def _frame(pixels: np.typing.NDArray[np.uint8]) -> Frame:
    return Frame(pixels, (pixels.shape[1], pixels.shape[0]))
