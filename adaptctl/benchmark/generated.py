"""ColoredMNIST and RotatedMNIST. They are the same in every run, so that they have a fingerprint."""

import gzip
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from adaptctl.data.images import Pixels
from adaptctl.errors import InputError

LABEL_NOISE = 0.25
COLOUR_NOISE = (0.1, 0.2, 0.9)
ANGLES = (0, 15, 30, 45, 60, 75)


class Generated(NamedTuple):
    pixels: Pixels
    """[n, side, side, 3]."""
    labels: NDArray[np.int64]
    domains: NDArray[np.int64]
    classes: list[str]


def coloured_mnist(folder: Path) -> Generated:
    """The digit is red or green. Its colour tells the label better than its shape, but not in the
    last domain.
    """
    random = np.random.RandomState(0)
    images, digits, domains = _dealt(folder, len(COLOUR_NOISE), random)
    labels = (digits < 5) ^ (random.rand(len(digits)) < LABEL_NOISE)
    channels = labels ^ (random.rand(len(digits)) < np.array(COLOUR_NOISE)[domains])
    pixels = np.zeros((*images.shape, 3), np.uint8)
    pixels[np.arange(len(images)), :, :, channels.astype(int)] = images
    return Generated(pixels, labels.astype(np.int64), domains, ["5 to 9", "0 to 4"])


def rotated_mnist(folder: Path) -> Generated:
    images, digits, domains = _dealt(folder, len(ANGLES), np.random.RandomState(0))
    turned = np.stack(
        [
            np.asarray(Image.fromarray(image).rotate(ANGLES[domain], Image.Resampling.BILINEAR))
            for image, domain in zip(images, domains, strict=True)
        ]
    )
    return Generated(turned[..., None].repeat(3, axis=3), digits, domains, list("0123456789"))


def _dealt(
    folder: Path, domains: int, random: np.random.RandomState
) -> tuple[Pixels, NDArray[np.int64], NDArray[np.int64]]:
    """Both of MNIST's parts, shuffled and dealt to the domains in turn."""
    images, digits = (
        np.concatenate([_read_idx(folder / f"{part}-{kind}-ubyte.gz") for part in ("train", "t10k")])
        for kind in ("images-idx3", "labels-idx1")
    )
    order = random.permutation(len(digits))
    return images[order], digits[order].astype(np.int64), np.arange(len(order)) % domains


def _read_idx(file: Path) -> Pixels:
    try:
        raw = gzip.decompress(file.read_bytes())
        shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise InputError(
            f"{file} is missing or damaged. Remove what is left of it, "
            "and run `adaptctl download RotatedMNIST`."
        ) from error
