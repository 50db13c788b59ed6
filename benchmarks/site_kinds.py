"""Seeded sites as cameras really see them, cut from labelled data sets."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cut_sets import class_folders
from PIL import Image, ImageEnhance

from adaptctl.data.files import find_images

# Settings were tuned on the first list only. The second has other pairs of the same data sets, and the
# third a whole data set that no choice was made on.
DEVELOPMENT = [
    ("office31/amazon", "office31/webcam"),
    ("office31/webcam", "office31/amazon"),
    ("PACS/photo", "PACS/art_painting"),
    ("PACS/photo", "PACS/sketch"),
    ("vehicles/dhaka", "vehicles/india"),
    ("steel/xsdd", "steel/neu"),
    ("steel/neu", "steel/xsdd"),
    ("digits/mnist", "digits/usps"),
    ("digits/usps", "digits/mnist"),
    ("parking/ufpr04", "parking/ufpr05"),
    ("parking/ufpr05", "parking/ufpr04"),
    ("roadcam/day", "roadcam/night-adapt"),
    ("roadcam/night-adapt", "roadcam/day"),
    ("aerial/rgb", "aerial/thermal-adapt"),
    ("aerial/thermal-adapt", "aerial/rgb"),
]
HELD_APART = [
    ("office31/amazon", "office31/dslr"),
    ("office31/dslr", "office31/amazon"),
    ("PACS/photo", "PACS/cartoon"),
    ("vehicles/india", "vehicles/dhaka"),
]
UNSEEN = [
    ("cells/pbc", "cells/bccd"),
    ("cells/bccd", "cells/pbc"),
]
GROUPS = {"development": DEVELOPMENT, "held apart": HELD_APART, "unseen": UNSEEN}
PAIRS = [pair for group in GROUPS.values() for pair in group]
SHIFTED_KINDS = ("full", "tail", "partial", "dominant", "tiny", "bursts", "day-night", "foreign")
STRANGERS = {"PACS": "office31/webcam", "vehicles": "PACS/art_painting"}
USUAL_STRANGERS = "PACS/photo"
POOL, POOL_DRAW = 150, 120  # images of a domain with burst and night versions; those in one draw
BURST_LENGTH = 4


class Shown(NamedTuple):
    path: Path
    label: str | None
    """For scoring only. None for a foreign image."""


def seeded(*key: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def shuffled(images: list[Shown], random: np.random.Generator) -> list[Shown]:
    return [images[index] for index in random.permutation(len(images))]


def domain(folder: Path) -> list[Shown]:
    return [Shown(folder / name, name.split("/")[0]) for name in find_images(folder)]


def burst_frame(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """The same scene a moment later: a 94% crop at a random place, up to 5% lighter or darker."""
    left, top = random.uniform(0, 0.06, 2)
    box = (left * image.width, top * image.height, (left + 0.94) * image.width, (top + 0.94) * image.height)
    moved = image.resize(image.size, Image.Resampling.BILINEAR, box=box)
    return ImageEnhance.Brightness(moved).enhance(random.uniform(0.95, 1.05))


def night_frame(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Grey, at 30% of the brightness, with sensor noise of 4 grey levels."""
    grey = np.asarray(image.convert("L"), dtype=np.float32)
    return Image.fromarray((0.3 * grey + random.normal(0, 4, grey.shape)).clip(0, 255).astype(np.uint8))


def altered(images: list[Shown], version: str, work: Path) -> Iterator[Shown]:
    alter = night_frame if version == "night" else burst_frame
    for path, label in images:
        file = work.joinpath("altered", version, *path.parts[-4:])
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            alter(Image.open(path).convert("RGB"), seeded(path.parts[-4:], version)).save(file, quality=95)
        yield Shown(file, label)


def make_site(
    data: Path, work: Path, name: str, kind: str, draw: int, most: int | None = None
) -> list[Shown]:
    images, random = domain(class_folders(data, work, name)), seeded(name, kind, draw)
    if most:
        images = shuffled(images, seeded(name))[:most]
    labels = random.permutation(sorted({str(image.label) for image in images}))
    by_class = [shuffled([image for image in images if image.label == label], random) for label in labels]
    pool = shuffled(shuffled(images, seeded(name, "pool"))[:POOL], random)[:POOL_DRAW]
    match kind:
        case "tail":
            rates = np.geomspace(1, 1 / 30, len(by_class))
            kept = (one[: max(1, round(rate * len(one)))] for one, rate in zip(by_class, rates, strict=True))
            return [image for one in kept for image in one]
        case "partial":
            return [image for one in by_class[: max(2, round(len(by_class) / 3))] for image in one]
        case "dominant":
            others = shuffled([image for one in by_class[1:] for image in one], random)
            return by_class[0] + others[: len(by_class[0]) // 4]
        case "tiny":
            return shuffled(images, random)[:50]
        case "bursts":
            return pool + [
                image for frame in range(1, BURST_LENGTH) for image in altered(pool, f"burst-{frame}", work)
            ]
        case "day-night":
            day = shuffled([image for image in images if image not in pool], random)[:POOL_DRAW]
            return day + list(altered(pool, "night", work))
        case "foreign":
            other = STRANGERS.get(name.split("/")[0], USUAL_STRANGERS)
            strangers = shuffled(domain(data / other), random)[: len(images) // 4]
            return shuffled(images, random)[: 4 * len(strangers)] + [
                Shown(one.path, None) for one in strangers
            ]
    return images
