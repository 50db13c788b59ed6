"""Accuracy on 16-bit frames with a sensor's faults: adaptctl's stretch, against one from minimum to maximum.

Real photos stand in for thermal frames. Their grey values become a narrow band of counts, with noise.
"""

import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import fresh, parser, row, spread, start
from PIL import Image

import adaptctl
from adaptctl.data.files import find_images

SETS = ("PACS/photo", "steel/neu")
TRAINED, SCORED = 400, 150
FAULTS = {
    "None": (np.s_[:0], 0),
    "One dead pixel": (np.s_[5, 5], 0),
    "A stuck column": (np.s_[:, 5], 40_000),
    "A hot spot of 8 x 8": (np.s_[5:13, 5:13], 50_000),
    "A margin with no data": (np.s_[:, :12], 0),
}
Way = Callable[[np.ndarray], np.ndarray]
WAYS: dict[str, Way] = {
    "Minimum to maximum": lambda counts: (
        ((counts - counts.min()) * (255 / np.ptp(counts))).round().astype(np.uint8)
    ),
    "adaptctl": lambda counts: counts,
}


def write_frames(photos: list[Path], folder: Path, way: Way, fault: str, seed: int) -> Path:
    noise, (place, value) = np.random.default_rng(seed), FAULTS[fault]
    fresh(folder)
    for number, photo in enumerate(photos):
        grey = np.asarray(Image.open(photo).convert("L"), float)
        counts = (noise.uniform(27_000, 31_000) + 4 * grey + noise.normal(0, 6, grey.shape)).astype(np.uint16)
        counts[place] = value
        (folder / photo.parent.name).mkdir(exist_ok=True)
        Image.fromarray(way(counts)).save(folder / photo.parent.name / f"{number}.png", compress_level=1)
    return folder


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = start(options)
    work, scores = arguments.work / "thermal", {}
    for name in SETS:
        photos = [arguments.data / name / image for image in find_images(arguments.data / name)]
        for seed in arguments.seeds:
            drawn = random.Random(seed).sample(photos, TRAINED + SCORED)
            for title, way in WAYS.items():
                frames = write_frames(drawn[:TRAINED], work / "source", way, "None", seed)
                model = adaptctl.train(frames, work / "model", seed=seed, force=True).model
                for fault in FAULTS:
                    frames = write_frames(drawn[TRAINED:], work / "site", way, fault, seed)
                    scores.setdefault((fault, name, title), []).append(
                        adaptctl.validate(model, frames).accuracy
                    )
    row("Fault", *(f"{name}: {title}" for name in SETS for title in WAYS))
    for fault in FAULTS:
        row(fault, *(spread(scores[fault, name, title]) for name in SETS for title in WAYS))


if __name__ == "__main__":
    main()
