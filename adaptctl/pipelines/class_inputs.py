"""Labelled images as a classifier learns from them."""

from collections.abc import Sequence
from pathlib import Path

import torch

from adaptctl.data.files import ImageFile
from adaptctl.data.manifest import Manifest, Split
from adaptctl.errors import InputError, name_some


def check_classes(manifest: Manifest, sources: Sequence[Path]) -> None:
    if len(manifest.classes) < 2:
        raise InputError(
            f"{name_some(sources)} has only the class '{name_some(manifest.classes)}'. "
            "Give a folder that holds one folder for each of two or more classes."
        )
    if untrained := sorted(set(manifest.classes) - {sample.label for sample in manifest.split("train")}):
        raise InputError(f"No training image shows {name_some(untrained)}. Add some, or remove the class.")


def labelled_split(
    manifest: Manifest, classes: Sequence[str], split: Split
) -> tuple[list[ImageFile], torch.Tensor]:
    samples = sorted(manifest.split(split), key=lambda sample: sample.digest)
    index = {name: position for position, name in enumerate(classes)}
    return manifest.files(samples), torch.tensor(
        [index[sample.label] for sample in samples], dtype=torch.long
    )
