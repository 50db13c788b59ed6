"""Checking an ONNX file against torch, from image files on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from adaptctl.data.images import Preprocessing, load_pixels
from adaptctl.errors import CheckFailed
from adaptctl.models.classifier import CalibratedClassifier
from adaptctl.runtime.classifier import PROBABILITIES, OnnxClassifier

TOLERANCE = 2e-3
OTHER_BATCH_SIZE = 3


def largest_difference(
    model: CalibratedClassifier, preprocessing: Preprocessing, file: Path, images: Sequence[Path]
) -> float:
    """The largest gap between the two in any probability. Raises if it is beyond rounding."""
    pixels = np.stack([load_pixels(path, preprocessing) for path in images])
    with torch.inference_mode():
        expected = model(torch.from_numpy(pixels))[0].numpy()
    exported = OnnxClassifier(file, "cpu")
    as_predicted = np.array(list(exported.probabilities(images)))
    # A batch size that was traced into the graph as a constant shows only at another one.
    in_one_batch = exported.session.run(PROBABILITIES, pixels[:OTHER_BATCH_SIZE])
    gaps = np.concatenate([as_predicted - expected, in_one_batch - expected[:OTHER_BATCH_SIZE]])
    difference = float(np.abs(gaps).max())
    if not difference <= TOLERANCE:
        raise CheckFailed(
            f"The ONNX graph's probabilities differ from torch's by {difference:.3g} (allowed: {TOLERANCE}), "
            "so no file was written. Train with another backbone."
        )
    return difference


def generate_images(folder: Path, count: int) -> list[Path]:
    """Smooth random colours in assorted sizes, for a model whose own images are not at hand."""
    random = np.random.default_rng(0)
    paths = [folder / f"generated-{index}.jpg" for index in range(count)]
    for cells, path in enumerate(paths, start=1):
        coarse = Image.fromarray(random.integers(0, 256, (cells, cells, 3), dtype=np.uint8))
        width, height = random.integers(40, 700, 2).tolist()
        coarse.resize((width, height), Image.Resampling.BICUBIC).save(path)
    return paths
