"""Turning a timm or torchvision classifier that was trained elsewhere into trunk, neck and hypothesis."""

from collections.abc import Mapping
from typing import Any, Literal

import timm
import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torchvision import models

from adaptctl.artifacts.description import Architecture
from adaptctl.artifacts.weights import Weights
from adaptctl.data.images import Preprocessing
from adaptctl.errors import CheckFailed, InputError, unknown_name
from adaptctl.models.backbones import empty_backbone, empty_network
from adaptctl.models.classifier import Classifier, Trunk
from adaptctl.models.importers.checkpoint.heads import HEAD_ACTIVATIONS
from adaptctl.models.importers.checkpoint.loading import load_saved, not_under, probe_pixels
from adaptctl.models.weights import arrays_of
from adaptctl.records import first_problem

Library = Literal["timm", "torchvision"]
# Their weights do not say whether they were trained with torchvision's `transform_input`.
AMBIGUOUS_IN_TORCHVISION = {"googlenet", "inception_v3"}


def convert(state: dict[str, Tensor], arch: str, classes: int, stated: Mapping[str, Any]) -> Weights:
    """`arch` may name its library, as in `timm:resnet18`.

    `stated` has the preprocessing that beats the library's own, and perhaps `head_activation`.
    """
    if (activation := stated.get("head_activation")) not in (None, *HEAD_ACTIVATIONS):
        raise unknown_name("--head-activation", str(activation), HEAD_ACTIVATIONS)
    view = {key: value for key, value in stated.items() if key != "head_activation"}
    problems = []
    for library, name in _readings(arch):
        preprocessing, options = _conventions(library, name, view)
        backbone = name.partition(".")[0]
        options["num_classes"] = classes
        network = empty_network(library, backbone, options).eval()
        probe = probe_pixels(preprocessing)
        try:
            slot, head = load_saved(network, preprocessing, state, classes, stated)
        except InputError as error:
            problems.append(f"As {library}'s {backbone}: {error}")
            continue
        with torch.no_grad():
            logits = Trunk(network, preprocessing).eval()(probe)
        *hidden, last = head.layers
        architecture = Architecture(
            backbone=backbone,
            backbone_options=options,
            library=library,
            removed_layer=slot,
            hidden_layers=tuple(hidden),
            feature_width=last.inputs,
            neck="affine",
            neck_width=last.inputs,
            dropout=0,
        )
        classifier = _rebuilt(network, architecture, preprocessing, f"{slot}.{len(hidden)}")
        with torch.no_grad():
            require_same_logits(classifier(probe), logits)
        return Weights(architecture, preprocessing, classes, arrays_of(classifier))
    raise InputError("The weights cannot be imported with this --arch and --classes.\n" + "\n".join(problems))


def require_same_logits(ours: Tensor, original: Tensor) -> None:
    difference = (ours - original).abs().max().item()
    if not difference <= 1e-4 * max(1, original.abs().max().item()):
        raise CheckFailed(
            f"Split into trunk and head, the model's logits differ from its own by {difference:.2g}, "
            "so it was not imported. Export it to ONNX, and import that file."
        )


def _rebuilt(
    network: nn.Module, architecture: Architecture, preprocessing: Preprocessing, last_layer: str
) -> Classifier:
    """From the architecture alone, as every later command builds it."""
    last = network.get_submodule(last_layer).state_dict()
    trunk = Trunk(empty_backbone(architecture), preprocessing)
    trunk.backbone.load_state_dict(not_under(last_layer, network.state_dict()))
    classifier = Classifier(architecture, len(last["weight"]), trunk)
    classifier.hypothesis.load_state_dict(last)
    return classifier.eval()


def _readings(arch: str) -> list[tuple[Library, str]]:
    """Many names exist in both libraries. Their weights usually tell them apart."""
    wanted, _, name = arch.rpartition(":")
    known: dict[Library, set[str]] = {
        "torchvision": set(models.list_models(models)) - AMBIGUOUS_IN_TORCHVISION,
        "timm": {*timm.list_models(), *timm.list_models(include_tags=True)},
    }
    readings = [
        (library, name) for library, names in known.items() if name in names and wanted in ("", library)
    ]
    if not readings:
        raise unknown_name("--arch", arch, known["torchvision"] | set(timm.list_models()))
    return readings


def _conventions(
    library: Library, name: str, stated: Mapping[str, Any]
) -> tuple[Preprocessing, dict[str, Any]]:
    fixed_size = False
    if library == "torchvision":
        view = next(iter(models.get_model_weights(name))).transforms()
        size, crop_share = view.crop_size[0], view.crop_size[0] / view.resize_size[0]
        usual = {"interpolation": view.interpolation.value, "mean": view.mean, "std": view.std}
    else:
        config = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        size, crop_share, fixed_size = config.input_size[-1], config.crop_pct, config.fixed_input_size
        usual = {key: getattr(config, key) for key in ("interpolation", "mean", "std")}
        usual["keep_aspect"] = config.crop_mode != "squash"
    size = stated.get("size", size)
    keep_aspect = stated.get("keep_aspect", usual.get("keep_aspect", True))
    # Someone who squeezes the whole image into the square does not usually crop it afterwards.
    resize = size if stated.get("keep_aspect") is False else int(size / crop_share + 1e-6)
    fields = usual | {"size": size, "resize": resize, "keep_aspect": keep_aspect, "reduced_decoding": False}
    return overridden(fields, stated), {"img_size": size} if fixed_size else {}


def overridden(fields: Mapping[str, Any], stated: Mapping[str, Any]) -> Preprocessing:
    try:
        preprocessing = Preprocessing.model_validate({**fields, **stated, "stretch": "robust"})
    except ValidationError as error:
        raise InputError(f"Bad preprocessing option. {first_problem(error)}.") from error
    if preprocessing.resize < preprocessing.size:
        raise InputError(f"--resize must be at least --size, which is {preprocessing.size}.")
    return preprocessing
