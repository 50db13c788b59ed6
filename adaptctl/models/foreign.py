"""Turning a timm or torchvision classifier that was trained elsewhere into trunk, neck and hypothesis."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import timm
import torch
from pydantic import ValidationError
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models

from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError, name_some, unknown_name
from adaptctl.models.backbones import empty_network
from adaptctl.models.classifier import Classifier, Trunk
from adaptctl.models.weights import Weights, tensors_of
from adaptctl.records import first_problem
from adaptctl.runtime.description import Architecture

Library = Literal["timm", "torchvision"]
WRAPPER_KEYS = ("state_dict", "model_state_dict", "model")
WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")
# Their weights do not say whether they were trained with torchvision's `transform_input`.
AMBIGUOUS_IN_TORCHVISION = {"googlenet", "inception_v3"}


def read_state(file: Path) -> dict[str, Tensor]:
    if not file.is_file():
        raise InputError(f"{file} is not a file. Give a safetensors file or a weights-only checkpoint.")
    try:
        state = (
            load_file(file)
            if file.suffix.lower() == ".safetensors"
            else torch.load(file, "cpu", weights_only=True)
        )
    except Exception as error:  # each format has its own
        raise InputError(
            f"{file} is damaged, or holds Python objects, which could run code ({type(error).__name__}). "
            "Save only the weights: torch.save(model.state_dict(), FILE)."
        ) from error
    if isinstance(state, Mapping):
        state = next((state[key] for key in WRAPPER_KEYS if isinstance(state.get(key), Mapping)), state)
    if not (
        isinstance(state, Mapping) and state and all(isinstance(value, Tensor) for value in state.values())
    ):
        raise InputError(f"{file} holds no state dict. Save it with torch.save(model.state_dict(), FILE).")
    tensors = {str(name): value for name, value in state.items()}
    while prefix := next((p for p in WRAPPER_PREFIXES if all(name.startswith(p) for name in tensors)), None):
        tensors = {name.removeprefix(prefix): value for name, value in tensors.items()}
    return tensors


def convert(state: dict[str, Tensor], arch: str, classes: int, stated: Mapping[str, Any]) -> Weights:
    """`arch` may name its library, as in `timm:resnet18`. `stated` preprocessing beats the library's own."""
    problems = []
    for library, name in _readings(arch):
        preprocessing, options = _conventions(library, name, stated)
        backbone = name.partition(".")[0]
        options["num_classes"] = classes
        network = empty_network(library, backbone, options).eval()
        trunk = Trunk(network, preprocessing)
        probe = torch.randint(256, (2, preprocessing.size, preprocessing.size, 3), dtype=torch.uint8)
        try:
            layer_name, layer = _last_linear_layer(trunk, probe)
            _load(network, state, layer_name, classes)
        except InputError as error:
            problems.append(f"As {library}'s {backbone}: {error}")
            continue
        architecture = Architecture(
            backbone=backbone,
            backbone_options=options,
            library=library,
            removed_layer=layer_name,
            feature_width=layer.in_features,
            neck="affine",
            neck_width=layer.in_features,
            dropout=0,
        )
        network.set_submodule(layer_name, nn.Identity())
        classifier = Classifier(architecture, classes, trunk)
        classifier.hypothesis.load_state_dict({"bias": torch.zeros(classes)} | layer.state_dict())
        return Weights(architecture, preprocessing, classes, tensors_of(classifier))
    raise InputError("The weights do not fit --arch and --classes.\n" + "\n".join(problems))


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
    try:
        preprocessing = Preprocessing.model_validate(fields | dict(stated) | {"stretch": "robust"})
    except ValidationError as error:
        raise InputError(f"Bad preprocessing option. {first_problem(error)}.") from error
    if preprocessing.resize < size:
        raise InputError(f"--resize must be at least --size, which is {size}.")
    return preprocessing, {"img_size": size} if fixed_size else {}


def _last_linear_layer(trunk: Trunk, probe: Tensor) -> tuple[str, nn.Linear]:
    """The layer whose output is the network's."""
    outputs: dict[nn.Module, Tensor] = {}
    layers = {name: layer for name, layer in trunk.backbone.named_modules() if isinstance(layer, nn.Linear)}
    hooks = [one.register_forward_hook(lambda m, _, out: outputs.update({m: out})) for one in layers.values()]
    try:
        with torch.no_grad():
            logits = trunk(probe)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"it cannot take --size {probe.shape[1]} ({error}).") from error
    for hook in hooks:
        hook.remove()
    for name, layer in layers.items():
        if outputs.get(layer) is logits:
            return name, layer
    raise InputError("it does not end in a linear layer, which adaptation needs.")


def _load(network: nn.Module, state: dict[str, Tensor], last_layer: str, classes: int) -> None:
    expected = network.state_dict()
    # A last layer that was replaced by Sequential(Dropout, Linear) has an index in its names.
    nested = [name for name in state if name.startswith(f"{last_layer}.") and name not in expected]
    if len({name.rpartition(".")[0] for name in nested}) == 1:
        state = {f"{last_layer}.{k.rpartition('.')[2]}" if k in nested else k: v for k, v in state.items()}
    outputs = len(state.get(f"{last_layer}.weight", ()))
    if outputs and outputs != classes and _with_counters(state, expected).keys() == expected.keys():
        raise InputError(f"the weights have {outputs} outputs, but the class list has {classes} names.")
    load_checked(network, state)


def _with_counters(state: dict[str, Tensor], expected: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Old checkpoints and frozen layers lack BatchNorm's step counter, which inference does not use."""
    return {name: value for name, value in expected.items() if name.endswith("num_batches_tracked")} | state


def load_checked(network: nn.Module, state: dict[str, Tensor]) -> None:
    expected = network.state_dict()
    state = _with_counters(state, expected)
    if differing := sorted(expected.keys() ^ state.keys()):
        raise InputError(f"{len(differing)} tensors are missing or extra, such as {name_some(differing, 3)}.")
    if misshapen := [name for name in expected if expected[name].shape != state[name].shape]:
        raise InputError(
            f"{name_some(misshapen, 3)} has another shape than in that architecture, at that --size."
        )
    if broken := [name for name, value in state.items() if not value.isfinite().all()]:
        raise InputError(f"{name_some(broken, 3)} is not finite. Give an earlier checkpoint.")
    network.load_state_dict(state)
