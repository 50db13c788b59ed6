"""One preprocessing from what the user states, what the graph shows and what the file says, in that order."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import ValidationError

from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError
from adaptctl.models.importers.onnx_file.inputs import Feeding, ImageInput
from adaptctl.records import first_problem

DEFAULTS = {"keep_aspect": False, "interpolation": "bilinear", "reduced_decoding": False, "stretch": "robust"}
RAW = {"mean": (0.0,) * 3, "std": (1 / 255,) * 3}
USUAL_VALUES = """\
    ImageNet (torchvision, timm): --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225
    0..1: --mean 0 0 0 --std 1 1 1
    -1..1 (Keras's MobileNet, Inception): --mean 0.5 0.5 0.5 --std 0.5 0.5 0.5
    0..255: --mean 0 0 0 --std 0.00392157 0.00392157 0.00392157
    Keras's ResNet50, VGG (caffe): --mean 0.485 0.458 0.4076 --std 0.00392157 0.00392157 0.00392157 --bgr"""


def known_fields(taken: ImageInput, stated: Mapping[str, Any], found: Mapping[str, Any]) -> dict[str, Any]:
    if taken.height and stated.get("size", taken.height) != taken.height:
        raise InputError(f"The graph takes images {taken.height} pixels high only. Leave out --size.")
    is_own = "stretch" in found  # its mean and std record what is inside the graph already
    shown = RAW if (taken.takes_bytes or taken.scales_itself) and not is_own else {}
    fields: dict[str, Any] = DEFAULTS | {"grey": taken.grey} | dict(found) | shown | dict(stated)
    if size := taken.height or fields.get("size"):
        old_size = found.get("size") or size
        # Another size keeps the file's proportions. Someone who squeezes an image does not usually crop it.
        crops = "resize" in found and stated.get("keep_aspect") is not False
        width = taken.width or stated.get("width") or (found.get("width") or old_size) * size // old_size
        fields["resize"] = stated.get("resize", found["resize"] * size // old_size if crops else size)
        fields |= {"size": size, "width": None if width == size else width}
    return fields


def missing_options(fields: Mapping[str, Any]) -> list[str]:
    missing = (
        [] if "size" in fields else ["--size: the side of the images that it was trained on, such as 224"]
    )
    if options := " and ".join(f"--{name}" for name in RAW if name not in fields):
        missing.append(f"{options}: for R G B, on a scale of 0 to 1. The usual ones:\n{USUAL_VALUES}")
    return missing


def validated(fields: Mapping[str, Any]) -> Preprocessing:
    try:
        preprocessing = Preprocessing.model_validate({k: v for k, v in fields.items() if k != "bgr"})
    except ValidationError as error:
        raise InputError(f"Bad preprocessing option. {first_problem(error)}.") from error
    if preprocessing.resize < preprocessing.size:
        raise InputError(f"--resize must be at least --size, which is {preprocessing.size}.")
    if max(preprocessing.mean) > 1:
        raise InputError("--mean and --std are on a scale of 0 to 1. Divide yours by 255.")
    return preprocessing


def feeding_of(
    taken: ImageInput, preprocessing: Preprocessing, bgr: bool, stated: Mapping[str, Any]
) -> Feeding:
    mean, std = np.array([preprocessing.mean, preprocessing.std], np.float32)
    is_raw = not mean.any() and np.allclose(std, RAW["std"], rtol=1e-3)
    if is_raw or (taken.takes_bytes and not RAW.keys() & stated.keys()):
        return Feeding(taken, None, bgr)
    if taken.takes_bytes and not taken.quantisation:
        raise InputError("The graph takes bytes, and normalises them itself. Leave out --mean and --std.")
    if taken.grey and (np.ptp(mean) or np.ptp(std)):
        raise InputError("The graph takes one channel. Give --mean one value three times, and --std too.")
    return Feeding(taken, (mean[:1], std[:1]) if taken.grey else (mean, std), bgr)
