"""Splitting a Hugging Face image classifier into a trunk and its last linear layer."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from adaptctl.data.images import Preprocessing, load_pixels, open_upright
from adaptctl.errors import InputError
from adaptctl.models.classifier import Trunk
from adaptctl.models.importers.checkpoint.classifiers import overridden, require_same_logits
from adaptctl.models.importers.checkpoint.loading import probe_pixels
from adaptctl.models.importers.hub_configs import CONFIG, classes_in, listed_classes, preprocessing_in
from adaptctl.models.importers.hub_loading import load_classifier, load_processor


class HubParts(NamedTuple):
    trunk: nn.Module
    weight: NDArray[np.float32]
    bias: NDArray[np.float32]
    classes: list[str]
    preprocessing: Preprocessing
    name: str
    probabilities: NDArray[np.float32]
    """What the untouched original answers for the images."""


class _Logits(nn.Module):
    def __init__(self, model: nn.Module, *, takes_bgr: bool) -> None:
        super().__init__()
        self.model = model
        self.takes_bgr = takes_bgr

    def forward(self, values: Tensor) -> Tensor:
        return self.model(pixel_values=values.flip(1) if self.takes_bgr else values, return_dict=True).logits


class _Share(nn.Module):
    """Takes the place of one of `count` averaged heads, so that the average is their inputs side by side."""

    def __init__(self, index: int, count: int, width: int) -> None:
        super().__init__()
        self.count = count
        self.padding = (index * width, (count - 1 - index) * width)

    def forward(self, features: Tensor) -> Tensor:
        return features if self.count == 1 else functional.pad(features * self.count, self.padding)


def read_hub_classifier(
    place: str, classes: list[str] | None, stated: Mapping[str, Any], images: Sequence[Path]
) -> HubParts:
    """`place` is a folder or a name on the hub. `classes` and `stated` preprocessing beat the model's own."""
    folder, model = load_classifier(place)
    names = _class_names(place, folder, model.config, classes)
    own = preprocessing_in(folder) or {}
    preprocessing = _preprocessing(place, own, stated)
    is_own = all(own.get(key) == getattr(preprocessing, key) for key in stated) and "width" not in own
    trunk = Trunk(_Logits(model, takes_bgr=own.get("bgr", False)), preprocessing).eval()
    probe = probe_pixels(preprocessing)
    with torch.no_grad():
        logits, heads = _logits_and_heads(place, trunk, probe)
        if is_own:
            processor = load_processor(folder)
            inputs = (processor(open_upright(one), return_tensors="pt")["pixel_values"] for one in images)
            rows = [model(pixel_values=one, return_dict=True).logits for one in inputs]
        else:
            rows = [trunk(torch.tensor(load_pixels(one, preprocessing)[None])) for one in images]
        weight, bias = _take_out(trunk, heads)
        require_same_logits(functional.linear(trunk(probe), weight, bias), logits)
    return HubParts(
        trunk=trunk.eval(),
        weight=weight.numpy(),
        bias=bias.numpy(),
        classes=names,
        preprocessing=preprocessing,
        name=re.sub(r"\W", "_", model.config.model_type),
        probabilities=torch.cat([logits[:0], *rows]).softmax(dim=1).numpy(),
    )


def _class_names(place: str, folder: Path, config: Any, given: list[str] | None) -> list[str]:
    names = given or classes_in(folder)
    if names is None and config.id2label.get(0) != "LABEL_0":
        # timm's files leave out ImageNet's names, which the loaded config has looked up.
        names = listed_classes(config.id2label, folder / CONFIG)
    if names is None:
        raise InputError(
            f"{place} does not name its {config.num_labels} classes. Give them as --classes FILE."
        )
    if len(names) != config.num_labels:
        raise InputError(
            f"{place} has {config.num_labels} outputs, but the class list has {len(names)} names."
        )
    return names


def _preprocessing(place: str, own: Mapping[str, Any], stated: Mapping[str, Any]) -> Preprocessing:
    if "width" in own and "size" not in stated:
        raise InputError(
            f"{place} takes images {own['width']} wide and {own['size']} high, and a classifier here takes "
            "squares. If it can take those too, give --size."
        )
    if missing := [f"--{key}" for key in ("size", "mean", "std") if key not in own and key not in stated]:
        raise InputError(f"{place} does not say how its images are prepared. Give {', '.join(missing)}.")
    size = stated.get("size", own.get("size"))
    # Another size keeps the share that is cropped, and a stated squeeze crops nothing.
    crops = "resize" in own and not (own["keep_aspect"] and stated.get("keep_aspect") is False)
    resize = size * own["resize"] // own["size"] if crops else size
    fields = {"keep_aspect": False, "interpolation": "bilinear", "reduced_decoding": False}
    fields |= {key: value for key, value in own.items() if key in Preprocessing.model_fields}
    return overridden(fields | {"resize": resize}, stated)


def _logits_and_heads(place: str, whole: Trunk, probe: Tensor) -> tuple[Tensor, list[str]]:
    """The heads are the last linear layer or, in a distilled model, the last two, which are averaged."""
    outputs: dict[str, Tensor] = {}
    hooks = [
        layer.register_forward_hook(lambda _, __, out, name=name: outputs.update({name: out}))
        for name, layer in whole.named_modules()
        if isinstance(layer, nn.Linear)
    ]
    try:
        logits = whole(probe)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(f"{place} cannot take RGB images of --size {probe.shape[1]}: {error}") from error
    for hook in hooks:
        hook.remove()
    alike = [name for name, out in outputs.items() if out.shape == logits.shape]
    for heads in (alike[-1:], alike[-2:]):
        if heads and torch.allclose(torch.stack([outputs[name] for name in heads]).mean(dim=0), logits):
            return logits, heads
    raise InputError(f"{place} does not end in a linear layer, which adaptation needs.")


def _take_out(whole: Trunk, heads: list[str]) -> tuple[Tensor, Tensor]:
    """Leaves `whole` giving features. Returns the one layer that turns those into its former logits."""
    weights, biases = [], []
    for index, name in enumerate(heads):
        tensors = whole.get_submodule(name).state_dict()
        classes, width = tensors["weight"].shape
        weights.append(tensors["weight"] / len(heads))
        biases.append(tensors.get("bias", torch.zeros(classes)))
        whole.set_submodule(name, _Share(index, len(heads), width))
    return torch.cat(weights, dim=1), torch.stack(biases).mean(dim=0)
