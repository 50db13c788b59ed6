"""Taking in a torchvision Faster R-CNN that was trained elsewhere."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from torch import Tensor

from adaptctl.artifacts.description import DetectorArchitecture
from adaptctl.data.frames import Framing
from adaptctl.errors import InputError, unknown_name
from adaptctl.models.detector import TORCHVISION_DETECTORS, Detector, faster_rcnn
from adaptctl.models.detector_weights import DetectorWeights
from adaptctl.models.importers.checkpoint.state_dicts import COUNTER, find_network, leave_out, load_checked
from adaptctl.models.weights import arrays_of
from adaptctl.records import first_problem

SCORES = "roi_heads.box_predictor.cls_score.weight"
LANDMARKS = (SCORES, "rpn.head.cls_logits.weight", "backbone.fpn.inner_blocks.0.0.weight")
"""One tensor of each part that every Faster R-CNN has."""
BACKGROUND_NAMES = {"background", "bg", "none", "n/a"}
# Before torchvision 0.13, these convolutions were not wrapped in a Sequential.
OLD_NAMES = {
    r"(fpn\.(?:inner|layer)_blocks\.\d+)\.(?=weight|bias)": r"\1.0.",
    r"(rpn\.head\.conv)\.(?=weight|bias)": r"\1.0.0.",
}


def convert_detector(
    state: dict[str, Tensor], arch: str, names: list[str], stated: Mapping[str, Any]
) -> tuple[list[str], DetectorWeights]:
    """The class list may start with the background or not. `stated` preprocessing beats torchvision's own."""
    name = arch.removeprefix("torchvision:")
    if name not in TORCHVISION_DETECTORS:
        raise unknown_name("--arch", arch, TORCHVISION_DETECTORS)
    if extra := sorted(stated.keys() - Framing.model_fields.keys()):
        raise InputError(f"--{extra[0].replace('_', '-')} is not for detectors. Use --size and --max-size.")
    if not any(key.endswith(SCORES) for key in state):
        raise InputError(f"The weights are not a torchvision Faster R-CNN's: they lack {SCORES}.")
    for old, new in OLD_NAMES.items():
        state = {re.sub(old, new, key): value for key, value in state.items()}
    with _fitting(arch):
        found = find_network(state, LANDMARKS)
    state = found.inside
    classes = len(state[SCORES]) - 1
    if len(names) == classes + 1 and names[0].strip("_").lower() in BACKGROUND_NAMES:
        names = names[1:]
    if len(names) != classes:
        raise InputError(
            f"The weights have {classes} classes beside the background, "
            f"but the class list has {len(names)} names."
        )
    was_live = any(key.endswith(COUNTER) and value > 0 for key, value in state.items())
    architecture = DetectorArchitecture(
        library="torchvision", backbone=name, norm="live" if was_live else "frozen"
    )
    network = faster_rcnn(architecture, classes)
    with _fitting(arch):
        load_checked(network, state)
        leave_out(found, (), classes + 1, stated)
    view = network.transform
    usual = {
        "size": view.min_size[0],
        "max_size": view.max_size,
        "mean": view.image_mean,
        "std": view.image_std,
    }
    try:
        framing = Framing.model_validate(usual | dict(stated) | {"antialias": False, "stretch": "robust"})
    except ValidationError as error:
        raise InputError(f"Bad preprocessing option. {first_problem(error)}.") from error
    tensors = arrays_of(Detector(network, framing, live_norm=was_live))
    return names, DetectorWeights(architecture, framing, classes, tensors)


@contextmanager
def _fitting(arch: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"The weights do not fit --arch {arch}, with its default anchors: {error}"
        ) from error
